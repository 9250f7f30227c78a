"""POST, GET and DELETE on /mcp."""

from http import HTTPStatus

from litestar.types import Receive, Scope, Send

from murmur.errors import Unauthenticated
from murmur.service import Service
from murmur.storage.access import Access
from murmur.subscriptions.feed import stored_feed
from murmur.subscriptions.subscribing import unsubscribe_all
from murmur.tenancy.authentication import Authenticator
from murmur.tenancy.principal import Principal
from murmur.tools.call import Call
from murmur_api.mcp.abandonment import (
    cancelling_topic,
    ending_topic,
    new_stream_topic,
    unless_abandoned,
)
from murmur_api.mcp.connections import (
    SESSION_HEADER,
    Claims,
    ConnectionIds,
    Preferences,
    preferences_of,
)
from murmur_api.mcp.eras import is_modern, protocol_of
from murmur_api.mcp.exchange import Exchange
from murmur_api.origins import Origins
from murmur_api.refusals import Refusal
from murmur_api.status import RESOURCE_METADATA
from murmur_mcp.dispatch import Dispatcher, Reply
from murmur_mcp.messages import Message, parse
from murmur_mcp.server import MurmurServer
from murmur_mcp.subscriptions import relay


class Endpoint:
    def __init__(
        self,
        service: Service,
        origins: Origins,
        authenticator: Authenticator,
        connection_ids: ConnectionIds,
    ) -> None:
        self._service = service
        self._origins = origins
        self._authenticator = authenticator
        self._connection_ids = connection_ids
        self._dispatcher = Dispatcher(MurmurServer())

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        self._origins.check(exchange.headers)
        if exchange.method not in ("POST", "GET", "DELETE"):
            problem = "/mcp takes POST, GET and DELETE."
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, problem, {"Allow": "POST, GET, DELETE"})
        secret = _bearer(exchange)
        try:
            principal, access = await self._authenticator.identify(secret)
            if exchange.method == "POST":
                await self._post(exchange, principal, access)
            else:
                await self._on_connection(exchange, principal, access)
        except Unauthenticated as error:
            self._authenticator.forget(secret)
            if not exchange.streaming:
                raise self._challenge(exchange, error) from None
            await exchange.end()

    async def _post(self, exchange: Exchange, principal: Principal, access: Access) -> None:
        settings = self._service.settings
        body = await exchange.body(settings.max_request_bytes, settings.body_timeout_seconds)
        message = parse(body)
        # A client that starts over may still send its old session's id.
        claims = None if message.method == "initialize" else self._claims(exchange, principal)
        call = self._call(exchange, principal, access, claims)
        if message.request_id is None:
            await self._authenticator.confirm(access)
            self._take_note(call, message)
            await exchange.end()
            return
        reply = await self._reply(exchange, call, message, claims)
        if reply is None:
            await exchange.end()
            return
        if reply.needs_valid_token:
            await self._authenticator.confirm(access)
        if reply.negotiated:
            preferences = Preferences(call.context, call.core_tools_only)
            session_id = self._connection_ids.issue(principal, reply.negotiated, preferences)
            exchange.response_headers.append((SESSION_HEADER.encode(), session_id.encode()))
        await exchange.answer(reply.text, reply.status)

    async def _reply(
        self, exchange: Exchange, call: Call, message: Message, claims: Claims | None
    ) -> Reply | None:
        protocol = protocol_of(exchange, message, claims)
        replying = self._dispatcher.reply(call, message, protocol, exchange.event)
        if not message.stays_open(self._service.registry):
            return await replying
        topics = []
        if claims:
            topics = [ending_topic(claims.jti), cancelling_topic(claims.jti, message.request_id)]
        return await unless_abandoned(replying, exchange, call, topics)

    def _take_note(self, call: Call, notification: Message) -> None:
        if notification.method == "notifications/cancelled" and call.connection_id:
            request_id = notification.params.get("requestId")
            self._service.store.publish(cancelling_topic(call.connection_id, request_id))

    async def _on_connection(
        self, exchange: Exchange, principal: Principal, access: Access
    ) -> None:
        await self._authenticator.confirm(access)
        claims = self._claims(exchange, principal)
        if claims is None:
            problem = f"{exchange.method} needs the Mcp-Session-Id of a 2025 protocol. Use POST."
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, problem, {"Allow": "POST"})
        call = self._call(exchange, principal, access, claims)
        if exchange.method == "DELETE":
            await unsubscribe_all(call, claims.jti)
            self._service.store.publish(ending_topic(claims.jti))
            await exchange.end(HTTPStatus.NO_CONTENT)
            return
        # A signal goes to one stream only, so this one takes over from any earlier one.
        self._service.store.publish(new_stream_topic(claims.jti))
        topics = [ending_topic(claims.jti), new_stream_topic(claims.jti)]
        await unless_abandoned(_stream(exchange, call, claims.jti), exchange, call, topics)
        await exchange.end()

    def _claims(self, exchange: Exchange, principal: Principal) -> Claims | None:
        session_id = exchange.headers.get(SESSION_HEADER)
        if not session_id or is_modern(exchange):
            return None
        return self._connection_ids.read(session_id, principal)

    def _call(
        self, exchange: Exchange, principal: Principal, access: Access, claims: Claims | None
    ) -> Call:
        preferences = preferences_of(exchange.headers, claims)
        return Call(
            self._service,
            principal,
            access,
            preferences.context,
            claims.jti if claims else None,
            preferences.core_tools_only,
            self._origins.own(exchange.headers),
        )

    def _challenge(self, exchange: Exchange, error: Unauthenticated) -> Refusal:
        metadata = f"{self._origins.own(exchange.headers) or ''}{RESOURCE_METADATA}/mcp"
        challenge = f'Bearer realm="murmur", resource_metadata="{metadata}", scope="murmur"'
        return Refusal(HTTPStatus.UNAUTHORIZED, error.message, {"WWW-Authenticate": challenge})


def _bearer(exchange: Exchange) -> str:
    scheme, _, secret = exchange.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


async def _stream(exchange: Exchange, call: Call, connection_id: str) -> None:
    async with stored_feed(call, connection_id) as feed:
        await exchange.ping()
        await relay(feed, exchange.event)
