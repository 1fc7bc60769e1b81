-- name: batches_between
SELECT position, size, found_at, domain, labels, body, body_key, mark, sources, new_urls FROM events {index}
WHERE tenant = :tenant AND position > :after AND position <= :until AND {where} ORDER BY position {order} LIMIT :limit

-- name: nth_batch_of_domains
SELECT position FROM events {by_domain}
WHERE tenant = :tenant AND domain IN ({domains}) AND position > :after AND position <= :until
ORDER BY position {order} LIMIT 1 OFFSET :skipped
