-- What SQLite and D1 say in their own way. sql/postgres/ has the same names.

-- name: text
TEXT

-- name: without_rowid
WITHOUT ROWID

-- name: only_by_job

-- name: by_job
-- Left to itself, SQLite goes through the visits of all jobs, since its key spares it a look-up for each.
INDEXED BY visits_by_job

-- name: by_state
INDEXED BY visits_not_ok

-- name: by_domain
INDEXED BY events_by_domain

-- name: instr
instr

-- name: greatest
max

-- name: least
min

-- name: line_feed
char(10)

-- name: string_agg
group_concat

-- name: each_row
json_each(:rows)

-- name: join_visit
-- SQLite never reorders a CROSS JOIN.
CROSS JOIN visits v ON v.tenant = :tenant AND v.domain = value->>'domain' AND v.job = :job

-- name: join_named_visit
CROSS JOIN visits v ON v.tenant = :tenant AND v.domain = value->>'domain' AND v.job = value->>'job'

-- name: join_visits
CROSS JOIN visits v ON v.tenant = :tenant AND v.domain = value->>'domain'

-- name: join_domain
CROSS JOIN domains v ON v.tenant = :tenant AND v.domain = value->>'domain'

-- name: lock_job
-- A transaction has the whole database to itself.
SELECT 1

-- name: json_object
json_object

-- name: counters_added
-- It goes through the new counters alone, since D1 bills each item of a JSON value as a row.
json_patch(coalesce(jobs.counters, '{}'), (
    SELECT json_group_object(
        value->>'name', (value->>'amount') + coalesce(jobs.counters->>('$.' || json_quote(value->>'name')), 0)
    ) FROM json_each(:counters)
))

-- name: each_job_counter
json_each(jobs.counters)

-- name: narrow_visits_not_ok
-- Without the visits that are merely pending, which is every visit at first.
DROP INDEX visits_not_ok;
CREATE INDEX visits_not_ok ON visits (tenant, job, state, reason, domain)
WHERE state <> 'ok' AND (state <> 'pending' OR reason IS NOT NULL)

-- name: pending_step_end
-- No index has the pending visits alone, so the search for them goes through the job in steps.
SELECT domain FROM visits WHERE tenant = :tenant AND job = :job AND domain > :after
ORDER BY domain LIMIT 1 OFFSET :step

-- name: pending_order
domain

-- name: skip_locked

-- name: join_watch
CROSS JOIN watches w ON w.tenant = :tenant AND w.domain = value->>'domain'

-- name: join_source
CROSS JOIN sources s ON s.tenant = :tenant AND s.domain = value->>'domain' AND s.name = value->>'name'

-- name: join_sources
CROSS JOIN sources s ON s.tenant = :tenant AND s.domain = value->>'domain'

-- name: join_sources_of_watch
CROSS JOIN sources s ON s.tenant = :tenant AND s.domain = w.domain

-- name: sent
INDEXED BY watches_sent

-- name: given_up
INDEXED BY watches_given_up

-- name: with_sections
INDEXED BY sources_with_sections

-- name: join_wait
CROSS JOIN waits w ON w.name = value->>'name'

-- name: join_job
CROSS JOIN jobs j ON j.tenant = v.tenant AND j.id = v.job

-- name: join_claimed_file
CROSS JOIN files f ON f.tenant = other.tenant AND f.job = other.id AND f.file_key = value->>'key'

-- name: each_new_label
json_each('["' || replace(replace(replace(v.labels, '\', '\\'), '"', '\"'), char(10), '","') || '"]')

-- name: each_old_label
json_each('["' || replace(replace(replace(domains.labels, '\', '\\'), '"', '\"'), char(10), '","') || '"]')

-- name: create_job_ended
CREATE TRIGGER job_ended AFTER UPDATE ON jobs WHEN NEW.state <> 'running' AND NEW.counters IS NOT NULL
BEGIN {hand_over_counters} END

-- name: drop_domain_triggers
DROP TRIGGER IF EXISTS visit_inserted;
DROP TRIGGER IF EXISTS visit_updated
