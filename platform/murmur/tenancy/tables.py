"""The control plane's tables. The migrations create them, and a test holds the two alike."""

from piccolo.columns import JSONB, UUID, BigInt, Boolean, Bytea, Integer, Text, Timestamptz
from piccolo.table import Table

from murmur.storage.control import DIALECT


class ServiceState(Table, tablename="service", db=DIALECT):
    singleton = Boolean(primary_key=True)
    schema_version = Integer()
    signing_key = Bytea(secret=True)
    bootstrapped_at = Timestamptz(null=True, default=None)
    storage_bytes = BigInt()
    storage_measured_at = Timestamptz(null=True, default=None)


class Tenant(Table, tablename="tenants", db=DIALECT):
    tenant_id = UUID(primary_key=True)
    slug = Text()
    display_name = Text()
    created_at = Timestamptz()
    suspended_at = Timestamptz(null=True, default=None)


class AccessToken(Table, tablename="access_tokens", db=DIALECT):
    tenant_id = UUID()
    token_id = UUID(primary_key=True)
    key_id = Text()
    token_hash = Bytea(secret=True)
    lineage_id = UUID()
    name = Text()
    role = Text()
    personal_id = UUID()
    machine = Text(null=True, default=None)
    repository = Text(null=True, default=None)
    agent_id = Text(null=True, default=None)
    created_at = Timestamptz()
    expires_at = Timestamptz(null=True, default=None)
    last_used_at = Timestamptz(null=True, default=None)
    revoked_at = Timestamptz(null=True, default=None)


class OperatorToken(Table, tablename="operator_tokens", db=DIALECT):
    token_id = UUID(primary_key=True)
    key_id = Text()
    token_hash = Bytea(secret=True)
    name = Text()
    created_at = Timestamptz()
    expires_at = Timestamptz(null=True, default=None)
    last_used_at = Timestamptz(null=True, default=None)
    revoked_at = Timestamptz(null=True, default=None)


class OperatorAudit(Table, tablename="operator_audit", db=DIALECT):
    audit_id = UUID(primary_key=True)
    actor_token_id = UUID(null=True, default=None)
    actor_key_id = Text(null=True, default=None)
    action = Text()
    target_kind = Text()
    target_id = Text()
    metadata = JSONB()
    created_at = Timestamptz()
