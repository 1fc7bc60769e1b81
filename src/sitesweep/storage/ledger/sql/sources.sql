-- name: source_state
s.state

-- name: source_reason
s.reason

-- name: shown_source_state
-- No poll is there to store that it is late, or that it has failed through a fault of ours.
CASE WHEN w.reason = 'dead-letter' THEN 'failing'
    WHEN s.state = 'healthy' AND (s.due_at < :late_before OR {is_late}) THEN 'late' ELSE s.state END

-- name: shown_source_reason
CASE WHEN w.reason = 'dead-letter' THEN w.reason ELSE s.reason END

-- name: source_columns
s.domain, s.name, s.url, s.labels, s.files, s.includes, s.excludes, s.options, s.is_watched, s.added_at, s.due_at,
s.schedule, s.section, {source_state} AS state, {source_reason} AS reason, s.read_files, s.coverage, s.polled_at,
s.new_url_at

-- name: named_sources
SELECT {source_columns} FROM {each_row} {join_source}

-- name: sources_of_domains
SELECT {source_columns} FROM {each_row} {join_sources}

-- name: due_sources
SELECT {source_columns} FROM sources s
WHERE s.tenant = :tenant AND s.domain = :domain AND s.due_at IS NOT NULL AND s.due_at <= :now
ORDER BY s.due_at LIMIT :limit

-- name: first_due_sources
SELECT name, due_at FROM sources WHERE tenant = :tenant AND domain = :domain AND due_at IS NOT NULL
ORDER BY due_at LIMIT :limit

-- name: sources_with_sections
SELECT {source_columns} FROM sources s {with_sections}
WHERE s.tenant = :tenant AND s.domain = :domain AND s.section IS NOT NULL AND s.url IS NOT NULL
UNION ALL
SELECT {source_columns} FROM sources s WHERE s.tenant = :tenant AND s.domain = :domain AND s.name = :domain

-- name: source_states
SELECT state, reason, count(*) AS sources FROM sources
WHERE tenant = :tenant AND domain = :domain AND is_watched = 1 GROUP BY state, reason

-- name: with_watch
JOIN watches w ON w.tenant = s.tenant AND w.domain = s.domain

-- name: source_page
SELECT {source_columns}, w.last_polled_at AS site_polled_at, w.next_poll_at AS site_due_at FROM sources s {with_watch}
WHERE s.tenant = :tenant AND (s.domain, s.name) > (:after_domain, :after) AND {where}
ORDER BY s.domain, s.name LIMIT :limit

-- name: source_ahead
SELECT s.name FROM sources s WHERE s.tenant = :tenant AND (s.domain, s.name) > (:after_domain, :after) AND {where}
ORDER BY s.domain, s.name LIMIT 1 OFFSET :skipped

-- name: stored_source_counts
SELECT state, CAST(sum(sources) AS BIGINT) AS sources FROM watch_counts WHERE tenant = :tenant
GROUP BY state HAVING sum(sources) > 0

-- name: late_domains
SELECT domain FROM watches WHERE {of_list} AND next_poll_at < :late_before
UNION ALL
SELECT domain FROM {watches_ahead}
UNION ALL
SELECT domain FROM watches WHERE {of_list} AND sources_due_at < next_poll_at AND sources_due_at < :late_before
LIMIT :limit

-- name: any_watch_given_up
SELECT domain FROM watches {given_up} WHERE tenant = :tenant AND reason = 'dead-letter' LIMIT 1

-- name: restarts_healthy
(sources.is_watched = 0 AND excluded.is_watched = 1 AND sources.state = 'healthy')

-- name: put_sources
-- A change reads nothing, so a late source stays late, and one that was stopped is not healthy until it is read.
INSERT INTO sources (tenant, domain, name, url, labels, files, includes, excludes, options, is_watched, added_at, due_at)
SELECT
    :tenant, value->>'domain', value->>'name', value->>'url', value->>'labels', value->>'files', value->>'includes',
    value->>'excludes', value->>'options', CAST(value->>'is_watched' AS BIGINT), CAST(value->>'added_at' AS BIGINT),
    CAST(value->>'due_at' AS BIGINT)
FROM {each_row} WHERE true
ON CONFLICT (tenant, domain, name) DO UPDATE SET
    url = excluded.url, labels = excluded.labels, files = excluded.files, includes = excluded.includes,
    excludes = excluded.excludes, options = excluded.options, is_watched = excluded.is_watched,
    due_at = CASE WHEN sources.due_at < excluded.due_at THEN sources.due_at ELSE excluded.due_at END,
    state = CASE WHEN {restarts_healthy} THEN 'unknown' ELSE sources.state END,
    reason = CASE WHEN {restarts_healthy} THEN 'restarted' ELSE sources.reason END

-- name: finish_sources
INSERT INTO sources (
    tenant, domain, name, labels, files, includes, excludes, options, is_watched, added_at, due_at, schedule, section,
    state, reason, read_files, coverage, polled_at, new_url_at
)
SELECT
    :tenant, w.domain, value->>'name', '', '', '', '', '', 0, 0, CAST(value->>'due_at' AS BIGINT), value->>'schedule',
    value->>'section', value->>'state', value->>'reason', value->>'read_files', value->>'coverage',
    CAST(value->>'polled_at' AS BIGINT), CAST(value->>'new_url_at' AS BIGINT)
FROM {unchanged_since_read}
ON CONFLICT (tenant, domain, name) DO UPDATE SET
    due_at = excluded.due_at, schedule = excluded.schedule, section = excluded.section, state = excluded.state,
    reason = excluded.reason, read_files = excluded.read_files, coverage = excluded.coverage,
    polled_at = excluded.polled_at, new_url_at = excluded.new_url_at

-- name: remove_domain_sources
DELETE FROM sources WHERE tenant = :tenant AND domain = :domain
