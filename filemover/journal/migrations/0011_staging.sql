-- The whole path of a staged copy, if its destination had `staging`.

ALTER TABLE deliveries ADD COLUMN staging BYTEA;
