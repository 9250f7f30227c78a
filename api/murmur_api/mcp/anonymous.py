"""POST /setup/mcp: the setup guide, for an agent that has no token yet."""

from http import HTTPStatus

from litestar.types import Receive, Scope, Send

from murmur.service import Service
from murmur.storage.access import NO_TENANT, Access
from murmur.tenancy.principal import Principal
from murmur.tools.call import Call
from murmur_api.mcp.eras import protocol_of
from murmur_api.mcp.exchange import Exchange
from murmur_api.origins import Origins
from murmur_api.rates import RateLimit
from murmur_api.refusals import Refusal
from murmur_mcp.dispatch import Dispatcher
from murmur_mcp.messages import parse
from murmur_mcp.server import setup_server

MOST_BYTES = 8192
BODY_SECONDS = 5
NOBODY = Principal("anonymous", tenant_id=NO_TENANT, personal_id=NO_TENANT, lineage_id=NO_TENANT)


class AnonymousEndpoint:
    def __init__(self, service: Service, origins: Origins) -> None:
        self._service = service
        self._origins = origins
        self._dispatcher = Dispatcher(setup_server())
        per_minute = service.settings.setup_rate_limit_per_minute
        self._rate = RateLimit(per_minute, "The setup endpoint", service.store.clock)

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        self._origins.check(exchange.headers)
        if exchange.method != "POST":
            raise Refusal(
                HTTPStatus.METHOD_NOT_ALLOWED, "/setup/mcp takes POST.", {"Allow": "POST"}
            )
        self._rate.count()
        exchange.require_type("application/json")
        seconds = min(BODY_SECONDS, self._service.settings.body_timeout_seconds)
        try:
            message = parse(await exchange.body(MOST_BYTES, seconds))
        except Refusal as refusal:
            refusal.status = HTTPStatus.BAD_REQUEST
            raise
        if message.request_id is None:
            await exchange.end()
            return
        origin = self._origins.own(exchange.headers)
        call = Call(self._service, NOBODY, Access(NO_TENANT), origin=origin)
        protocol = protocol_of(exchange, message, None)
        reply = await self._dispatcher.reply(call, message, protocol, exchange.event)
        await exchange.answer(reply.text, reply.status)
