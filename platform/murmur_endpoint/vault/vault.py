"""The vault: one SQLite file, which all of a user's proxies, hooks and commands share."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from murmur.clock import DAY, Clock, system_clock
from murmur.envelopes.keys import require
from murmur.storage.access import NO_TENANT, Access
from murmur.storage.sqlite import open_vault_file
from murmur.storage.statements import Statements
from murmur.storage.store import Store
from murmur.storage.transaction import Transaction
from murmur_endpoint.vault.location import keep_private

SQL = Statements(__file__, "vault.sql")

# As long as mail that was sealed to a retired agent can last.
RETIRED_FOR = 30 * DAY


@dataclass(frozen=True, slots=True)
class ActiveTenant:
    tenant_id: str
    bound_at: int


@dataclass(frozen=True)
class Vault:
    store: Store

    def transaction(self, tenant_id: str = NO_TENANT) -> AbstractAsyncContextManager[Transaction]:
        return self.store.transaction(Access(tenant_id))

    async def bind(self, credential: str, tenant_id: str) -> None:
        """Trust is kept by tenant, so a server that could change it could shed every pin."""
        async with self.transaction(tenant_id) as tx:
            require(
                await tx.run(SQL.bind, digest=credential),
                "The server names another tenant for this token than it did before. "
                "Tell your tenant's administrator.",
            )

    async def tenant_of(self, credential: str) -> str | None:
        async with self.transaction() as tx:
            return next(iter(await tx.column(str, SQL.tenant_of, digest=credential)), None)

    async def active_tenant(self) -> ActiveTenant | None:
        async with self.transaction() as tx:
            return await tx.first(ActiveTenant, SQL.active)

    async def prune(self) -> None:
        async with self.transaction() as tx:
            for expired in (SQL.prune_received, SQL.prune_outbox, SQL.prune_prekeys):
                await tx.run(expired)
            await tx.run(SQL.prune_agents, before=tx.now - RETIRED_FOR)


@asynccontextmanager
async def open_vault(path: Path, clock: Clock = system_clock) -> AsyncIterator[Vault]:
    keep_private(path)
    async with open_vault_file(path, clock) as store:
        vault = Vault(store)
        await vault.prune()
        yield vault
