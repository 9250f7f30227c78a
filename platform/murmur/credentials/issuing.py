"""Making a tenant's tokens. The secret is shown once, and only its hash is stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import partial
from uuid import uuid4

from murmur.audit.events import record
from murmur.credentials.models import (
    CreateAccessToken,
    Issued,
    IssuedToken,
    NewBoundToken,
    TokenRole,
)
from murmur.errors import NotFound, QuotaExceeded
from murmur.signup.steps import reach_step
from murmur.storage import control
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tenancy.tables import AccessTokens
from murmur.tenancy.tokens import Token
from murmur.tools.call import Call

SQL = Statements(__file__, "credentials.sql")


@dataclass(frozen=True, slots=True)
class Bindings:
    """What a token keeps for life, and hands on to its successor."""

    role: TokenRole
    personal_id: str
    machine: str | None = None
    repository: str | None = None
    agent_id: str | None = None
    expires_at: datetime | None = None
    lineage_id: str = field(default_factory=lambda: str(uuid4()))


@asynccontextmanager
async def administering(call: Call) -> AsyncIterator[Transaction]:
    """A transaction in which no other changes the tenant's tokens or policies."""
    async with call.transaction() as tx:
        await tx.run(SQL.lock, token_hash=call.access.token_hash)
        yield tx


async def create_access_token(call: Call, request: CreateAccessToken) -> Issued:
    async with administering(call) as tx:
        token = await issue(tx, call, request.name, await bindings_of(tx, request, request.role))
        await audit_issue(tx, call, "access_token.create", token)
    return Issued(token=token)


async def bindings_of(
    tx: Transaction, request: NewBoundToken, role: TokenRole, agent_id: str | None = None
) -> Bindings:
    if request.personal_id is not None:
        await require_person(tx, request.personal_id)
    personal_id = request.personal_id or str(uuid4())
    return Bindings(
        role, personal_id, request.machine, request.repository, agent_id, request.expires_at
    )


async def require_person(tx: Transaction, personal_id: str) -> None:
    if not await tx.value(bool, SQL.knows_person, personal_id=personal_id):
        raise NotFound(
            f"No token or agent of this tenant has the personal_id {personal_id}. "
            "list_access_tokens shows those that exist."
        )


async def issue(tx: Transaction, call: Call, name: str, bindings: Bindings) -> IssuedToken:
    call.service.store.require_room()
    await tx.run(SQL.delete_dead)
    limit = call.settings.max_tokens_per_tenant
    if await control.number(tx, AccessTokens.count()) >= limit:
        raise QuotaExceeded("tokens", limit, "Revoke those that are no longer needed.")
    return await add_token(tx, name, bindings)


async def add_token(tx: Transaction, name: str, bindings: Bindings) -> IssuedToken:
    token = Token.mint()
    row = AccessTokens(
        tenant_id=tx.tenant_id,
        key_id=token.key_id,
        token_hash=token.hash,
        name=name,
        created_at=control.database_time(),
        **asdict(bindings),
    )
    adding = AccessTokens.insert(row).returning(*AccessTokens.all_columns())
    issued = await control.one(tx, partial(IssuedToken, secret=token.secret), adding)
    if bindings.role == "agent":
        await reach_step(tx, "worker_token_made")
    return issued


async def audit_issue(tx: Transaction, call: Call, action: str, token: IssuedToken) -> None:
    shown = token.model_dump(exclude={"secret", "tenant_id", "key_id"}, exclude_none=True)
    await record(tx, call.principal, action, ("access_token", token.key_id), **shown)
