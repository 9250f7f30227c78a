-- name: levels
SELECT topic, level FROM signal_levels WHERE tenant_id = :tenant_id AND topic = ANY(:topics);
