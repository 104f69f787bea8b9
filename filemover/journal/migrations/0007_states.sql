-- Gives each column one meaning, and refuses impossible states.
-- `core/transfer.py` and `core/delivery.py` say what the columns mean.
-- SQLite can add a CHECK only with a column, so each table's last new column carries them all.
-- It builds a table for each list of over two values, so the usual values are compared first.

DROP INDEX transfers_latest;
DROP INDEX transfers_shared;
DROP INDEX transfers_quiet;
ALTER TABLE transfers RENAME COLUMN resends TO resend_of;
ALTER TABLE transfers RENAME COLUMN spent_marker TO previous_marker;
ALTER TABLE transfers RENAME COLUMN step TO error_step;
ALTER TABLE transfers RENAME COLUMN cause TO error_cause;
ALTER TABLE transfers RENAME COLUMN remedy TO error_remedy;
ALTER TABLE transfers ADD COLUMN origin TEXT NOT NULL DEFAULT 'file';
ALTER TABLE transfers ADD COLUMN source_state TEXT NOT NULL DEFAULT 'present';
ALTER TABLE transfers ADD COLUMN removal_wait TEXT NOT NULL DEFAULT '';

UPDATE transfers SET origin = 'resend' WHERE resend_of IS NOT NULL;
UPDATE transfers SET origin = 'rescued' WHERE latest = 0 AND resend_of IS NULL AND connection = ''
    AND SUBSTR(source, LENGTH(source) - LENGTH('/rescued/' || id) + 1)
    = CAST('/rescued/' || id AS BYTEA);
UPDATE transfers SET source_state = CASE removed WHEN 1 THEN 'removed' ELSE 'replaced' END
    WHERE removed = 1 OR (latest = 0 AND origin = 'file');
UPDATE transfers SET removal_wait = error_step, error_step = 'remove'
    WHERE error_step IN ('share', 'quiet') AND outcome IS NOT NULL;
UPDATE alerts SET topic = REPLACE(topic, ' share', ' remove');
UPDATE transfers SET error_step = '', error_remedy = ''
    WHERE state IN ('waiting', 'done') AND error_step || error_remedy <> '';
UPDATE transfers SET error_step = 'deliver' WHERE state IN ('failed', 'in_doubt') AND error_step = '';
UPDATE transfers SET claim = NULL WHERE claim IS NOT NULL AND due IS NULL;
ALTER TABLE transfers DROP COLUMN latest;
ALTER TABLE transfers DROP COLUMN removed;

ALTER TABLE transfers ADD COLUMN wait_reason TEXT NOT NULL DEFAULT ''
    CONSTRAINT known_origin CHECK (origin = 'file' OR origin IN ('resend', 'rescued'))
    CONSTRAINT known_state CHECK (state IN ('waiting', 'done') OR state IN ('failed', 'in_doubt'))
    CONSTRAINT known_outcome CHECK (outcome IS NULL OR outcome = 'delivered'
        OR outcome IN ('empty', 'left', 'skipped', 'quarantined', 'superseded', 'vanished'))
    CONSTRAINT known_source_state CHECK (
        source_state = 'present' OR source_state IN ('removed', 'replaced'))
    CONSTRAINT known_removal_wait CHECK (
        removal_wait = '' OR removal_wait IN ('share', 'quiet', 'begun'))
    CONSTRAINT resend_has_original CHECK ((origin = 'resend') = (resend_of IS NOT NULL))
    CONSTRAINT done_has_no_work CHECK (state <> 'done' OR (finished_at IS NOT NULL AND due IS NULL))
    CONSTRAINT claimed_is_due CHECK (claim IS NULL OR due IS NOT NULL)
    CONSTRAINT failure_has_step CHECK ((state IN ('failed', 'in_doubt')) = (error_step <> ''))
    CONSTRAINT outcome_comes_first CHECK (
        outcome IS NOT NULL OR (finished_at IS NULL AND removal_wait = '' AND reason = ''));
UPDATE transfers SET wait_reason = CASE error_cause WHEN reason THEN '' ELSE error_cause END,
    error_cause = ''
    WHERE state IN ('waiting', 'done') AND error_cause <> '' AND COALESCE(outcome, '') <> 'skipped';

CREATE UNIQUE INDEX transfers_latest ON transfers (rule, key)
    WHERE source_state = 'present' AND origin = 'file';
CREATE INDEX transfers_awaiting_removal ON transfers (rule, removal_wait, quiet_at)
    WHERE removal_wait <> '' AND source_state = 'present';

ALTER TABLE commands RENAME COLUMN hook TO command;
ALTER TABLE deliveries RENAME COLUMN destination TO target;
ALTER TABLE deliveries ADD COLUMN replaces_stamp TEXT NOT NULL DEFAULT '';
UPDATE deliveries SET replaces_stamp = stamp, stamp = ''
    WHERE delivered_at IS NULL AND in_place = 0 AND stamp <> '';
UPDATE deliveries SET progress = '' WHERE delivered_at IS NOT NULL AND progress <> '';
ALTER TABLE deliveries ADD COLUMN head TEXT NOT NULL DEFAULT ''
    CONSTRAINT known_role CHECK (role IN ('output', 'archive')
        OR role IN ('checksum', 'marker', 'quarantine', 'download'))
    CONSTRAINT known_state CHECK (state IN ('staging', 'publishing') OR state = 'delivered'
        OR state IN ('published', 'partial', 'in_doubt', 'left', 'pruned'))
    CONSTRAINT delivered_has_time CHECK (
        (state IN ('delivered', 'pruned')) = (delivered_at IS NOT NULL))
    CONSTRAINT delivered_has_no_progress CHECK (delivered_at IS NULL OR progress = '')
    CONSTRAINT ours_is_delivered CHECK (ours = 0 OR state = 'delivered')
    CONSTRAINT partial_is_in_place CHECK (state <> 'partial' OR in_place = 1);
UPDATE deliveries SET head = stamp, stamp = '' WHERE delivered_at IS NULL AND stamp <> '';
