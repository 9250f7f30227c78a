-- name: take_sequences
UPDATE inboxes
SET last_sequence = last_sequence + 1, message_count = message_count + 1,
    message_bytes = message_bytes + :bytes
WHERE tenant_id = :tenant_id AND agent_id = ANY(:agent_ids) AND agent_id IN (
    SELECT i.agent_id FROM inboxes i JOIN agents a USING (tenant_id, agent_id)
    WHERE i.tenant_id = :tenant_id AND i.agent_id = ANY(:agent_ids) AND a.closed_at IS NULL
    ORDER BY i.agent_id FOR NO KEY UPDATE OF i)
RETURNING agent_id, last_sequence,
          (SELECT identity_id FROM agents a
           WHERE a.tenant_id = inboxes.tenant_id AND a.agent_id = inboxes.agent_id) AS identity_id;

-- name: store
-- One copy has the entry's own id, so a lone recipient sees the id that its sender was given.
INSERT INTO messages (
    tenant_id, recipient_id, recipient_generation, sequence, message_id,
    entry_id, entry_kind, thread_id, sender_id, sender_generation, sender_authority, message_kind,
    subject, ref, intent, content, content_bytes, repository, branch, client,
    created_at, expires_at, read_at
)
SELECT a.tenant_id, a.agent_id, a.generation, i.last_sequence,
       CASE WHEN a.agent_id = :first_id THEN :entry_id ELSE gen_random_uuid() END,
       :entry_id, :entry_kind, :thread_id, :sender_id, :sender_generation, :sender_authority,
       :message_kind, :subject, :ref, :intent, :content, :content_bytes,
       :repository, :branch, :client, :now, :expires_at, :read_at
FROM agents a JOIN inboxes i USING (tenant_id, agent_id)
WHERE a.tenant_id = :tenant_id AND a.agent_id = ANY(:agent_ids) AND a.closed_at IS NULL;
