-- name: add_webhook
INSERT INTO webhooks (tenant, id, name, url, secret, filters, created_at, due_at, position)
SELECT :tenant, :id, :hook_name, :url, :secret, :filters, :now, :now,
    coalesce((SELECT last_position FROM feeds WHERE tenant = :tenant), 0)
WHERE (SELECT count(*) FROM webhooks WHERE tenant = :tenant) < :most
RETURNING id

-- name: webhook_columns
id, url, secret, filters, position, batch, batch_end, failures

-- name: select_webhook
SELECT {webhook_columns} FROM webhooks WHERE tenant = :tenant AND id = :id

-- name: webhook_states
SELECT
    id, name, url, filters, created_at, position, batch, batch_end, due_at, failures, last_error, last_error_at,
    last_delivered_at, tested_at, test_error, expired, unknown_rules, coalesce(last_position, 0) AS last_position,
    coalesce(expired_position, 0) AS expired_position,
    (
        SELECT e.found_at FROM events e WHERE e.tenant = h.tenant AND e.position > h.position
        ORDER BY e.position LIMIT 1
    ) AS oldest_at
FROM webhooks h LEFT JOIN feeds f ON f.tenant = h.tenant WHERE h.tenant = :tenant ORDER BY created_at, id

-- name: remove_webhook
DELETE FROM webhooks WHERE tenant = :tenant AND id = :id RETURNING id

-- name: webhook_is_due
-- Neither a lease nor the wait for a retry, which is under a day, holds if a clock that was ahead began it.
(due_at <= :now OR failures = 0 OR (last_error_at - {clock_skew} > :now AND due_at - last_error_at < 86400000))
    AND (leased_until <= :now OR leased_until - {clock_skew} > :until)
    AND position < (SELECT last_position FROM feeds WHERE feeds.tenant = webhooks.tenant)

-- name: due_webhooks
SELECT tenant, id FROM webhooks WHERE {webhook_is_due} AND (CAST(:tenant AS TEXT) IS NULL OR tenant = :tenant)
ORDER BY due_at LIMIT :limit

-- name: lease_webhook
UPDATE webhooks SET holder = :holder, leased_until = :until WHERE tenant = :tenant AND id = :id AND {webhook_is_due}
RETURNING {webhook_columns}

-- name: leased_webhook
tenant = :tenant AND id = :id AND holder = :holder

-- name: begin_webhook_batch
UPDATE webhooks SET batch = :batch, batch_end = :end, unknown_rules = unknown_rules + :unknown, leased_until = :until
WHERE {leased_webhook} RETURNING id

-- name: skip_expired_for_webhook
UPDATE webhooks SET expired = expired + (:end - position), position = :end, batch = NULL, batch_end = NULL
WHERE {leased_webhook}

-- name: advance_webhook
UPDATE webhooks SET
    position = :end, batch = NULL, batch_end = NULL, unknown_rules = unknown_rules + :unknown, due_at = :now,
    failures = 0, last_delivered_at = coalesce(:delivered_at, last_delivered_at)
WHERE {leased_webhook}

-- name: fail_webhook
UPDATE webhooks SET failures = failures + 1, last_error = :error, last_error_at = :now, due_at = :due_at
WHERE {leased_webhook}

-- name: release_webhook
UPDATE webhooks SET holder = NULL, leased_until = 0 WHERE {leased_webhook}

-- name: rename_webhook
UPDATE webhooks SET name = :name WHERE tenant = :tenant AND id = :id RETURNING id

-- name: note_webhook_test
UPDATE webhooks SET tested_at = :now, test_error = :error WHERE tenant = :tenant AND id = :id

-- name: end_webhook_backoff
UPDATE webhooks SET due_at = {least}(due_at, :now) WHERE tenant = :tenant AND id = :id

-- name: drop_webhook_batches
UPDATE webhooks SET batch = NULL, batch_end = NULL WHERE tenant = :tenant AND {instr}(batch, :text) > 0
