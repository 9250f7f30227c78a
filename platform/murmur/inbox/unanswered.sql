-- name: requests
-- Anything that the agent wrote later in the thread is an answer. Of tasks, only an open one that
-- names the agent is waiting for it.
SELECT coalesce(t.creator_id, m.sender_id) AS sender_id, m.thread_id
FROM messages m
LEFT JOIN tasks t ON t.thread_id = m.thread_id AND t.tenant_id = m.tenant_id
                 AND m.entry_kind = 'task' AND t.status = 'open'
                 AND t.offered_to = 'agent:' || m.recipient_id
WHERE recipient_id = :agent_id AND m.tenant_id = :tenant_id AND recipient_generation = :generation
  AND sequence <= :until AND sequence > (
      SELECT chased_sequence FROM inboxes WHERE tenant_id = :tenant_id AND agent_id = :agent_id)
  AND intent IN ('reply_requested', 'action_requested') AND m.expires_at > :now
  AND (coalesce(entry_kind, '') <> 'task' OR t.thread_id IS NOT NULL) AND sender_id <> recipient_id
  AND NOT EXISTS (SELECT 1 FROM messages answer
                  WHERE answer.thread_id = m.thread_id AND answer.tenant_id = m.tenant_id
                    AND answer.ordinal > m.ordinal AND answer.sender_id = m.recipient_id)
GROUP BY 1, 2 ORDER BY min(sequence);

-- name: mark_chased
UPDATE inboxes SET chased_sequence = :until
WHERE tenant_id = :tenant_id AND agent_id = :agent_id AND chased_sequence < :until;
