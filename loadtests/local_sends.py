"""One client's sends through `murmur-mcp`, beside bare fsynced SQLite inserts, in one run."""

import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from loadtests.servers import own_environment
from loadtests.wire import HELLO, CallFailed

ROUNDS = 5
SECONDS = 2
CONTENT = "x" * 200


def rate_of(action: Callable[[], object]) -> float:
    began, count = time.perf_counter(), 0
    while time.perf_counter() < began + SECONDS:
        action()
        count += 1
    return count / (time.perf_counter() - began)


def ask(server: subprocess.Popen[bytes], method: str, params: object) -> bytes:
    """The next answer. Notifications are passed over."""
    if server.stdin is None or server.stdout is None:
        raise CallFailed("the server has no pipes")
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    server.stdin.write(f"{json.dumps(request)}\n".encode())
    server.stdin.flush()
    return next(line for line in server.stdout if line.startswith(b'{"jsonrpc":"2.0","id"'))


def call(server: subprocess.Popen[bytes], tool: str, **arguments: str) -> None:
    answer = ask(server, "tools/call", {"name": tool, "arguments": arguments})
    if b'"isError":false' not in answer:
        raise CallFailed(answer.decode())


def compare(server: subprocess.Popen[bytes], bare: sqlite3.Connection) -> None:
    def send() -> None:
        letter = {"sender_id": "ada", "recipient_id": "bob", "content": CONTENT}
        call(server, "send_message", **letter, idempotency_key=str(uuid4()))

    def insert() -> None:
        bare.execute("INSERT INTO notes (content) VALUES (?)", [CONTENT])

    bare.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    bare.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, content TEXT)")
    ask(server, "initialize", HELLO)
    for agent_id in ("ada", "bob"):
        call(server, "register_agent", agent_id=agent_id)
    rounds = [(rate_of(send), rate_of(insert)) for _ in range(ROUNDS)]
    sends, inserts = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"local sends: {sends:,.0f}/s, bare inserts {inserts:,.0f}/s, ratio {sends / inserts:.2f}"
    )


def benchmark(folder: Path) -> None:
    environment = own_environment(MURMUR_DATABASE_URL=f"sqlite:{folder / 'messages.db'}")
    program, pipe = Path(sys.executable).with_name("murmur-mcp"), subprocess.PIPE
    with (
        subprocess.Popen([program], stdin=pipe, stdout=pipe, env=environment, cwd=folder) as server,
        closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as bare,
    ):
        compare(server, bare)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="murmur-loadtests-") as scratch:
        benchmark(Path(scratch))
