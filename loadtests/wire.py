"""A lean MCP client. The SDK's would use more of the machine than the server under test."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing

import httptools
from pydantic import JsonValue

from murmur_embedded.ports import LOOPBACK

PROTOCOL = "2025-11-25"
HELLO = {
    "protocolVersion": PROTOCOL,
    "capabilities": {},
    "clientInfo": {"name": "loadtests", "version": "1"},
}


class CallFailed(Exception):
    pass


class _Response:
    """Receives the parser's callbacks."""

    def __init__(self) -> None:
        self.session_id: str | None = None
        self.body = b""
        self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"mcp-session-id":
            self.session_id = value.decode()

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.is_complete = True


class Caller:
    """One keep-alive connection and one session, with one request in flight."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._head = "POST /mcp HTTP/1.1\r\n"
        self._requests = 0

    def add_headers(self, headers: Mapping[str, str]) -> None:
        self._head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())

    async def initialize(self) -> None:
        response = await self._post(id=0, method="initialize", params=HELLO)
        if response.session_id is None:
            raise CallFailed(response.body.decode())
        self.add_headers({"MCP-Protocol-Version": PROTOCOL, "Mcp-Session-Id": response.session_id})
        await self._post(method="notifications/initialized")

    async def call(self, tool: str, **arguments: JsonValue) -> bytes:
        """The raw response, which is known to be a success."""
        self._requests += 1
        params = {"name": tool, "arguments": arguments}
        response = await self._post(id=self._requests, method="tools/call", params=params)
        if b'"isError":false' not in response.body:
            raise CallFailed(response.body.decode())
        return response.body

    async def _post(self, **message: object) -> _Response:
        body = json.dumps({"jsonrpc": "2.0", **message})
        self._writer.write(f"{self._head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        response = _Response()
        parser = httptools.HttpResponseParser(response)
        while not response.is_complete:
            data = await self._reader.read(65_536)
            if not data:
                raise CallFailed("the server closed the connection")
            parser.feed_data(data)
        return response


@asynccontextmanager
async def calling(port: int, headers: Mapping[str, str]) -> AsyncIterator[Caller]:
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    with closing(writer):
        caller = Caller(reader, writer)
        caller.add_headers(
            {
                "Host": f"{LOOPBACK}:{port}",
                "Content-Type": "application/json",
                "Accept": "application/json, text/event-stream",
                **headers,
            }
        )
        await caller.initialize()
        yield caller
