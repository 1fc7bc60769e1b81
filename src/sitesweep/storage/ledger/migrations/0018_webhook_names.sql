-- name is empty for a webhook that was given none. test_error is null if the last test got through.
ALTER TABLE webhooks ADD COLUMN name {text} NOT NULL DEFAULT '';
ALTER TABLE webhooks ADD COLUMN tested_at BIGINT;
ALTER TABLE webhooks ADD COLUMN test_error {text};
