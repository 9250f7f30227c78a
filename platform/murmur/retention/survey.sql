-- name: due_tenants
SELECT tenant_id FROM due_tenants(
    :now, :sessions_before, :notices_before, :subscribers_before, :overdue_before, :after, :most
) AS tenant_id;

-- name: overdue_leases
SELECT identity_id FROM agents a
WHERE next_check_at <= :before AND tenant_id = :tenant_id AND closed_at IS NULL
  AND NOT EXISTS (SELECT FROM outbox WHERE subject_id = a.identity_id)
ORDER BY next_check_at LIMIT :most;

-- name: overdue_broadcasts
SELECT broadcast_id FROM broadcasts b
WHERE tenant_id = :tenant_id AND completed_at IS NULL AND created_at <= :before
  AND NOT EXISTS (SELECT FROM outbox WHERE subject_id = b.broadcast_id)
ORDER BY created_at LIMIT :most;

-- name: measure_storage
SELECT measure_storage();
