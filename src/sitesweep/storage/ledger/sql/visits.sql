-- Rows travel as one JSON array, since D1 binds at most 100 parameters.
-- Every database must walk that array and look each domain up, never the reverse. Two forms make sure of it:
-- the joins that each dialect spells out, and a subquery that gives a value, since PostgreSQL may turn EXISTS round.

-- name: count_new_visits
UPDATE jobs SET total = total + (
    SELECT count(*) FROM {each_row}
    WHERE (SELECT 1 FROM visits WHERE tenant = :tenant AND domain = value->>'domain' AND job = :job) IS NULL
)
WHERE tenant = :tenant AND id = :job

-- name: register_visits
INSERT INTO visits (tenant, domain, job, first_part, labels, sitemaps)
SELECT :tenant, value->>'domain', :job, :first_part, value->>'labels', value->>'sitemaps' FROM {each_row} WHERE true
ON CONFLICT (tenant, domain, job) DO UPDATE SET
    labels = CASE
        WHEN length(visits.labels) < 65536 AND {instr}(visits.labels, excluded.labels) = 0
        THEN visits.labels || excluded.labels ELSE visits.labels
    END,
    sitemaps = CASE
        WHEN length(visits.sitemaps) < 500000 AND {instr}(visits.sitemaps, excluded.sitemaps) = 0
        THEN visits.sitemaps || excluded.sitemaps ELSE visits.sitemaps
    END
WHERE (excluded.labels <> '' OR excluded.sitemaps <> '') AND visits.state <> 'forgotten'

-- name: visits_not_to_send
SELECT v.domain, v.first_part FROM {each_row} {join_visit} WHERE v.first_part <> :first_part OR v.state <> 'pending'

-- name: visit_states
SELECT v.domain, v.state, v.sitemaps,
    (
        SELECT CASE WHEN d.job NOT LIKE 'poll.%' THEN d.job ELSE (
            SELECT job FROM visits WHERE tenant = d.tenant AND domain = d.domain AND collected_at IS NOT NULL
            ORDER BY collected_at DESC, job DESC LIMIT 1
        ) END
        FROM domains d WHERE d.tenant = v.tenant AND d.domain = v.domain
    ) AS previous_job,
    (SELECT 1 FROM holds WHERE tenant = v.tenant AND name = v.domain AND expires_at > :now) AS is_locked
FROM {each_row} {join_visit}

-- name: count_results
UPDATE jobs SET
    ok = ok + new.n_ok, partial = partial + new.n_partial, failed = failed + new.n_failed,
    dead = dead + new.n_dead, urls = urls + new.n_urls, waiting = waiting - new.n_waiting, updated_at = :now,
    counters = {counters_added}
FROM (
    SELECT
        count(CASE value->>'state' WHEN 'ok' THEN 1 END) AS n_ok,
        count(CASE value->>'state' WHEN 'partial' THEN 1 END) AS n_partial,
        count(CASE value->>'state' WHEN 'failed' THEN 1 END) AS n_failed,
        count(CASE value->>'state' WHEN 'dead' THEN 1 END) - count(CASE v.state WHEN 'dead' THEN 1 END) AS n_dead,
        count(CASE v.state WHEN 'pending' THEN v.reason END) AS n_waiting,
        coalesce(sum(CAST(value->>'url_count' AS BIGINT)), 0) AS n_urls
    FROM {each_row} {join_visit}
    WHERE v.state IN ({visit_states_taken})
) AS new
WHERE tenant = :tenant AND id = :job AND {job_takes_results}

-- name: result_values
value->>'state', value->>'reason', value->>'robots', CAST(value->>'robots_status' AS BIGINT),
CAST(value->>'sitemap_count' AS BIGINT), CAST(value->>'url_count' AS BIGINT), value->>'final_host', value->>'trace_id',
CAST(value->>'collected_at' AS BIGINT), value->>'verdicts', value->>'signals',
CAST(value->>'broken_sitemaps' AS BIGINT)

-- name: index_results
-- An upsert, which finds each row by its key whatever the planner believes about the job's size.
INSERT INTO visits (tenant, domain, first_part, labels, sitemaps, location, {result_columns})
SELECT
    :tenant, value->>'domain', '', '', '', value->>'location', :job, {result_values}
FROM {each_row}
WHERE (SELECT 1 FROM visits WHERE tenant = :tenant AND domain = value->>'domain' AND job = :job) IS NOT NULL
    AND (SELECT 1 FROM jobs WHERE tenant = :tenant AND id = :job AND {job_takes_results}) IS NOT NULL
ON CONFLICT (tenant, domain, job) DO UPDATE SET location = excluded.location, {take_result}
WHERE visits.state IN ({visit_states_taken})
RETURNING domain

-- name: visit_states_taken
'pending', 'dead'

-- name: job_takes_results
true

-- name: count_moved_visit
UPDATE jobs SET dead = dead + :change, waiting = waiting - moved.n_waiting
FROM (
    SELECT CASE WHEN state = 'pending' AND reason IS NOT NULL THEN 1 ELSE 0 END AS n_waiting FROM visits
    WHERE tenant = :tenant AND domain = :domain AND job = :job AND state = :was
) AS moved
WHERE tenant = :tenant AND id = :job

-- name: move_visit
UPDATE visits SET state = :state, reason = NULL
WHERE tenant = :tenant AND domain = :domain AND job = :job AND state = :was

-- name: has_ended_badly
-- Spelled out, so that a database sees that `visits_not_ok` has the rows.
state <> 'ok' AND state <> 'pending'

-- name: dead_visits
SELECT domain, labels, sitemaps FROM visits {by_state}
WHERE tenant = :tenant AND job = :job AND {has_ended_badly} AND state = 'dead' AND domain > :after
ORDER BY domain LIMIT :limit

-- name: pending
-- A pending visit's reason is the host or address that it has gone back to the queue for.
tenant = :tenant AND job = :job AND state <> 'ok' AND state = 'pending'

-- name: pending_visits
SELECT domain FROM visits {by_job} WHERE {pending} AND reason IS NULL AND domain > :after AND domain <= :until
ORDER BY {pending_order} LIMIT :limit

-- name: waiting_visits
SELECT domain, reason AS waits_for FROM visits
WHERE {pending} AND reason IS NOT NULL AND (reason, domain) > (:waits_for, :after)
ORDER BY reason, domain LIMIT :limit

-- name: count_newly_waiting
UPDATE jobs SET updated_at = :now, waiting = waiting + (
    SELECT count(*) FROM {each_row} {join_visit} WHERE v.state = 'pending' AND v.reason IS NULL
)
WHERE tenant = :tenant AND id = :job

-- name: note_waiting
UPDATE visits SET reason = :waits_for WHERE (tenant, domain, job) IN (
    SELECT v.tenant, v.domain, v.job FROM {each_row} {join_visit} WHERE v.state = 'pending'
)

-- name: count_waiting
SELECT reason AS name, count(*) AS domains
FROM (SELECT reason FROM visits WHERE {pending} AND reason IS NOT NULL LIMIT :limit) AS few
GROUP BY reason ORDER BY 2 DESC, 1 LIMIT 3

-- name: count_reasons
SELECT state AS outcome, reason, count(*) AS domains FROM visits
WHERE tenant = :tenant AND job = :job AND {has_ended_badly} AND state IN ('partial', 'failed')
GROUP BY state, reason ORDER BY 3 DESC, 2 NULLS FIRST, 1

-- name: select_results
SELECT
    v.domain, v.state AS outcome, v.reason, v.robots, v.robots_status, v.sitemap_count, v.url_count, v.final_host,
    v.labels AS label_text, v.job AS job_id, v.trace_id, v.collected_at, v.verdicts, v.signals, v.broken_sitemaps
FROM {source} WHERE v.collected_at IS NOT NULL AND {where}
ORDER BY {order} LIMIT :limit

-- name: each_sweep_before
-- For each visit that a row names, the domain's result before it. An index by time would cost each visit a written row,
-- so the database looks through the domain's visits.
(
    SELECT {json_object}('domain', v.domain, 'job', (
        SELECT earlier.job FROM visits earlier
        WHERE earlier.tenant = v.tenant AND earlier.domain = v.domain
            AND (earlier.collected_at, earlier.job) < (v.collected_at, v.job)
        ORDER BY earlier.collected_at DESC, earlier.job DESC LIMIT 1
    )) AS value
    FROM {each_row} {join_visit} LIMIT :limit
) AS named

-- name: is_earlier_sweep
v.job <> :job AND (v.collected_at, v.job) < (:collected_at, :job) AND coalesce(v.url_count, 0) >= :fewest_urls

-- name: select_briefs
SELECT
    v.domain, v.labels AS label_text, v.job AS job_id, v.collected_at, v.final_host, v.robots, v.reason, v.verdicts,
    v.signals
FROM {source} WHERE v.collected_at IS NOT NULL AND {where}
ORDER BY {order} LIMIT :limit

-- name: count_matches
SELECT count(*) AS results FROM {source} WHERE v.collected_at IS NOT NULL AND {where}

-- name: name_ahead
SELECT v.domain FROM {source} WHERE {where} ORDER BY v.domain LIMIT 1 OFFSET :skipped

-- name: select_visits
SELECT v.domain, v.job AS job_id, v.state, coalesce(v.url_count, 0) AS url_count, j.state AS job_state
FROM {each_row} {join_visits} {join_job} WHERE {where}

-- name: select_job_visits
SELECT v.domain, v.job AS job_id, v.state, coalesce(v.url_count, 0) AS url_count, j.state AS job_state
FROM {each_row} {join_visit} {join_job}

-- name: select_visit_seeds
SELECT job, labels, sitemaps FROM visits
WHERE tenant = :tenant AND domain = :domain AND collected_at IS NOT NULL ORDER BY collected_at, job

-- name: named_visits
(tenant, domain, job) IN (
    SELECT v.tenant, v.domain, v.job FROM {each_row} {join_named_visit} WHERE v.state <> 'forgotten'
)

-- name: mark_visits_pruned
UPDATE visits SET state = 'pruned', collected_at = NULL WHERE {named_visits}

-- name: remove_visits
DELETE FROM visits WHERE {named_visits}

-- name: remove_job_visits
DELETE FROM visits WHERE tenant = :tenant AND job = :job AND domain IN (
    SELECT domain FROM visits WHERE tenant = :tenant AND job = :job ORDER BY domain LIMIT :limit
)
RETURNING state

-- name: forget_visits
-- The row stays, empty, so that a late duplicate of its message is not taken for a new domain.
INSERT INTO visits (tenant, domain, job, first_part, labels, sitemaps, state)
SELECT :tenant, value->>'domain', value->>'job', '', '', '', 'forgotten' FROM {each_row} WHERE true
ON CONFLICT (tenant, domain, job) DO UPDATE SET labels = '', sitemaps = '', {take_result}

-- name: add_to_counters
INSERT INTO counters (tenant, name, amount)
SELECT :tenant, value->>'name', CAST(value->>'amount' AS BIGINT) FROM {each_row} WHERE true
ON CONFLICT (tenant, name) DO UPDATE SET amount = counters.amount + excluded.amount

-- name: read_counters
SELECT name, CAST(sum(amount) AS BIGINT) AS amount FROM (
    SELECT name, amount FROM counters WHERE tenant = :tenant
    UNION ALL
    SELECT key, CAST(value AS BIGINT) FROM jobs CROSS JOIN {each_job_counter}
    WHERE tenant = :tenant AND state = 'running'
) AS amounts GROUP BY name

-- name: hand_over_counters
INSERT INTO counters (tenant, name, amount)
SELECT tenant, key, CAST(value AS BIGINT) FROM jobs CROSS JOIN {each_job_counter}
WHERE tenant = NEW.tenant AND jobs.id = NEW.id ORDER BY key
ON CONFLICT (tenant, name) DO UPDATE SET amount = counters.amount + excluded.amount;
UPDATE jobs SET counters = NULL WHERE tenant = NEW.tenant AND id = NEW.id;
