-- name: result_columns
job, state, reason, robots, robots_status, sitemap_count, url_count, final_host, trace_id, collected_at, verdicts,
signals, broken_sitemaps

-- name: take_result
state = excluded.state, reason = excluded.reason, robots = excluded.robots, robots_status = excluded.robots_status,
sitemap_count = excluded.sitemap_count, url_count = excluded.url_count, final_host = excluded.final_host,
trace_id = excluded.trace_id, collected_at = excluded.collected_at, verdicts = excluded.verdicts,
signals = excluded.signals, broken_sitemaps = excluded.broken_sitemaps

-- The next two statements enter visits in `domains`, in any order and more than once to the same effect.
-- The caller names the visits `v` by {source} and {where}. {of_job} says which of a domain's visits those are.

-- name: enter_results
-- It locks the domain's row, so the statements after it see the visit of any rival.
INSERT INTO domains (tenant, domain, labels, sitemaps, {result_columns})
SELECT v.tenant, v.domain, v.labels, v.sitemaps, {result_columns} {entered_visits} AND {is_last_entered}
ON CONFLICT (tenant, domain) DO UPDATE SET job = excluded.job, {take_result}
WHERE domains.collected_at IS NULL OR (
    (excluded.collected_at, excluded.job) > (domains.collected_at, domains.job)
    AND (domains.job NOT LIKE 'poll.%' OR NOT {is_capture_before_last_poll})
)

-- name: is_capture_before_last_poll
-- A poll that finds no change leaves the domain's row with its old date, and an import must not undo what it saw.
EXISTS (
    SELECT 1 FROM watches w JOIN jobs j ON j.tenant = w.tenant AND j.id = excluded.job
    WHERE w.tenant = excluded.tenant AND w.domain = excluded.domain AND j.imported = 1
        AND w.last_success_at > excluded.collected_at
)

-- name: enter_seeds
-- What the seed lists said of a domain. It is one statement, since each costs D1 two rows for every visit.
UPDATE domains SET labels = {merged_labels}, sitemaps = coalesce({latest_sitemaps}, sitemaps)
WHERE (tenant, domain) IN (
    SELECT v.tenant, v.domain {entered_visits} AND (
        (v.labels <> '' AND v.labels <> (SELECT d.labels {domain_row}))
        OR (v.sitemaps <> '' AND v.sitemaps <> (SELECT d.sitemaps {domain_row}) AND {has_last_sitemaps})
    )
)

-- name: merged_labels
-- Each label comes from the latest visit that names it. One that these visits do not decide stays as it is.
(
    SELECT coalesce({line_feed} || {string_agg}(value, {line_feed}) || {line_feed}, '') FROM (
        SELECT value FROM visits v CROSS JOIN {each_new_label} WHERE {of_domain} AND value <> '' AND {is_named_last}
        UNION
        SELECT value FROM {each_old_label} WHERE value <> '' AND (
            SELECT 1 FROM visits v WHERE {of_domain} AND {instr}(v.labels, {label_start}) > 0 AND {is_named_last} LIMIT 1
        ) IS NULL
    ) AS merged
)

-- name: latest_sitemaps
-- They come from the latest visit that has any. NULL if that is not among these.
(SELECT v.sitemaps FROM visits v WHERE {of_domain} AND v.sitemaps <> '' AND {has_last_sitemaps})

-- name: has_last_sitemaps
({later_visits} AND later.sitemaps <> '' LIMIT 1) IS NULL

-- name: entered_visits
FROM {source} WHERE v.collected_at IS NOT NULL AND {where}

-- name: each_domain_once
-- One upsert must not meet a row twice.
(SELECT {json_object}('domain', value->>'domain') AS value FROM {each_row} GROUP BY value->>'domain') AS named

-- name: of_job
true

-- name: is_last_entered
({later_visits} LIMIT 1) IS NULL

-- name: of_domain
v.tenant = domains.tenant AND v.domain = domains.domain AND v.collected_at IS NOT NULL AND {of_job}

-- name: domain_row
FROM domains d WHERE d.tenant = v.tenant AND d.domain = v.domain

-- name: later_visits
SELECT 1 FROM visits later
WHERE later.tenant = v.tenant AND later.domain = v.domain AND (later.collected_at, later.job) > (v.collected_at, v.job)

-- name: label_start
{line_feed} || substr(value, 1, {instr}(value, '='))

-- name: is_named_last
({later_visits} AND {instr}(later.labels, {label_start}) > 0 LIMIT 1) IS NULL

-- name: best_rank
-- Of the result `v`, as formats/ranks.py has it: of its ranks of up to 12 digits.
(
    SELECT min(CAST(substr(value, 6) AS BIGINT)) FROM {each_new_label}
    WHERE substr(value, 1, 5) = 'rank=' AND length(value) BETWEEN 6 AND 17 AND ltrim(substr(value, 6), '0123456789') = ''
)

-- name: select_domain_seeds
SELECT labels, sitemaps FROM domains WHERE tenant = :tenant AND domain = :domain

-- name: replace_domain_seeds
UPDATE domains SET labels = :labels, sitemaps = :sitemaps
WHERE tenant = :tenant AND domain = :domain AND labels = :old_labels AND sitemaps = :old_sitemaps

-- name: unset_removed_results
UPDATE domains SET job = NULL, collected_at = NULL WHERE (tenant, domain) IN (
    SELECT v.tenant, v.domain FROM {each_row} {join_domain} WHERE v.job = value->>'job'
)

-- name: remove_domains
DELETE FROM domains WHERE (tenant, domain) IN (SELECT v.tenant, v.domain FROM {each_row} {join_domain})

-- The visits of release 0.1 are older than `domains`. While they are entered, `domains_backfill` has the position.

-- name: upgrade_position
SELECT tenant, domain FROM domains_backfill

-- name: upgrade_step_end
SELECT tenant, domain FROM (
    SELECT tenant, domain FROM visits WHERE (tenant, domain) > (:tenant, :domain) ORDER BY tenant, domain LIMIT :limit
) AS step ORDER BY tenant DESC, domain DESC LIMIT 1

-- name: in_upgrade_step
(v.tenant, v.domain) > (:tenant, :domain) AND (v.tenant, v.domain) <= (:end_tenant, :end_domain)

-- name: advance_upgrade
UPDATE domains_backfill SET tenant = :end_tenant, domain = :end_domain WHERE tenant = :tenant AND domain = :domain

-- name: end_upgrade
DELETE FROM domains_backfill
