-- name: requests
-- Anything that the agent wrote later in the thread is an answer. A task says its own state.
SELECT sender_id, thread_id FROM messages m
WHERE recipient_id = :agent_id AND tenant_id = :tenant_id AND recipient_generation = :generation
  AND sequence <= :until AND sequence > (
      SELECT chased_sequence FROM inboxes WHERE tenant_id = :tenant_id AND agent_id = :agent_id)
  AND intent IN ('reply_requested', 'action_requested') AND coalesce(entry_kind, '') <> 'task'
  AND sender_id <> recipient_id AND expires_at > :now
  AND NOT EXISTS (SELECT 1 FROM messages answer
                  WHERE answer.thread_id = m.thread_id AND answer.tenant_id = m.tenant_id
                    AND answer.ordinal > m.ordinal AND answer.sender_id = m.recipient_id)
GROUP BY sender_id, thread_id ORDER BY min(sequence);

-- name: mark_chased
UPDATE inboxes SET chased_sequence = :until
WHERE tenant_id = :tenant_id AND agent_id = :agent_id AND chased_sequence < :until;
