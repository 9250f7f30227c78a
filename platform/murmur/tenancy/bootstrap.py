"""The first operator and the first tenant. These run as the owner, in the caller's transaction."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID, uuid4

from murmur.errors import MurmurError
from murmur.storage.connecting import Connection
from murmur.storage.control import execute
from murmur.tenancy.principal import Role
from murmur.tenancy.tables import AccessToken, OperatorAudit, OperatorToken, ServiceState, Tenant
from murmur.tenancy.tokens import Token


class AlreadyBootstrapped(MurmurError):
    code = "already_bootstrapped"

    def __init__(self) -> None:
        super().__init__(
            "This database was bootstrapped already, and never allows it twice. "
            "Use the operator token that was made then."
        )


@dataclass(frozen=True, slots=True)
class FoundedTenant:
    tenant_id: UUID
    owner: Token
    worker: Token


async def bootstrap_operator(connection: Connection) -> Token:
    claim = ServiceState.update({ServiceState.bootstrapped_at: datetime.now(UTC)})
    if not await execute(connection, claim.where(ServiceState.bootstrapped_at.is_null())):
        raise AlreadyBootstrapped
    token = Token.mint(for_operator=True)
    row = OperatorToken(key_id=token.key_id, token_hash=token.hash, name="Initial operator")
    await execute(connection, OperatorToken.insert(row))
    await _audit(connection, "operator.bootstrap", "operator_token", token.key_id)
    return token


async def found_tenant(connection: Connection, slug: str, display_name: str) -> FoundedTenant:
    """Both tokens are one person's, so either may act as the agents that the other registers."""
    tenant_id, person = uuid4(), uuid4()
    tenant = Tenant(tenant_id=tenant_id, slug=slug, display_name=display_name)
    await execute(connection, Tenant.insert(tenant))
    await _audit(connection, "tenant.create", "tenant", str(tenant_id))
    owner = await issue_token(
        connection, tenant_id, person, "tenant_admin", "Initial tenant administrator"
    )
    worker = await issue_token(connection, tenant_id, person, "agent", "Everyday agent")
    return FoundedTenant(tenant_id, owner, worker)


async def issue_token(
    connection: Connection, tenant_id: UUID, personal_id: UUID, role: Role, name: str
) -> Token:
    token = Token.mint()
    row = AccessToken(
        tenant_id=tenant_id,
        key_id=token.key_id,
        token_hash=token.hash,
        name=name,
        role=role,
        personal_id=personal_id,
    )
    await execute(connection, AccessToken.insert(row))
    return token


async def _audit(connection: Connection, action: str, target_kind: str, target_id: str) -> None:
    row = OperatorAudit(action=action, target_kind=target_kind, target_id=target_id)
    await execute(connection, OperatorAudit.insert(row))
