-- `records.py`, `destinations.py` and `folders.py` say what the columns mean.

ALTER TABLE transfers ADD COLUMN reason TEXT NOT NULL DEFAULT '';
ALTER TABLE transfers ADD COLUMN reason_step TEXT NOT NULL DEFAULT '';
ALTER TABLE transfers ADD COLUMN readiness TEXT NOT NULL DEFAULT '';
ALTER TABLE transfers ADD COLUMN quiet_at DOUBLE PRECISION;
ALTER TABLE transfers ADD COLUMN samples TEXT;
ALTER TABLE transfers ADD COLUMN served_once INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN digest TEXT NOT NULL DEFAULT '';
ALTER TABLE commands ADD COLUMN accepted INTEGER NOT NULL DEFAULT 0;

UPDATE transfers SET reason = cause, reason_step = step
    WHERE outcome IN ('left', 'quarantined', 'superseded', 'vanished');
UPDATE transfers SET readiness = 'settled' WHERE outcome = 'superseded' AND step <> '';
-- These are rescued copies, whose checksum files can no longer be consulted.
UPDATE transfers SET readiness = 'verified'
    WHERE connection = '' AND latest = 0 AND resends IS NULL
    AND (outcome IS NULL OR outcome IN ('left', 'skipped'));
UPDATE transfers SET marker = NULL WHERE removed = 1 AND marker IS NOT NULL;

CREATE INDEX transfers_quiet ON transfers (rule, quiet_at) WHERE step = 'quiet' AND latest = 1;
CREATE INDEX transfers_resent ON transfers (resends) WHERE resends IS NOT NULL;
CREATE INDEX transfers_markers ON transfers (rule, key) WHERE marker IS NOT NULL;
CREATE INDEX deliveries_sidecars ON deliveries (rule, md5)
    WHERE role IN ('archive', 'quarantine') AND LENGTH(member) > 0;

CREATE TABLE destinations (
    rule BIGINT NOT NULL,
    id TEXT NOT NULL,
    location TEXT NOT NULL,
    place TEXT NOT NULL,
    selector TEXT NOT NULL,
    own_steps TEXT NOT NULL,
    all_steps TEXT NOT NULL,
    steps_since DOUBLE PRECISION NOT NULL,
    is_current INTEGER NOT NULL,
    PRIMARY KEY (rule, id)
);

CREATE TABLE folders (
    rule BIGINT NOT NULL,
    role TEXT NOT NULL,
    connection TEXT NOT NULL,
    path TEXT NOT NULL,
    address TEXT NOT NULL DEFAULT '',
    real_path TEXT NOT NULL DEFAULT '',
    selector TEXT NOT NULL DEFAULT '',
    commands TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (rule, role, connection, path)
);

-- An archive's id is its role and its location. The two trims cut that before its first field.
INSERT INTO folders (rule, role, connection, path)
    SELECT DISTINCT rule, role, connection, CASE WHEN fixed = whole THEN whole
        ELSE RTRIM(RTRIM(fixed, REPLACE(fixed, '/', '')), '/') END
    FROM (
        SELECT rule, role, connection, whole,
            SUBSTR(whole, 1, LENGTH(whole) - LENGTH(LTRIM(whole, REPLACE(whole, '{', '')))) AS fixed
        FROM (
            SELECT DISTINCT rule, role, connection, SUBSTR(
                destination,
                LENGTH(role) + 2 + CASE connection WHEN '' THEN 0 ELSE LENGTH(connection) + 1 END
            ) AS whole FROM deliveries WHERE role IN ('archive', 'quarantine')
        ) AS locations
    ) AS prefixes;
