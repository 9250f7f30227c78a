"""POST /v1/tenants: self-service signup."""

from http import HTTPStatus

from murmur.errors import MurmurError, Unavailable
from murmur.service import Service
from murmur.signup.founding import sign_up
from murmur.signup.models import Registration
from murmur_api.exchange import Exchange
from murmur_api.gates.addresses import caller_address
from murmur_api.gates.entrance import Entrance
from murmur_api.gates.rates import RateLimit
from murmur_api.refusals import Overloaded, Refusal, as_refusal

MOST_BYTES = 4096


class SignupEndpoint:
    def __init__(self, service: Service, entrance: Entrance) -> None:
        self._store = service.store
        self._settings = service.settings
        self._entrance = entrance
        per_minute = service.settings.registration_rate_limit_per_minute
        self._rate = RateLimit(per_minute, "Signup from this address", service.store.clock)

    async def serve(self, exchange: Exchange) -> None:
        self._entrance.origins.check(exchange.headers)
        exchange.require_method("POST")
        exchange.require_type("application/json")
        try:
            async with self._entrance.admitting_anyone():
                registration = await self._registration(exchange)
                self._rate.count(self._address(exchange))
                founded = await sign_up(self._store, self._settings, registration)
        except (Overloaded, Unavailable):
            problem = "The service is busy or its database is away. Repeat this request later."
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, problem, {"Retry-After": "60"}) from None
        await exchange.respond(founded.model_dump_json(), HTTPStatus.CREATED)

    async def _registration(self, exchange: Exchange) -> Registration:
        given = None
        try:
            given = await exchange.json(MOST_BYTES, self._settings.body_timeout_seconds)
            return Registration.read(given)
        except (MurmurError, Refusal) as error:
            refusal = as_refusal(error)
            if refusal.status == HTTPStatus.BAD_REQUEST:
                refusal.body["fields"] = list(Registration.faulty_fields(given))
            raise refusal from None

    def _address(self, exchange: Exchange) -> str:
        # A proxy may add a header of its own after the caller's.
        hops = (value for name, value in exchange.header_pairs() if name == "x-forwarded-for")
        return caller_address(exchange.peer, ",".join(hops), self._settings.trusted_proxies)
