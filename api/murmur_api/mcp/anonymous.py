"""POST /setup/mcp: the setup guide, for an agent that has no token yet."""

from http import HTTPStatus

from murmur.service import Service
from murmur.storage.access import NO_TENANT, Access
from murmur.tenancy.principal import Principal
from murmur.tools.call import Call
from murmur_api.exchange import Exchange
from murmur_api.gates.entrance import Entrance
from murmur_api.gates.rates import RateLimit
from murmur_api.mcp.eras import protocol_of
from murmur_api.mcp.facts import note_message, note_reply
from murmur_api.refusals import Overloaded, Refusal
from murmur_mcp.dispatch import Dispatcher
from murmur_mcp.messages import parse
from murmur_mcp.server import setup_server

MOST_BYTES = 8192
BODY_SECONDS = 5
NOBODY = Principal("anonymous", tenant_id=NO_TENANT, personal_id=NO_TENANT, lineage_id=NO_TENANT)


class AnonymousEndpoint:
    def __init__(self, service: Service, entrance: Entrance) -> None:
        self._service = service
        self._entrance = entrance
        self._dispatcher = Dispatcher(setup_server())
        per_minute = service.settings.setup_rate_limit_per_minute
        self._rate = RateLimit(per_minute, "The setup endpoint", service.store.clock)

    async def serve(self, exchange: Exchange) -> None:
        self._entrance.origins.check(exchange.headers)
        exchange.require_method("POST")
        try:
            async with self._entrance.admitting_anyone():
                await self._post(exchange)
        except Overloaded as overload:
            overload.put_as_rpc(None)
            raise

    async def _post(self, exchange: Exchange) -> None:
        self._rate.count()
        exchange.require_type("application/json")
        seconds = min(BODY_SECONDS, self._service.settings.body_timeout_seconds)
        try:
            message = parse(await exchange.body(MOST_BYTES, seconds))
        except Refusal as refusal:
            refusal.status = HTTPStatus.BAD_REQUEST
            raise
        note_message(message, self._service.registry)
        if message.request_id is None:
            await exchange.end()
            return
        origin = self._entrance.origins.own(exchange.headers)
        call = Call(self._service, NOBODY, Access(NO_TENANT), origin=origin)
        protocol = protocol_of(exchange, message, None)
        reply = await self._dispatcher.reply(call, message, protocol, exchange.event)
        note_reply(message, reply)
        await exchange.answer(reply.text, reply.status)
