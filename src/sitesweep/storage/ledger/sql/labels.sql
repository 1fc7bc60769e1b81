-- {labelled} is one of the last three. Each is in the order of `domain`, so that it can be read a stretch at a time.

-- name: labelled_ahead
SELECT domain FROM {labelled} AND domain > :after ORDER BY domain LIMIT 1 OFFSET :skipped

-- name: distinct_labels
SELECT DISTINCT labels FROM {labelled} AND domain > :after AND {end} AND labels <> ''

-- name: labelled_domains
domains WHERE tenant = :tenant

-- name: labelled_visits
visits {by_job} WHERE tenant = :tenant AND job = :job

-- name: labelled_sources
sources WHERE tenant = :tenant AND is_watched = 1
