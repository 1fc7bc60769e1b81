-- name: result_columns
job, state, reason, robots, robots_status, sitemap_count, url_count, final_host, trace_id, collected_at, verdicts,
signals

-- name: take_result
state = excluded.state, reason = excluded.reason, robots = excluded.robots, robots_status = excluded.robots_status,
sitemap_count = excluded.sitemap_count, url_count = excluded.url_count, final_host = excluded.final_host,
trace_id = excluded.trace_id, collected_at = excluded.collected_at, verdicts = excluded.verdicts,
signals = excluded.signals

-- name: update_domain
-- Enters the visit NEW. Visits can be entered in any order, and more than once, to the same effect.
INSERT INTO domains (tenant, domain, labels, sitemaps, {result_columns})
SELECT tenant, domain, labels, sitemaps, {result_columns}
FROM visits WHERE tenant = NEW.tenant AND domain = NEW.domain AND job = NEW.job
ON CONFLICT (tenant, domain) DO UPDATE SET job = excluded.job, {take_result}
WHERE domains.collected_at IS NULL OR (
    (excluded.collected_at, excluded.job) > (domains.collected_at, domains.job)
    AND (domains.job NOT LIKE 'poll.%' OR NOT {was_polled_later})
);

UPDATE domains SET labels = (
    SELECT coalesce({line_feed} || {string_agg}(value, {line_feed}) || {line_feed}, '') FROM (
        SELECT value FROM {each_new_label} WHERE value <> '' AND NOT {is_named_later}
        UNION
        SELECT value FROM {each_old_label}
        WHERE value <> '' AND ({instr}(NEW.labels, {label_start}) = 0 OR {is_named_later})
    ) AS merged
)
WHERE NEW.labels <> '' AND tenant = NEW.tenant AND domain = NEW.domain AND labels <> NEW.labels;

UPDATE domains SET sitemaps = NEW.sitemaps
WHERE NEW.sitemaps <> '' AND tenant = NEW.tenant AND domain = NEW.domain AND sitemaps <> NEW.sitemaps
    AND NOT EXISTS ({later_visits} AND later.sitemaps <> '');

-- name: was_polled_later
-- A poll that finds no change leaves the domain's row with its old date.
EXISTS (SELECT 1 FROM watches WHERE tenant = NEW.tenant AND domain = NEW.domain AND last_success_at > NEW.collected_at)

-- name: later_visits
SELECT 1 FROM visits later
WHERE later.tenant = NEW.tenant AND later.domain = NEW.domain
    AND (later.collected_at, later.job) > (NEW.collected_at, NEW.job)

-- name: label_start
{line_feed} || substr(value, 1, {instr}(value, '='))

-- name: is_named_later
EXISTS ({later_visits} AND {instr}(later.labels, {label_start}) > 0)

-- name: enter_visit
INSERT INTO domain_updates VALUES (NEW.tenant, NEW.domain, NEW.job, NEW.collected_at, NEW.labels, NEW.sitemaps)

-- name: enter_visits
INSERT INTO domain_updates SELECT v.tenant, v.domain, v.job, v.collected_at, v.labels, v.sitemaps

-- name: backfill_position
SELECT tenant, domain FROM domains_backfill

-- name: backfill_step_end
SELECT tenant, domain FROM (
    SELECT tenant, domain FROM visits WHERE (tenant, domain) > (:tenant, :domain) ORDER BY tenant, domain LIMIT :limit
) AS step ORDER BY tenant DESC, domain DESC LIMIT 1

-- name: backfill_domains
{enter_visits} FROM visits v
WHERE (v.tenant, v.domain) > (:tenant, :domain) AND (v.tenant, v.domain) <= (:end_tenant, :end_domain)
    AND v.collected_at IS NOT NULL

-- name: advance_backfill
UPDATE domains_backfill SET tenant = :end_tenant, domain = :end_domain WHERE tenant = :tenant AND domain = :domain

-- name: end_backfill
DELETE FROM domains_backfill

-- name: select_domain_seeds
SELECT labels, sitemaps FROM domains WHERE tenant = :tenant AND domain = :domain

-- name: replace_domain_seeds
UPDATE domains SET labels = :labels, sitemaps = :sitemaps
WHERE tenant = :tenant AND domain = :domain AND labels = :old_labels AND sitemaps = :old_sitemaps

-- name: unset_removed_results
UPDATE domains SET job = NULL, collected_at = NULL WHERE (tenant, domain) IN (
    SELECT v.tenant, v.domain FROM {each_row} {join_domain} WHERE v.job = value->>'job'
)

-- name: enter_remaining_visits
-- Of the domains that have just lost their latest one.
{enter_visits} FROM {each_row} {join_visits}
WHERE v.collected_at IS NOT NULL
    AND (SELECT d.collected_at FROM domains d WHERE d.tenant = :tenant AND d.domain = v.domain) IS NULL

-- name: remove_domains
DELETE FROM domains WHERE (tenant, domain) IN (SELECT v.tenant, v.domain FROM {each_row} {join_domain})
