-- Who may use the service. These tables exist on PostgreSQL only.

CREATE TABLE service (
    singleton           boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    schema_version      integer NOT NULL,
    -- Signs Mcp-Session-Id, so that any replica accepts any other's.
    signing_key         bytea NOT NULL,
    -- Set once and never cleared, which is what forbids a second bootstrap.
    bootstrapped_at     timestamptz,
    storage_bytes       bigint NOT NULL DEFAULT 0,
    storage_measured_at timestamptz
);

-- Three random UUIDs give 366 bits from the server's strong source, with no extension.
INSERT INTO service (schema_version, signing_key)
VALUES (1, uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

CREATE TABLE tenants (
    tenant_id    uuid PRIMARY KEY,
    slug         text NOT NULL UNIQUE,
    display_name text NOT NULL,
    created_at   timestamptz NOT NULL,
    suspended_at timestamptz
);

CREATE TABLE access_tokens (
    tenant_id    uuid NOT NULL REFERENCES tenants ON DELETE CASCADE,
    token_id     uuid NOT NULL,
    key_id       text NOT NULL UNIQUE,
    token_hash   bytea NOT NULL UNIQUE,
    -- Shared by a token and its rotations, so that their connections carry over.
    lineage_id   uuid NOT NULL,
    name         text NOT NULL,
    role         text NOT NULL CHECK (role IN ('agent', 'tenant_admin', 'orchestrator')),
    personal_id  uuid NOT NULL,
    machine      text,
    repository   text,
    agent_id     text CHECK ((agent_id IS NOT NULL) = (role = 'orchestrator')),
    created_at   timestamptz NOT NULL,
    expires_at   timestamptz,
    last_used_at timestamptz,
    revoked_at   timestamptz,
    PRIMARY KEY (tenant_id, token_id)
);

CREATE TABLE operator_tokens (
    token_id     uuid PRIMARY KEY,
    key_id       text NOT NULL UNIQUE,
    token_hash   bytea NOT NULL UNIQUE,
    name         text NOT NULL,
    created_at   timestamptz NOT NULL,
    expires_at   timestamptz,
    last_used_at timestamptz,
    revoked_at   timestamptz
);

CREATE TABLE operator_audit (
    audit_id       uuid PRIMARY KEY,
    actor_token_id uuid,
    actor_key_id   text,
    action         text NOT NULL,
    target_kind    text NOT NULL,
    target_id      text NOT NULL,
    metadata       jsonb NOT NULL DEFAULT '{}',
    created_at     timestamptz NOT NULL
);

-- The one definition of a valid token. Only definer functions read it.
CREATE VIEW live_tokens AS
SELECT token_hash, role, tenant_id, lineage_id, personal_id, agent_id
FROM access_tokens JOIN tenants USING (tenant_id)
WHERE revoked_at IS NULL AND suspended_at IS NULL
  AND (expires_at IS NULL OR expires_at > clock_timestamp())
UNION ALL
SELECT token_hash, 'operator', '00000000-0000-0000-0000-000000000000'::uuid, token_id, token_id, NULL
FROM operator_tokens
WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > clock_timestamp());
