-- name: lock_feed
-- First in every transaction that changes watches or events.
INSERT INTO feeds (tenant, epoch, watches_set_at) VALUES (:tenant, :epoch, :now)
ON CONFLICT (tenant) DO UPDATE SET watches_set_at = {greatest}(feeds.watches_set_at, excluded.watches_set_at)

-- name: watch_labels
(SELECT d.labels FROM domains d WHERE d.tenant = w.tenant AND d.domain = w.domain)

-- name: last_sweep
(
    SELECT v.job FROM visits v WHERE v.tenant = w.tenant AND v.domain = w.domain AND v.collected_at IS NOT NULL
    ORDER BY v.collected_at DESC, v.job DESC LIMIT 1
)

-- name: is_late
(next_poll_at < :late_before OR set_at - {clock_skew} > :now)

-- name: watch_state
w.state

-- name: shown_state
-- No poll is there to store that it is late.
CASE WHEN w.state = 'healthy' AND {is_late} THEN 'late' ELSE w.state END

-- name: watch_columns
w.domain, w.list, w.options, w.version, w.sends, w.head, w.schedule, {watch_state} AS state, w.reason, w.next_poll_at,
w.last_polled_at, w.last_success_at, w.last_new_url_at, w.failures_in_a_row,
{watch_labels} AS labels, {last_sweep} AS last_sweep,
w.seeds, w.source_count, w.sources_due_at

-- name: named_watches
SELECT {watch_columns} FROM {each_row} {join_watch}

-- name: chosen_watches
SELECT {watch_columns} FROM {each_row} {join_watch} WHERE {where} ORDER BY w.domain

-- name: watch_page
SELECT {watch_columns} FROM watches w
WHERE w.tenant = :tenant AND w.domain > :after AND {where} ORDER BY w.domain LIMIT :limit

-- name: named_domain_seeds
SELECT v.domain, v.labels, v.sitemaps FROM {each_row} {join_domain}

-- name: set_domain_seeds
INSERT INTO domains (tenant, domain, labels, sitemaps)
SELECT :tenant, value->>'domain', value->>'labels', value->>'sitemaps' FROM {each_row} WHERE true
ON CONFLICT (tenant, domain) DO UPDATE SET labels = excluded.labels, sitemaps = excluded.sitemaps

-- name: add_watches
-- A version starts from the time, so that none comes twice after a rebuild or a `forget`.
-- As in `put_sources`, no watch becomes healthy by this.
INSERT INTO watches (tenant, domain, list, options, version, next_poll_at, send_at, set_at)
SELECT :tenant, value->>'domain', coalesce(CAST(:list AS TEXT), ''), value->>'options', :now, :now, :now, :now FROM {each_row} WHERE true
ON CONFLICT (tenant, domain) DO UPDATE SET
    list = coalesce(CAST(:list AS TEXT), watches.list), options = excluded.options, version = watches.version + 1, source_count = 0,
    next_poll_at = CASE WHEN watches.next_poll_at < :now THEN watches.next_poll_at ELSE excluded.next_poll_at END,
    state = CASE WHEN watches.next_poll_at IS NULL AND watches.state = 'healthy' THEN 'unknown' ELSE watches.state END,
    send_at = excluded.send_at, set_at = excluded.set_at, sends = 0

-- name: these_watches
(tenant, domain) IN (SELECT w.tenant, w.domain FROM {each_row} {join_watch})

-- name: watches_of_other_lists
SELECT w.domain FROM {each_row} {join_watch} WHERE w.list <> :list

-- name: move_watches
UPDATE watches SET list = :list WHERE {these_watches}

-- name: stop_watches
UPDATE watches SET version = version + 1, next_poll_at = NULL, send_at = NULL, sends = 0 WHERE {these_watches}

-- name: remove_watches
DELETE FROM watches WHERE {these_watches}

-- name: of_tenant
(CAST(:tenant AS TEXT) IS NULL OR tenant = :tenant)

-- name: in_list
{of_tenant} AND (CAST(:list AS TEXT) IS NULL OR list = :list)

-- name: in_scope
{in_list} AND next_poll_at <= :due_by

-- name: is_due
sends = 0 AND send_at <= :now AND {in_scope}

-- name: is_due_again
sends > 0 AND send_at <= :now AND {in_scope}

-- name: any_watch_due
SELECT 1 AS found
WHERE EXISTS (SELECT 1 FROM watches WHERE {is_due}) OR EXISTS (SELECT 1 FROM watches WHERE {is_due_again})

-- name: poll_is_out
sends > 0 AND sends <= :most_sends AND send_at > :now AND set_at <= :sent_by AND {in_scope}

-- name: claim_watches
-- At first only a sign of its loss sends a poll again within a day. One that is lost again and again goes by the clock.
UPDATE watches SET sends = sends + 1, set_at = :now, send_at = :now + :patience * CASE
    WHEN sends < :most_sends THEN 72 ELSE {least}((sends - :most_sends + 1) * (sends - :most_sends + 1), 72)
END
WHERE (tenant, domain) IN (
    -- With the LIMIT directly under the IN, SQLite goes through all watches to find the chosen ones.
    SELECT * FROM (SELECT tenant, domain FROM watches WHERE {chosen} ORDER BY send_at LIMIT :limit {skip_locked}) AS chosen
)
RETURNING tenant, domain, set_at

-- name: unclaim_watches
-- Due by any clock, in case ours is ahead.
UPDATE watches SET sends = sends - 1, send_at = 0 WHERE (tenant, domain) IN (
    SELECT tenant, domain FROM watches WHERE sends > 0 AND set_at = :claimed_at AND {in_scope} {skip_locked}
)

-- name: release_watches
UPDATE watches SET send_at = :now
WHERE (tenant, domain) IN (SELECT tenant, domain FROM watches WHERE {poll_is_out} {skip_locked})

-- name: tenants_with_polls_out
SELECT DISTINCT tenant FROM watches {sent} WHERE {poll_is_out}

-- name: note_polls_running
UPDATE watches SET set_at = :now WHERE sends > 0 AND {these_watches}

-- name: watch_is_ahead
set_at - {clock_skew} > :now AND send_at IS NOT NULL AND {in_list}

-- name: tenants_ahead
-- A scheduler takes no lock, so `feeds` lacks the times that it has set.
SELECT tenant FROM feeds WHERE watches_set_at - {clock_skew} > :now AND {of_tenant}
UNION SELECT tenant FROM watches {sent} WHERE sends > 0 AND {watch_is_ahead}

-- name: correct_watches
UPDATE watches SET
    next_poll_at = {least}(CAST(:now AS BIGINT), CAST(:due_by AS BIGINT)), send_at = :now, set_at = :now, sends = 0,
    last_new_url_at = CASE WHEN last_new_url_at > :now THEN :now ELSE last_new_url_at END
WHERE (tenant, domain) IN (SELECT tenant, domain FROM watches WHERE {watch_is_ahead} {skip_locked})

-- name: correct_watches_set_at
UPDATE feeds SET watches_set_at = coalesce((SELECT max(set_at) FROM watches WHERE tenant = :tenant AND send_at IS NOT NULL), 0)
WHERE tenant = :tenant

-- name: any_watch_unfinished
SELECT 1 AS found FROM feeds f WHERE {of_tenant} AND (
    SELECT next_poll_at FROM watches WHERE tenant = f.tenant AND sends <= :most_sends AND {in_scope}
    ORDER BY next_poll_at LIMIT 1
) IS NOT NULL LIMIT 1

-- name: unchanged_since_read
{each_row} {join_watch} WHERE w.version = CAST(value->>'version' AS BIGINT)

-- name: append_events
INSERT INTO events (tenant, position, size, new_urls, found_at, domain, labels, body, body_key, mark, sources)
SELECT
    :tenant,
    (SELECT last_position FROM feeds WHERE tenant = :tenant)
        + sum(CAST(value->>'size' AS BIGINT)) OVER (ORDER BY CAST(value->>'number' AS BIGINT)),
    CAST(value->>'size' AS BIGINT), CAST(value->>'new_urls' AS BIGINT),
    coalesce(CAST(value->>'found_at' AS BIGINT), :now), w.domain, value->>'labels', value->>'body', value->>'body_key',
    :mark, value->>'sources'
FROM {unchanged_since_read}

-- name: advance_feed
UPDATE feeds SET last_position = {greatest}(
    last_position, coalesce((SELECT max(position) FROM events WHERE tenant = :tenant), 0)
) WHERE tenant = :tenant

-- name: enter_polled_results
-- Not over a sweep that ended during the poll, which may have newer rules. The next poll takes that in.
INSERT INTO domains (tenant, domain, labels, sitemaps, {result_columns})
SELECT :tenant, w.domain, '', '', value->>'job', {result_values}
FROM {unchanged_since_read} AND coalesce({last_sweep}, '') = value->>'last_sweep'
ON CONFLICT (tenant, domain) DO UPDATE SET job = excluded.job, {take_result}
WHERE domains.collected_at IS NULL OR domains.job LIKE 'poll.%' OR excluded.collected_at >= domains.collected_at

-- name: finish_polls
INSERT INTO watches (
    tenant, domain, list, options, version, next_poll_at, send_at, head, schedule, state, reason, last_polled_at,
    last_success_at, last_new_url_at, failures_in_a_row, set_at, seeds, source_count, sources_due_at
)
SELECT
    :tenant, w.domain, '', value->>'options', w.version + 1, CAST(value->>'next_poll_at' AS BIGINT),
    CAST(value->>'send_at' AS BIGINT),
    value->>'head', value->>'schedule', value->>'state', value->>'reason', CAST(value->>'last_polled_at' AS BIGINT),
    CAST(value->>'last_success_at' AS BIGINT), CAST(value->>'last_new_url_at' AS BIGINT),
    CAST(value->>'failures_in_a_row' AS BIGINT), :now, value->>'seeds', CAST(value->>'source_count' AS BIGINT),
    CAST(value->>'sources_due_at' AS BIGINT)
FROM {unchanged_since_read}
ON CONFLICT (tenant, domain) DO UPDATE SET
    version = excluded.version, next_poll_at = excluded.next_poll_at, send_at = excluded.send_at, sends = 0,
    head = excluded.head, schedule = excluded.schedule, state = excluded.state, reason = excluded.reason,
    last_polled_at = excluded.last_polled_at, last_success_at = excluded.last_success_at,
    last_new_url_at = excluded.last_new_url_at, failures_in_a_row = excluded.failures_in_a_row, set_at = excluded.set_at,
    options = excluded.options, seeds = excluded.seeds, source_count = excluded.source_count,
    sources_due_at = excluded.sources_due_at
RETURNING domain

-- name: feed_bounds
SELECT epoch, last_position, expired_position FROM feeds WHERE tenant = :tenant

-- name: feed_tenants
SELECT tenant FROM feeds

-- name: read_events
SELECT position, size, found_at, domain, labels, body, body_key, mark, sources FROM events
WHERE tenant = :tenant AND position > :after ORDER BY position LIMIT :limit

-- name: read_events_of_domains
SELECT position, size, found_at, domain, labels, body, body_key, mark, sources FROM events
WHERE tenant = :tenant AND position IN (
    SELECT position FROM events {by_domain}
    WHERE tenant = :tenant AND domain IN ({domains}) AND position > :after ORDER BY position LIMIT :limit
) ORDER BY position

-- name: position_before_time
SELECT min(position - size) AS position FROM events WHERE tenant = :tenant AND found_at >= :since

-- name: mark_at
SELECT mark FROM (
    SELECT position, size, mark FROM events WHERE tenant = :tenant AND position >= :position ORDER BY position LIMIT 1
) AS batch WHERE position - size < :position

-- name: oldest_events
SELECT position, found_at, body_key FROM events WHERE tenant = :tenant ORDER BY position LIMIT :limit

-- name: stored_batches
SELECT position, found_at, body_key FROM events
WHERE tenant = :tenant AND position > :after AND body IS NULL ORDER BY position LIMIT :limit

-- name: remove_batch
DELETE FROM events WHERE tenant = :tenant AND position = :position

-- name: expire_events
DELETE FROM events WHERE tenant = :tenant AND position <= :position

-- name: note_expired
UPDATE feeds SET expired_position = {greatest}(expired_position, :position) WHERE tenant = :tenant

-- name: remove_domain_events
DELETE FROM events WHERE tenant = :tenant AND domain = :domain

-- name: consumer_positions
SELECT name, position FROM consumers WHERE tenant = :tenant AND {where} ORDER BY name

-- name: move_consumer
INSERT INTO consumers (tenant, name, position) VALUES (:tenant, :name, :position)
ON CONFLICT (tenant, name) DO UPDATE SET position = {greatest}(consumers.position, excluded.position)

-- name: remove_consumer
DELETE FROM consumers WHERE tenant = :tenant AND name = :name RETURNING name
