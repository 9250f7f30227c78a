-- name: agent_with_identity
SELECT agent_id FROM agents WHERE identity_id = :identity_id AND tenant_id = :tenant_id;
