ALTER TABLE jobs ADD COLUMN name {text};

-- How long the job lay ended before a replay or a late message gave it more work.
ALTER TABLE jobs ADD COLUMN idle_ms BIGINT NOT NULL DEFAULT 0;

-- Whether an export's file has been pruned.
ALTER TABLE jobs ADD COLUMN file_removed BIGINT NOT NULL DEFAULT 0;

-- The later jobs of a list. One that `is_anew` sweeps all of it afresh, and is the first of a family of its own.
CREATE TABLE follow_ups (
    tenant {text} NOT NULL,
    job {text} NOT NULL,
    first_job {text} NOT NULL,
    is_anew BIGINT NOT NULL,
    PRIMARY KEY (tenant, job)
) {without_rowid};
CREATE INDEX follow_ups_by_first ON follow_ups (tenant, first_job, is_anew, job);

CREATE INDEX files_by_key ON files (tenant, file_key);

-- Until now only the key of its seed file, raw/again/JOB/WHICH, said which job another repeats.
INSERT INTO follow_ups (tenant, job, first_job, is_anew)
WITH RECURSIVE repeats AS (
    SELECT tenant, job, substr(file_key, 11, {instr}(substr(file_key, 11), '/') - 1) AS earlier,
        CASE WHEN file_key LIKE '%/all' THEN 1 ELSE 0 END AS is_anew
    FROM files WHERE file_key LIKE 'raw/again/%/%'
), chains AS (
    SELECT tenant, job, earlier, is_anew, 0 AS steps FROM repeats
    UNION ALL
    SELECT c.tenant, c.job, r.earlier, c.is_anew, c.steps + 1
    FROM chains c JOIN repeats r ON r.tenant = c.tenant AND r.job = c.earlier AND r.is_anew = 0
    WHERE c.steps < 1000
)
SELECT tenant, job, earlier, is_anew FROM chains c
WHERE EXISTS (SELECT 1 FROM jobs j WHERE j.tenant = c.tenant AND j.id = c.earlier)
    AND NOT EXISTS (SELECT 1 FROM repeats r WHERE r.tenant = c.tenant AND r.job = c.earlier AND r.is_anew = 0)
ON CONFLICT DO NOTHING
