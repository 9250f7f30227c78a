-- These run as the caller, under row security.

-- Opens every transaction. All that it sets is transaction-local, which suits poolers too.
CREATE FUNCTION enter_tenant(tenant uuid, token_hash bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF token_hash IS NOT NULL AND NOT token_is_live(tenant, token_hash) THEN
        RAISE 'the token is no longer valid' USING ERRCODE = 'MU401';
    END IF;
    PERFORM set_config('murmur.tenant_id', tenant::text, true),
            set_config('statement_timeout', '10s', true),
            set_config('lock_timeout', '2s', true),
            -- Left to itself, PostgreSQL plans each statement that takes a list anew at every call.
            set_config('plan_cache_mode', 'force_generic_plan', true),
            -- A plan is kept, so one made while a table was small must not read all of it.
            -- The cost that this puts on a scan which cannot be avoided would set off the JIT.
            set_config('enable_seqscan', 'off', true),
            set_config('jit', 'off', true),
            set_config('idle_in_transaction_session_timeout', '15s', true);
END $$;

-- Changes to one tenant's tokens take turns. A caller whose token died in the queue goes no further.
CREATE FUNCTION lock_credentials(tenant uuid, token_hash bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(tenant::text, 0));
    IF token_hash IS NOT NULL THEN
        PERFORM enter_tenant(tenant, token_hash);
    END IF;
END $$;

-- A line that is being rotated is kept whole until the grace is over.
CREATE FUNCTION delete_dead_tokens(tenant uuid) RETURNS void LANGUAGE sql AS $$
    DELETE FROM access_tokens t
    WHERE tenant_id = tenant AND NOT is_live(revoked_at, expires_at)
      AND lineage_id NOT IN (SELECT lineage_id FROM access_tokens
                             WHERE tenant_id = tenant AND successor_token_id IS NOT NULL)
      AND NOT EXISTS (SELECT FROM orchestrator_policies p
                      WHERE p.tenant_id = tenant AND p.orchestrator_token_id = t.token_id)
$$;

-- 15 is Priority.ADMINISTRATION.
CREATE FUNCTION wake_signup(tenant uuid) RETURNS void LANGUAGE sql AS $$
    INSERT INTO outbox (tenant_id, kind, subject_id, priority, created_at)
    VALUES (tenant, 'signup', tenant, 15, extract(epoch FROM now()) * 1000)
$$;

CREATE FUNCTION reach_onboarding_step(tenant uuid, step text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE onboardings SET reached = reached || step
    WHERE tenant_id = tenant AND step <> ALL(reached);
    IF FOUND THEN
        PERFORM wake_signup(tenant);
    END IF;
END $$;

CREATE FUNCTION poll_levels(tenant_ids uuid[], topics uuid[])
RETURNS TABLE (topic uuid, level bigint) LANGUAGE plpgsql AS $$
DECLARE
    watched record;
BEGIN
    FOR watched IN
        SELECT pair.tenant, array_agg(pair.topic) AS topics
        FROM unnest(tenant_ids, topics) AS pair (tenant, topic) GROUP BY pair.tenant
    LOOP
        PERFORM set_config('murmur.tenant_id', watched.tenant::text, true);
        RETURN QUERY SELECT s.topic, s.level FROM signal_levels s WHERE s.topic = ANY(watched.topics);
    END LOOP;
END $$;

-- The usual send, in one round trip: an open sender with a live session, an open recipient, an
-- unused key, and room in the quota. It decides no error. In any other case it changes nothing
-- and returns no row, or raises serialization_failure, and murmur.inbox.sending takes over.
-- With no room given, the caller knows the tenant to be far from its quota.
CREATE FUNCTION send_usual_message(
    tenant uuid, token_hash bytea, owner uuid, sender_authority text, moment bigint,
    sender_name text, sender_session text, renewed_before bigint, lease_ends bigint,
    recipient_name text, new_id uuid, thread text, retry_key text, body text, expiry bigint,
    subject text, ref text, intent text, room_records bigint, room_bytes bigint,
    INOUT repository text, INOUT branch text, INOUT client text,
    OUT sequence bigint, OUT identity_id uuid, OUT recipient_is_active boolean,
    OUT recipient_last_seen_at bigint, OUT used_records bigint, OUT used_bytes bigint
) RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    sender record;
    recipient_generation bigint;
BEGIN
    PERFORM enter_tenant(tenant, token_hash);

    SELECT a.generation, a.repository, a.branch, a.client, s.renewed_at INTO sender
    FROM agents a JOIN sessions s USING (tenant_id, agent_id, generation)
    WHERE a.tenant_id = tenant AND a.agent_id = sender_name AND a.closed_at IS NULL
      AND a.owner_id = owner AND a.authority = sender_authority
      AND s.session_key = sender_session AND s.ended_at IS NULL AND s.expires_at > moment
      AND s.expires_at <= lease_ends
      AND NOT EXISTS (SELECT FROM messages m WHERE m.sender_id = sender_name
                      AND m.tenant_id = tenant AND m.idempotency_key = retry_key);
    repository := coalesce(repository, sender.repository);
    branch := coalesce(branch, sender.branch);
    client := coalesce(client, sender.client);
    IF NOT FOUND OR num_nulls(repository, branch, client) > 0 THEN
        RETURN;
    END IF;

    IF room_records IS NOT NULL THEN
        SELECT u.records, u.bytes INTO used_records, used_bytes FROM message_usage u;
        IF used_records > room_records OR used_bytes > room_bytes THEN
            RETURN;
        END IF;
    END IF;

    IF sender.renewed_at <= renewed_before THEN
        UPDATE agents a
        SET last_seen_at = greatest(a.last_seen_at, moment),
            lapses_at = greatest(a.lapses_at, lease_ends)
        WHERE a.tenant_id = tenant AND a.agent_id = sender_name;
        UPDATE sessions s SET renewed_at = moment, expires_at = lease_ends
        WHERE s.tenant_id = tenant AND s.agent_id = sender_name AND s.generation = sender.generation
          AND s.session_key = sender_session AND s.ended_at IS NULL;
        IF NOT FOUND THEN
            RAISE serialization_failure USING MESSAGE = 'the session ended meanwhile';
        END IF;
    END IF;

    UPDATE inboxes i
    SET last_sequence = i.last_sequence + 1, message_count = i.message_count + 1,
        message_bytes = i.message_bytes + octet_length(body)
    WHERE i.tenant_id = tenant AND i.agent_id = recipient_name
    RETURNING i.last_sequence INTO sequence;

    -- Read under the inbox's lock, which closing and reopening take too.
    SELECT a.identity_id, a.generation, a.last_seen_at,
           EXISTS (SELECT FROM sessions s
                   WHERE s.tenant_id = tenant AND s.agent_id = recipient_name
                     AND s.generation = a.generation AND s.ended_at IS NULL AND s.expires_at > moment)
    INTO identity_id, recipient_generation, recipient_last_seen_at, recipient_is_active
    FROM agents a
    WHERE a.tenant_id = tenant AND a.agent_id = recipient_name AND a.closed_at IS NULL;
    IF NOT FOUND OR sequence IS NULL THEN
        RAISE serialization_failure USING MESSAGE = 'the recipient is not open';
    END IF;

    INSERT INTO messages (
        tenant_id, recipient_id, recipient_generation, sequence, message_id, thread_id,
        sender_id, sender_generation, sender_authority, idempotency_key, content, content_bytes,
        subject, ref, intent, repository, branch, client, created_at, expires_at
    ) VALUES (
        tenant, recipient_name, recipient_generation, sequence, new_id, thread,
        sender_name, sender.generation, sender_authority, retry_key, body, octet_length(body),
        subject, ref, intent, repository, branch, client, moment, expiry
    );
    RETURN NEXT;
END $$;

GRANT EXECUTE ON FUNCTION
    is_live, enter_tenant, lock_credentials, delete_dead_tokens, wake_signup,
    reach_onboarding_step, poll_levels, send_usual_message
TO murmur_app;
