-- All work across tenants. These run as the owner, and none returns a tenant's text.

CREATE FUNCTION schema_version() RETURNS integer
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT schema_version FROM service
$$;

CREATE FUNCTION signing_key() RETURNS bytea
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT signing_key FROM service
$$;

-- Authentication

CREATE FUNCTION authenticate(presented bytea)
RETURNS TABLE (role text, tenant_id uuid, lineage_id uuid, personal_id uuid, agent_id text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    stale constant timestamptz := now() - interval '5 minutes';
BEGIN
    RETURN QUERY
    SELECT t.role, t.tenant_id, t.lineage_id, t.personal_id, t.agent_id
    FROM live_tokens t WHERE t.token_hash = presented;
    IF FOUND THEN
        UPDATE access_tokens SET last_used_at = now()
        WHERE token_hash = presented AND (last_used_at IS NULL OR last_used_at <= stale);
        UPDATE operator_tokens SET last_used_at = now()
        WHERE token_hash = presented AND (last_used_at IS NULL OR last_used_at <= stale);
    END IF;
END $$;

CREATE FUNCTION token_is_live(tenant uuid, presented bytea) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    RETURN (SELECT tenant_id FROM live_tokens WHERE token_hash = presented LIMIT 1)
           IS NOT DISTINCT FROM tenant;
END $$;

CREATE FUNCTION dead_tokens(presented bytea[]) RETURNS SETOF bytea
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT unnest(presented)
    EXCEPT
    SELECT token_hash FROM live_tokens WHERE token_hash = ANY(presented)
$$;

-- The relay. Claimed rows stay locked until its transaction ends, so a crash frees them.

CREATE FUNCTION claim_outbox(moment bigint, most integer)
RETURNS TABLE (outbox_id bigint, tenant_id uuid, kind text, subject_id uuid, attempts integer)
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT outbox_id, tenant_id, kind, subject_id, attempts
    FROM outbox WHERE retry_at <= moment
    ORDER BY priority, outbox_id LIMIT most
    FOR UPDATE SKIP LOCKED
$$;

CREATE FUNCTION finish_outbox(relayed bigint[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    DELETE FROM outbox WHERE outbox_id = ANY(relayed)
$$;

CREATE FUNCTION postpone_outbox(refused bigint, until bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    UPDATE outbox SET attempts = attempts + 1, retry_at = until WHERE outbox_id = refused
$$;

-- Retention. Every branch reads an index of what is due, so an idle tenant costs nothing.

CREATE FUNCTION due_tenants(
    moment bigint, sessions_before bigint, notices_before bigint, subscribers_before bigint,
    overdue_before bigint, after uuid, most integer
) RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT tenant_id FROM (
        SELECT tenant_id FROM messages WHERE expires_at <= moment
        UNION SELECT tenant_id FROM broadcasts WHERE expires_at <= moment
        UNION SELECT tenant_id FROM broadcasts
              WHERE completed_at IS NULL AND created_at <= overdue_before
        UNION SELECT tenant_id FROM notices WHERE coalesce(settled_at, expires_at) <= notices_before
        UNION SELECT tenant_id FROM sessions WHERE ended_at <= sessions_before
        UNION SELECT tenant_id FROM subscribers WHERE seen_at <= subscribers_before
        UNION SELECT tenant_id FROM agents
              WHERE next_check_at <= moment
                AND (closed_at IS NOT NULL OR next_check_at <= overdue_before)
    ) AS due
    WHERE tenant_id > after ORDER BY tenant_id LIMIT most
$$;

CREATE FUNCTION measure_storage() RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    UPDATE service
    SET storage_bytes = pg_database_size(current_database()), storage_measured_at = now()
    RETURNING storage_bytes
$$;

-- A team's database without a server has one fixed tenant. No signup can take its slug.
CREATE FUNCTION open_local_tenant() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    INSERT INTO tenants (tenant_id, slug, display_name, created_at)
    VALUES ('00000000-0000-4000-8000-000000000001', '_local', 'Local mode', now())
    ON CONFLICT DO NOTHING
$$;

GRANT EXECUTE ON FUNCTION
    schema_version, signing_key, authenticate, token_is_live, dead_tokens,
    claim_outbox, finish_outbox, postpone_outbox, due_tenants, measure_storage, open_local_tenant
TO murmur_app;
