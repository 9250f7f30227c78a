-- name: load
SELECT content, sequence, read_at FROM messages
WHERE recipient_id = :agent_id AND tenant_id = :tenant_id AND recipient_generation = :generation
  AND sequence = ANY(:sequences) AND entry_kind = 'sealed'
ORDER BY sequence;

-- name: acknowledge
-- Locks in ascending order, as plaintext readers do. The first receipt stands.
UPDATE messages m SET read_at = coalesce(m.read_at, :now)
FROM (
    SELECT message_id FROM messages
    WHERE message_id = ANY(:message_ids) AND tenant_id = :tenant_id AND recipient_id = :agent_id
      AND recipient_generation = :generation AND expires_at > :now AND entry_kind = 'sealed'
    ORDER BY sequence FOR NO KEY UPDATE
) AS own
WHERE m.message_id = own.message_id AND m.tenant_id = :tenant_id
RETURNING m.message_id, m.read_at;

-- name: summary
SELECT max(sequence) AS newest_sequence,
       (SELECT count(*) FROM messages
        WHERE recipient_id = :agent_id AND tenant_id = :tenant_id
          AND recipient_generation = :generation AND read_at IS NULL AND expires_at > :now
          AND entry_kind = 'sealed') AS unread_count
FROM messages
WHERE recipient_id = :agent_id AND tenant_id = :tenant_id AND recipient_generation = :generation
  AND expires_at > :now AND entry_kind = 'sealed';
