-- name: create_job
INSERT INTO jobs (
    tenant, id, kind, state, trace_id, requested_by, options, skipped, idempotency_key, request_hash,
    created_at, updated_at, sorts_files, imported, name
)
VALUES (
    :tenant, :job, :kind, 'running', :trace_id, :requested_by, :options, :skipped, :idempotency_key, :request_hash,
    :created_at, :now, :sorts_files, :imported, :name
)
ON CONFLICT DO NOTHING
RETURNING id

-- name: touch_job
-- First in every transaction that counts, or else `lock_job`: the row's lock keeps PostgreSQL from counting twice.
UPDATE jobs SET updated_at = :now WHERE tenant = :tenant AND id = :job

-- name: settle_job
-- Last in every such transaction.
UPDATE jobs SET
    state = CASE state WHEN 'running' THEN 'done' ELSE 'running' END,
    finished_at = CASE state WHEN 'running' THEN updated_at END,
    idle_ms = idle_ms + CASE state WHEN 'done' THEN {greatest}(coalesce(updated_at - finished_at, 0), 0) ELSE 0 END
WHERE tenant = :tenant AND id = :job AND kind = 'sweep' AND state = CASE
    WHEN total = ok + partial + failed + dead
        AND NOT EXISTS (SELECT 1 FROM files WHERE tenant = :tenant AND job = :job AND state = 'pending')
    THEN 'running' ELSE 'done'
END

-- name: note_pace
-- Its moments leave out the time in which the job lay ended.
INSERT INTO pace (tenant, job, noted_at, done)
SELECT j.tenant, j.id, j.updated_at - j.idle_ms, j.ok + j.partial + j.failed FROM jobs j
WHERE j.tenant = :tenant AND j.id = :job AND j.updated_at = :now AND (
    SELECT 1 FROM pace
    WHERE tenant = :tenant AND job = :job
        AND noted_at > j.updated_at - j.idle_ms - 500 - (j.updated_at - j.idle_ms - j.created_at) / 50
    LIMIT 1
) IS NULL
ON CONFLICT DO NOTHING

-- name: select_pace
SELECT noted_at, done FROM pace WHERE tenant = :tenant AND job = :job ORDER BY noted_at

-- name: date_job_end
UPDATE jobs SET finished_at = {greatest}(:at, created_at), updated_at = {greatest}(:at, created_at), idle_ms = :idle_ms
WHERE tenant = :tenant AND id = :job AND state = 'done'

-- name: restore_job_counts
UPDATE jobs SET
    total = :total, ok = :ok, partial = :partial, failed = :failed, dead = :dead, urls = :urls,
    finished_at = :finished_at, updated_at = :finished_at, idle_ms = :idle_ms
WHERE tenant = :tenant AND id = :job AND state <> 'running' AND total <= :total
    AND ok + partial + failed <= :results

-- name: set_job_skipped
UPDATE jobs SET skipped = :skipped WHERE tenant = :tenant AND id = :job

-- name: set_export_counts
UPDATE jobs SET skipped = :skipped, exported_rows = :exported WHERE tenant = :tenant AND id = :job

-- name: set_job_name
UPDATE jobs SET name = :name WHERE tenant = :tenant AND id = :job

-- name: note_file_removed
UPDATE jobs SET file_removed = 1 WHERE tenant = :tenant AND id = :job

-- name: cancel_job
UPDATE jobs SET state = 'cancelled', finished_at = :now WHERE tenant = :tenant AND id = :job AND state <> 'cancelled'

-- name: end_export
UPDATE jobs SET state = 'done', finished_at = :now, error = :error
WHERE tenant = :tenant AND id = :job AND kind = 'export' AND state = 'running'

-- name: reopen_export
UPDATE jobs SET state = 'running', finished_at = NULL, updated_at = :now, error = NULL, file_removed = 0,
    idle_ms = idle_ms + {greatest}(coalesce(:now - finished_at, 0), 0)
WHERE tenant = :tenant AND id = :job AND kind = 'export' AND error IS NOT NULL

-- name: select_jobs
SELECT
    j.id, j.kind, j.state, j.trace_id, j.requested_by, j.options, j.skipped, j.request_hash,
    j.created_at, j.updated_at, j.finished_at, j.total, j.ok, j.partial, j.failed, j.dead, j.urls, j.error, j.imported,
    j.exported_rows, j.name, j.idle_ms, j.file_removed,
    (SELECT first_job FROM follow_ups WHERE tenant = j.tenant AND job = j.id AND is_anew = 0) AS follows,
    (SELECT first_job FROM follow_ups WHERE tenant = j.tenant AND job = j.id AND is_anew = 1) AS repeats,
    (SELECT count(*) FROM follow_ups WHERE tenant = j.tenant AND first_job = j.id AND is_anew = 0) AS follow_ups,
    coalesce(min(CASE WHEN f.file_key LIKE 'raw/again/%' THEN f.file_key END), min(f.file_key)) AS first_file,
    count(f.job) AS files,
    count(CASE f.state WHEN 'pending' THEN 1 END) AS pending_files,
    count(CASE f.state WHEN 'refused' THEN 1 END) AS refused_files,
    count(CASE f.state WHEN 'dead' THEN 1 END) AS dead_files,
    CAST(coalesce(sum(f.accepted), 0) AS BIGINT) AS accepted,
    CAST(coalesce(sum(f.rejected), 0) AS BIGINT) AS rejected,
    CAST(coalesce(sum(CASE f.state WHEN 'pending' THEN f.unregistered END), 0) AS BIGINT) AS unregistered
FROM jobs j LEFT JOIN files f ON f.tenant = j.tenant AND f.job = j.id
WHERE j.tenant = :tenant AND j.id IN ({ids})
GROUP BY j.tenant, j.id
ORDER BY j.created_at DESC, j.id DESC

-- name: job_context
SELECT state, trace_id, requested_by, options, sorts_files, total - ok - partial - failed - dead - waiting AS queued
FROM jobs WHERE tenant = :tenant AND id = :job

-- name: running_jobs
SELECT tenant, id AS job_id, kind, updated_at FROM jobs WHERE state = 'running' AND imported = 0

-- name: count_running_sweeps
SELECT count(*) AS jobs FROM jobs WHERE tenant = :tenant AND state = 'running' AND kind = 'sweep'

-- name: claimed_files
SELECT f.file_key, f.job
FROM jobs j JOIN files f ON f.tenant = j.tenant AND f.job = j.id
WHERE j.tenant = :tenant AND j.state = 'running' AND j.imported = 0

-- name: claim_files
INSERT INTO files (tenant, job, file_key)
SELECT j.tenant, j.id, value->>'key' FROM {each_row} CROSS JOIN jobs j
WHERE j.tenant = :tenant AND j.id = :job AND (
    SELECT 1 FROM jobs other {join_claimed_file}
    WHERE other.tenant = :tenant AND other.state = 'running' LIMIT 1
) IS NULL
RETURNING file_key

-- name: add_file
INSERT INTO files (tenant, job, file_key) VALUES (:tenant, :job, :file_key) ON CONFLICT DO NOTHING

-- name: restore_files
INSERT INTO files (tenant, job, file_key, state, accepted, rejected, error)
SELECT
    :tenant, :job, value->>'key', value->>'state', CAST(value->>'accepted' AS BIGINT),
    CAST(value->>'rejected' AS BIGINT), value->>'error'
FROM {each_row} WHERE true
ON CONFLICT DO NOTHING

-- name: select_files
SELECT file_key AS key, state, next_part, accepted, rejected, repeated, error
FROM files WHERE tenant = :tenant AND job = :job AND {where} ORDER BY file_key LIMIT :limit

-- name: count_file_rows
UPDATE files SET accepted = :accepted, rejected = :rejected, unregistered = :listed
WHERE tenant = :tenant AND job = :job AND file_key = :file_key AND next_part = 0

-- name: stamp_part
UPDATE files SET next_part = next_part + 1, unregistered = unregistered - :listed, repeated = repeated + :repeated
WHERE tenant = :tenant AND job = :job AND file_key = :file_key AND next_part = :part
RETURNING next_part

-- name: move_file
UPDATE files SET state = :state, error = :error
WHERE tenant = :tenant AND job = :job AND file_key = :file_key AND state = :was
