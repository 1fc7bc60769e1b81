-- What PostgreSQL says in its own way. sql/sqlite/ has the same names.

-- name: text
-- Ordered by bytes, whatever the database's locale.
TEXT COLLATE "C"

-- name: without_rowid

-- name: only_by_job
-- Always true. It keeps the index from look-ups by domain, for which a new tenant makes it seem just as good.
WHERE job IS NOT NULL

-- name: by_job

-- name: by_state

-- name: by_domain

-- name: instr
strpos

-- name: greatest
greatest

-- name: least
least

-- name: line_feed
chr(10)

-- name: string_agg
string_agg

-- name: each_row
jsonb_array_elements(CAST(:rows AS JSONB))

-- name: join_visit
-- OFFSET 0 keeps the planner from turning the join round: it makes one look-up for each row on the left.
CROSS JOIN LATERAL (
    SELECT * FROM visits WHERE tenant = :tenant AND domain = value->>'domain' AND job = :job OFFSET 0
) v

-- name: join_named_visit
CROSS JOIN LATERAL (
    SELECT * FROM visits WHERE tenant = :tenant AND domain = value->>'domain' AND job = value->>'job' OFFSET 0
) v

-- name: join_visits
CROSS JOIN LATERAL (SELECT * FROM visits WHERE tenant = :tenant AND domain = value->>'domain' OFFSET 0) v

-- name: join_domain
CROSS JOIN LATERAL (SELECT * FROM domains WHERE tenant = :tenant AND domain = value->>'domain' OFFSET 0) v

-- name: lock_job
SELECT 1 FROM jobs WHERE tenant = :tenant AND id = :job FOR NO KEY UPDATE

-- name: json_object
jsonb_build_object

-- name: counters_added
CAST(CAST(coalesce(jobs.counters, '{}') AS JSONB) || (
    SELECT coalesce(jsonb_object_agg(
        name, amount + coalesce(CAST(CAST(jobs.counters AS JSONB)->>name AS BIGINT), 0)
    ), '{}') FROM jsonb_to_recordset(CAST(:counters AS JSONB)) AS added (name TEXT, amount BIGINT)
) AS TEXT)

-- name: each_job_counter
jsonb_each_text(CAST(jobs.counters AS JSONB))

-- name: narrow_visits_not_ok
SELECT 1

-- name: pending_step_end
SELECT '' AS domain WHERE false

-- name: pending_order
reason, domain

-- name: skip_locked
FOR UPDATE SKIP LOCKED

-- name: join_watch
CROSS JOIN LATERAL (SELECT * FROM watches WHERE tenant = :tenant AND domain = value->>'domain' OFFSET 0) w

-- name: join_source
CROSS JOIN LATERAL (
    SELECT * FROM sources WHERE tenant = :tenant AND domain = value->>'domain' AND name = value->>'name' OFFSET 0
) s

-- name: join_sources
CROSS JOIN LATERAL (SELECT * FROM sources WHERE tenant = :tenant AND domain = value->>'domain' OFFSET 0) s

-- name: join_sources_of_watch
CROSS JOIN LATERAL (SELECT * FROM sources WHERE tenant = :tenant AND domain = w.domain OFFSET 0) s

-- name: sent

-- name: given_up

-- name: with_sections

-- name: join_wait
CROSS JOIN LATERAL (SELECT * FROM waits WHERE name = value->>'name' OFFSET 0) w

-- name: join_job
CROSS JOIN LATERAL (SELECT * FROM jobs WHERE tenant = v.tenant AND id = v.job OFFSET 0) j

-- name: join_claimed_file
CROSS JOIN LATERAL (
    SELECT 1 FROM files WHERE tenant = other.tenant AND job = other.id AND file_key = value->>'key' OFFSET 0
) f

-- name: each_new_label
unnest(string_to_array(v.labels, chr(10))) AS value

-- name: each_old_label
unnest(string_to_array(domains.labels, chr(10))) AS value

-- name: create_job_ended
CREATE FUNCTION job_ended() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {hand_over_counters} RETURN NEW; END $$;
CREATE TRIGGER job_ended AFTER UPDATE ON jobs
FOR EACH ROW WHEN (NEW.state <> 'running' AND NEW.counters IS NOT NULL) EXECUTE FUNCTION job_ended()

-- name: drop_domain_triggers
DROP FUNCTION IF EXISTS update_domain() CASCADE
