-- name: lock
SELECT recipient_count, pending_count, content_bytes FROM broadcasts
WHERE tenant_id = :tenant_id AND broadcast_id = :broadcast_id AND expires_at > :now
FOR NO KEY UPDATE;

-- name: next_batch
SELECT agent_id FROM pending_deliveries
WHERE tenant_id = :tenant_id AND broadcast_id = :broadcast_id
ORDER BY agent_id LIMIT :most;

-- name: lock_inboxes
SELECT agent_id FROM inboxes WHERE tenant_id = :tenant_id AND agent_id = ANY(:agent_ids)
ORDER BY agent_id FOR NO KEY UPDATE;

-- name: take_sequences
UPDATE inboxes
SET last_sequence = last_sequence + 1, message_count = message_count + 1,
    message_bytes = message_bytes + :bytes
WHERE tenant_id = :tenant_id AND agent_id = ANY(:agent_ids);

-- name: deliver
INSERT INTO messages (
    tenant_id, recipient_id, recipient_generation, sequence, message_id, thread_id,
    entry_id, entry_kind, sender_id, sender_generation, sender_authority,
    subject, ref, intent, content, content_bytes, repository, branch, client, created_at, expires_at
)
SELECT b.tenant_id, p.agent_id, p.generation, i.last_sequence, gen_random_uuid(), b.thread_id,
       b.broadcast_id, 'broadcast', b.sender_id, b.sender_generation, b.sender_authority,
       b.subject, b.ref, b.intent, b.content, b.content_bytes,
       b.repository, b.branch, b.client, b.created_at, b.expires_at
FROM broadcasts b
JOIN pending_deliveries p ON p.tenant_id = b.tenant_id AND p.broadcast_id = b.broadcast_id
JOIN inboxes i ON i.tenant_id = p.tenant_id AND i.agent_id = p.agent_id
WHERE b.tenant_id = :tenant_id AND b.broadcast_id = :broadcast_id AND p.agent_id = ANY(:agent_ids);

-- name: strike_off
DELETE FROM pending_deliveries
WHERE tenant_id = :tenant_id AND broadcast_id = :broadcast_id AND agent_id = ANY(:agent_ids);

-- name: levels
SELECT identity_id AS topic, last_sequence AS level
FROM agents JOIN inboxes USING (tenant_id, agent_id)
WHERE tenant_id = :tenant_id AND agent_id = ANY(:agent_ids);

-- name: record_progress
UPDATE broadcasts
SET pending_count = :pending, completed_at = coalesce(completed_at, :completed_at)
WHERE tenant_id = :tenant_id AND broadcast_id = :broadcast_id;
