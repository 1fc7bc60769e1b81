-- How many of a result's sitemaps are broken. NULL if only its record can tell, as for those that are there already.
ALTER TABLE visits ADD COLUMN broken_sitemaps BIGINT;
ALTER TABLE domains ADD COLUMN broken_sitemaps BIGINT;
