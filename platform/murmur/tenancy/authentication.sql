-- name: authenticate
SELECT role, tenant_id, personal_id, lineage_id, agent_id FROM authenticate(:token_hash);

-- name: signing_key
SELECT signing_key();
