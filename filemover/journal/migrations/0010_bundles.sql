-- Bundles, pairs, manifests, numbers, duplicates and the folders that filemover has made.
-- `core/transfer.py`, and the module that is named for each table, say what the columns mean.

-- A transfer gains origins and outcomes. SQLite can drop a CHECK only with the column that carries
-- it, so that column is made anew, and the statement that drops them by name is PostgreSQL's alone.
ALTER TABLE transfers DROP CONSTRAINT known_origin, DROP CONSTRAINT known_state,
    DROP CONSTRAINT known_outcome, DROP CONSTRAINT known_source_state,
    DROP CONSTRAINT known_removal_wait, DROP CONSTRAINT resend_has_original,
    DROP CONSTRAINT done_has_no_work, DROP CONSTRAINT claimed_is_due,
    DROP CONSTRAINT failure_has_step, DROP CONSTRAINT outcome_comes_first;
ALTER TABLE transfers ADD COLUMN waits_for TEXT NOT NULL DEFAULT '';
UPDATE transfers SET waits_for = wait_reason WHERE wait_reason <> '';
ALTER TABLE transfers DROP COLUMN wait_reason;
ALTER TABLE transfers RENAME COLUMN waits_for TO wait_reason;
ALTER TABLE transfers ADD COLUMN seq BIGINT
    CONSTRAINT known_origin CHECK (
        origin = 'file' OR origin IN ('resend', 'rescued', 'bundle', 'manifest'))
    CONSTRAINT known_state CHECK (state IN ('waiting', 'done') OR state IN ('failed', 'in_doubt'))
    CONSTRAINT known_outcome CHECK (outcome IS NULL OR outcome = 'delivered' OR outcome IN (
        'empty', 'duplicate', 'deleted', 'left', 'skipped', 'quarantined', 'superseded', 'vanished'))
    CONSTRAINT known_source_state CHECK (
        source_state = 'present' OR source_state IN ('removed', 'replaced'))
    CONSTRAINT known_removal_wait CHECK (
        removal_wait = '' OR removal_wait IN ('share', 'quiet', 'begun'))
    CONSTRAINT resend_has_original CHECK (
        (origin = 'resend') = (resend_of IS NOT NULL) OR origin IN ('bundle', 'manifest'))
    CONSTRAINT done_has_no_work CHECK (state <> 'done' OR (finished_at IS NOT NULL AND due IS NULL))
    CONSTRAINT claimed_is_due CHECK (claim IS NULL OR due IS NOT NULL)
    CONSTRAINT failure_has_step CHECK ((state IN ('failed', 'in_doubt')) = (error_step <> ''))
    CONSTRAINT outcome_comes_first CHECK (
        outcome IS NOT NULL OR (finished_at IS NULL AND removal_wait = '' AND reason = ''));
CREATE INDEX transfers_bundles ON transfers (rule, found_at) WHERE origin = 'bundle';

CREATE TABLE members (
    transfer BIGINT PRIMARY KEY,
    rule BIGINT NOT NULL,
    parent BIGINT NOT NULL,
    name BYTEA NOT NULL,
    joined_at DOUBLE PRECISION NOT NULL,
    stamp TEXT NOT NULL DEFAULT '',
    size BIGINT,
    md5 TEXT
);
CREATE INDEX members_by_parent ON members (parent, rule, name);

CREATE TABLE bundle_entries (
    bundle BIGINT NOT NULL,
    position BIGINT NOT NULL,
    name BYTEA NOT NULL,
    size BIGINT NOT NULL,
    md5 TEXT NOT NULL,
    sha256 TEXT,
    lines BIGINT,
    PRIMARY KEY (bundle, position)
);

CREATE TABLE manifest_inputs (
    transfer BIGINT NOT NULL,
    target TEXT NOT NULL,
    member BYTEA NOT NULL,
    rule BIGINT NOT NULL,
    manifest BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (transfer, target, member)
);
CREATE INDEX manifest_inputs_by_manifest ON manifest_inputs (manifest, rule, target);

CREATE TABLE sequences (
    rule BIGINT NOT NULL,
    counter TEXT NOT NULL,
    day TEXT NOT NULL,
    last BIGINT NOT NULL,
    PRIMARY KEY (rule, counter, day)
);

CREATE TABLE contents (
    rule BIGINT NOT NULL,
    transfer BIGINT NOT NULL,
    md5 TEXT NOT NULL,
    path BYTEA NOT NULL,
    delivered_at DOUBLE PRECISION,
    PRIMARY KEY (rule, transfer)
);
CREATE INDEX contents_by_md5 ON contents (rule, md5);

CREATE TABLE made_folders (
    rule BIGINT NOT NULL,
    connection TEXT NOT NULL,
    path BYTEA NOT NULL,
    PRIMARY KEY (rule, connection, path)
);
