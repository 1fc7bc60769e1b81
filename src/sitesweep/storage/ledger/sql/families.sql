-- A family is a list's first job, `:job`, with its follow-ups.

-- name: add_follow_up
-- A request of release 0.2 names only the job that it repeats, which may itself be a follow-up.
INSERT INTO follow_ups (tenant, job, first_job, is_anew)
SELECT tenant, id, coalesce((
    SELECT first_job FROM follow_ups WHERE tenant = :tenant AND job = :earlier AND is_anew = 0
), :earlier), :is_anew
FROM jobs WHERE tenant = :tenant AND id = :job
ON CONFLICT DO NOTHING

-- name: family_ids
SELECT id AS job FROM jobs WHERE tenant = :tenant AND id = :job
UNION ALL
SELECT job FROM follow_ups WHERE tenant = :tenant AND first_job = :job AND is_anew = 0

-- name: newest_anew_id
SELECT max(job) FROM follow_ups WHERE tenant = :tenant AND first_job = :job AND is_anew = 1

-- name: newest_id_with_file
SELECT id FROM jobs WHERE tenant = :tenant AND imported = 0 AND id IN (
    SELECT job FROM files WHERE tenant = :tenant AND file_key IN (SELECT value->>'key' FROM {each_row})
)
ORDER BY created_at DESC, id DESC LIMIT 1

-- name: family_visits
({family_ids}) AS member CROSS JOIN visits v {by_job}

-- name: of_member
v.tenant = :tenant AND v.job = member.job

-- name: rival_visits
-- The family's other visits of the domain of `v`.
SELECT 1 FROM visits rival
WHERE rival.tenant = v.tenant AND rival.domain = v.domain AND rival.job <> v.job AND rival.job IN ({family_ids})

-- name: is_latest_in_family
({rival_visits} AND (rival.collected_at, rival.job) > (v.collected_at, v.job) LIMIT 1) IS NULL

-- name: family_name_ahead
-- No job of the family has more than :skipped + 1 visits up to this name.
SELECT min((
    SELECT v.domain FROM visits v {by_job} WHERE {of_member} AND v.domain > :after
    ORDER BY v.domain LIMIT 1 OFFSET :skipped
)) AS domain
FROM ({family_ids}) AS member

-- name: count_family
-- Each domain counts once: by its latest result, or else as given up if any job gave it up, or else by its last job.
SELECT v.state, count(*) AS domains FROM {family_visits}
WHERE {of_member} AND ({rival_visits} AND CASE
    WHEN v.collected_at IS NOT NULL THEN (rival.collected_at, rival.job) > (v.collected_at, v.job)
    WHEN rival.collected_at IS NOT NULL THEN true
    ELSE (rival.state = 'dead', rival.job) > (v.state = 'dead', v.job)
END LIMIT 1) IS NULL
GROUP BY v.state
