"""The gates in their order: the token, a slot, the credential's rate and the tenant's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from murmur.errors import MurmurError, RateLimited, Unauthenticated, Unavailable
from murmur.settings import Settings
from murmur.storage.access import Access
from murmur.storage.postgres import PostgresStore
from murmur.tenancy.authentication import Authenticator, presented_hash
from murmur.tenancy.principal import Principal
from murmur.tools.pages import Loan, PageMemory
from murmur_api.exchange import Exchange
from murmur_api.gates.origins import Origins
from murmur_api.gates.pacing import RefusalPacer
from murmur_api.gates.rates import RateLimit
from murmur_api.gates.slots import ANONYMOUS, Claim, LookupQueue, Slots, claim_of
from murmur_api.observation.record import CURRENT, note
from murmur_api.refusals import Overloaded, Refusal
from murmur_mcp.messages import BadMessage

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


@dataclass(slots=True)
class Visitor:
    principal: Principal
    access: Access
    claim: Claim
    slots: Slots


class Entrance:
    def __init__(self, store: PostgresStore, settings: Settings) -> None:
        self.origins = Origins(settings)
        self.requests = Slots(
            "request_capacity",
            settings.max_active_requests,
            settings.max_active_requests_per_tenant,
            settings.max_active_requests_per_principal,
        )
        self.streams = Slots(
            "stream_capacity",
            settings.max_active_streams,
            settings.max_active_streams_per_tenant,
            settings.max_active_streams_per_principal,
        )
        self.page_memory = PageMemory(settings.max_page_memory_bytes)
        self._authenticator = Authenticator(store)
        self._pacer = RefusalPacer()
        self._lookups = LookupQueue(settings)
        self._own_rate = RateLimit(settings.rate_limit_per_minute, "This credential", store.clock)
        self._tenant_rate = RateLimit(
            settings.tenant_rate_limit_per_minute, "The tenant", store.clock
        )

    @asynccontextmanager
    async def admitting(
        self,
        exchange: Exchange,
        secret: str,
        *,
        as_stream: bool = False,
        to_administer: bool = False,
    ) -> AsyncIterator[Visitor]:
        """The token may be known by a hint alone. To answer without the store, `confirm` it."""
        try:
            principal, access = await self._identify(secret)
            visitor = self._seat(
                principal, access, as_stream=as_stream, to_administer=to_administer
            )
            try:
                self._count(visitor.claim)
                try:
                    with Loan(self.page_memory, principal.tenant_id):
                        yield visitor
                except (Refusal, BadMessage, MurmurError) as error:
                    # Or a revoked token could spend its tenant's rate on bad requests.
                    if not isinstance(error, Unavailable | Unauthenticated):
                        await self.confirm(access)
                    raise
            finally:
                visitor.slots.give_back(visitor.claim)
        except (Overloaded, RateLimited):
            await self._pacer.hold()
            raise
        except Unauthenticated as error:
            self._authenticator.forget(secret)
            note(authentication="invalid", error_class=error.code)
            # A token that has only just died is told at once.
            if CURRENT.get()["principal_kind"] == "anonymous":
                await self._pacer.hold()
            if not exchange.streaming:
                raise self._challenge(exchange, error) from None
            await exchange.end()

    @asynccontextmanager
    async def admitting_anyone(self) -> AsyncIterator[None]:
        try:
            self.requests.take(ANONYMOUS)
            try:
                yield
            finally:
                self.requests.give_back(ANONYMOUS)
        except (Overloaded, RateLimited):
            await self._pacer.hold()
            raise

    def turn_into_stream(self, visitor: Visitor) -> None:
        """Only a POST's body tells that it will wait."""
        self.streams.take(visitor.claim)
        visitor.slots.give_back(visitor.claim)
        visitor.slots = self.streams

    async def confirm(self, access: Access) -> None:
        await self._authenticator.confirm(access)

    async def _identify(self, secret: str) -> tuple[Principal, Access]:
        record = CURRENT.get()
        record["credential"] = "unknown" if secret else "missing"
        token_hash = presented_hash(secret)
        try:
            if found := await self._authenticator.recall(token_hash):
                record["credential"] = "known"
            else:
                async with self._lookups.turn():
                    found = await self._authenticator.look_up(token_hash)
        except Unavailable:
            record["authentication"] = "backend_error"
            raise
        principal = found[0]
        record["authentication"] = "authenticated"
        if principal.role == "operator":
            record["principal_kind"] = "operator"
        else:
            record["principal_kind"] = "tenant"
            record["tenant_id"], record["tenant_role"] = principal.tenant_id, principal.role
        return found

    def _seat(
        self, principal: Principal, access: Access, *, as_stream: bool, to_administer: bool
    ) -> Visitor:
        # Counted apart, so that a tenant's flooding agents cannot block their own revocation.
        is_apart = to_administer and principal.role == "tenant_admin"
        claim = claim_of(principal.token_id, principal.tenant_id + ("/admin" if is_apart else ""))
        slots = self.streams if as_stream else self.requests
        slots.take(claim)
        return Visitor(principal, access, claim, slots)

    def _count(self, claim: Claim) -> None:
        (_, credential), (_, tenant), _ = claim
        # Each gate is noted as closed until it has been passed.
        record = CURRENT.get()
        record["principal_rate_limit"] = "rejected"
        self._own_rate.count(credential)
        record["principal_rate_limit"], record["tenant_rate_limit"] = "allowed", "rejected"
        self._tenant_rate.count(tenant)
        record["tenant_rate_limit"] = "allowed"

    def _challenge(self, exchange: Exchange, error: Unauthenticated) -> Refusal:
        metadata = f"{self.origins.own(exchange.headers) or ''}{RESOURCE_METADATA}/mcp"
        challenge = f'Bearer realm="murmur", resource_metadata="{metadata}", scope="murmur"'
        return Refusal(HTTPStatus.UNAUTHORIZED, error.message, {"WWW-Authenticate": challenge})
