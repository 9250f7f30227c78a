-- name: unread_by_sender
SELECT sender_id, sender_authority, count(*) AS messages, max(sequence) AS newest
FROM messages
WHERE recipient_id = :agent_id AND tenant_id = :tenant_id AND recipient_generation = :generation
  AND read_at IS NULL AND expires_at > :now AND sequence <= :version
GROUP BY sender_id, sender_authority
ORDER BY newest DESC;

-- name: open_notices
SELECT count(*) FROM (
    SELECT 1 FROM notices
    WHERE tenant_id = :tenant_id AND repository = :repository
      AND outcome IS NULL AND expires_at > :now
    LIMIT :most
) AS counted;
