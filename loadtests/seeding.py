"""Fills a server of this run's own with data, faster than its tools could."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from loadtests.servers import Murmur
from murmur.storage.connecting import Database
from murmur.storage.postgres import direct_transaction
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction

SQL = Statements(__file__, "seeding.sql")


@asynccontextmanager
async def seeding(murmur: Murmur, *tables: str) -> AsyncIterator[Transaction]:
    """As the owner, in the tenant that has the agents."""
    async with direct_transaction(Database("", str(murmur.facts.owner_database_url), None)) as tx:
        tx.tenant_id = await tx.value(str, SQL.tenant)
        yield tx
    await murmur.analyze(*tables)
