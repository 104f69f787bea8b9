-- What migrations 1 to 9 make of an empty SQLite file. A new journal starts here, since SQLite
-- parses the whole schema again for each of their ALTER statements. Never edit this file.

CREATE TABLE rules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    rules_file TEXT NOT NULL,
    source TEXT NOT NULL,
    selector TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    first_scan DOUBLE PRECISION,
    last_scan DOUBLE PRECISION,
    host TEXT NOT NULL DEFAULT ''
);

CREATE TABLE troubles (
    rule BIGINT NOT NULL,
    step TEXT NOT NULL,
    cause TEXT NOT NULL,
    remedy TEXT NOT NULL,
    failures INTEGER NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (rule, step)
);

CREATE TABLE mounts (
    rule BIGINT NOT NULL,
    folder BYTEA NOT NULL,
    mount_point BYTEA NOT NULL,
    PRIMARY KEY (rule, folder)
);

CREATE TABLE clears (
    rule BIGINT NOT NULL,
    folder TEXT NOT NULL,
    run BIGINT NOT NULL,
    cleared_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (rule, folder)
);

CREATE TABLE claims (
    token TEXT PRIMARY KEY,
    rule BIGINT NOT NULL,
    owner BIGINT NOT NULL
);

CREATE TABLE transfers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    rule BIGINT NOT NULL,
    connection TEXT NOT NULL,
    key BYTEA NOT NULL,
    source BYTEA NOT NULL,
    path BYTEA NOT NULL,
    size BIGINT,
    mtime DOUBLE PRECISION NOT NULL,
    mode INTEGER,
    stamp TEXT NOT NULL,
    seen TEXT NOT NULL,
    found_at DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION,
    md5 TEXT,
    state TEXT NOT NULL DEFAULT 'waiting',
    outcome TEXT,
    resend_of BIGINT,
    accepted INTEGER NOT NULL DEFAULT 0,
    claim TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    waits INTEGER NOT NULL DEFAULT 0,
    taken_at DOUBLE PRECISION,
    finished_at DOUBLE PRECISION,
    has_failed INTEGER NOT NULL DEFAULT 0,
    marker TEXT,
    previous_marker TEXT,
    error_step TEXT NOT NULL DEFAULT '',
    error_cause TEXT NOT NULL DEFAULT '',
    error_remedy TEXT NOT NULL DEFAULT '',
    host TEXT NOT NULL DEFAULT '',
    reason TEXT NOT NULL DEFAULT '',
    reason_step TEXT NOT NULL DEFAULT '',
    readiness TEXT NOT NULL DEFAULT '',
    quiet_at DOUBLE PRECISION,
    samples TEXT,
    served_once INTEGER NOT NULL DEFAULT 0,
    origin TEXT NOT NULL DEFAULT 'file',
    source_state TEXT NOT NULL DEFAULT 'present',
    removal_wait TEXT NOT NULL DEFAULT '',
    wait_reason TEXT NOT NULL DEFAULT ''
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
        outcome IS NOT NULL OR (finished_at IS NULL AND removal_wait = '' AND reason = ''))
);

CREATE INDEX transfers_due ON transfers (rule, due) WHERE due IS NOT NULL;
CREATE INDEX transfers_open_by_age ON transfers (rule, mtime) WHERE state <> 'done';
CREATE INDEX transfers_open_by_name ON transfers (rule, path) WHERE state <> 'done';
CREATE INDEX transfers_held ON transfers (rule) WHERE due IS NULL AND state <> 'done';
CREATE INDEX transfers_finished ON transfers (rule, finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE deliveries (
    transfer BIGINT NOT NULL,
    target TEXT NOT NULL,
    member BYTEA NOT NULL,
    role TEXT NOT NULL,
    rule BIGINT NOT NULL,
    connection TEXT NOT NULL,
    path BYTEA NOT NULL,
    state TEXT NOT NULL,
    token TEXT NOT NULL,
    handle TEXT NOT NULL,
    in_place INTEGER NOT NULL,
    replaces INTEGER NOT NULL,
    size BIGINT,
    md5 TEXT,
    verified TEXT NOT NULL,
    ours INTEGER NOT NULL,
    stamp TEXT NOT NULL,
    delivered_at DOUBLE PRECISION,
    progress TEXT NOT NULL DEFAULT '',
    digest TEXT NOT NULL DEFAULT '',
    replaces_stamp TEXT NOT NULL DEFAULT '',
    head TEXT NOT NULL DEFAULT ''
    CONSTRAINT known_role CHECK (role IN ('output', 'archive')
        OR role IN ('checksum', 'marker', 'quarantine', 'download'))
    CONSTRAINT known_state CHECK (state IN ('staging', 'publishing') OR state = 'delivered'
        OR state IN ('published', 'partial', 'in_doubt', 'left', 'pruned'))
    CONSTRAINT delivered_has_time CHECK (
        (state IN ('delivered', 'pruned')) = (delivered_at IS NOT NULL))
    CONSTRAINT delivered_has_no_progress CHECK (delivered_at IS NULL OR progress = '')
    CONSTRAINT ours_is_delivered CHECK (ours = 0 OR state = 'delivered')
    CONSTRAINT partial_is_in_place CHECK (state <> 'partial' OR in_place = 1),
    PRIMARY KEY (transfer, target, member, role)
);

CREATE INDEX deliveries_by_path ON deliveries (path) WHERE delivered_at IS NOT NULL;
CREATE INDEX deliveries_retained ON deliveries (rule, delivered_at) WHERE ours = 1;

CREATE TABLE commands (
    transfer BIGINT NOT NULL,
    command TEXT NOT NULL,
    member BYTEA NOT NULL,
    succeeded INTEGER NOT NULL,
    accepted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (transfer, command, member)
);

CREATE INDEX transfers_names ON transfers (id, path, rule);
CREATE INDEX deliveries_names ON deliveries (transfer, path);

CREATE TABLE prunings (
    rule BIGINT PRIMARY KEY,
    pruned_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE absences (
    transfer BIGINT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL
);

CREATE TABLE subscriptions (
    rule BIGINT NOT NULL,
    kind TEXT NOT NULL,
    announced_until DOUBLE PRECISION NOT NULL,
    notified_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    pause DOUBLE PRECISION NOT NULL DEFAULT 0,
    last_message BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (rule, kind)
);

CREATE TABLE announcements (
    rule BIGINT NOT NULL,
    kind TEXT NOT NULL,
    transfer BIGINT NOT NULL,
    finished_at DOUBLE PRECISION NOT NULL,
    message BIGINT NOT NULL,
    PRIMARY KEY (rule, kind, transfer, finished_at)
);

CREATE TABLE alerts (
    rule BIGINT NOT NULL,
    transfer BIGINT NOT NULL,
    topic TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL DEFAULT 0,
    message BIGINT NOT NULL,
    PRIMARY KEY (rule, transfer, topic)
);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    recipient TEXT NOT NULL,
    rule_name TEXT NOT NULL,
    is_alarm INTEGER NOT NULL,
    subject TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    owner BIGINT NOT NULL DEFAULT 0,
    lists TEXT NOT NULL DEFAULT '',
    addressees TEXT NOT NULL DEFAULT '',
    is_refused INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX outbox_by_recipient ON outbox (recipient, due, owner);

CREATE TABLE deadlines (
    rule BIGINT PRIMARY KEY,
    form TEXT NOT NULL,
    checked_until DOUBLE PRECISION NOT NULL
);

CREATE INDEX transfers_in_trouble ON transfers (rule) WHERE state IN ('failed', 'in_doubt');
CREATE INDEX transfers_lost ON transfers (rule, finished_at)
    WHERE outcome IN ('quarantined', 'vanished', 'superseded');
CREATE INDEX transfers_kept ON transfers (host) WHERE host <> '';

CREATE TABLE leases (
    owner BIGINT PRIMARY KEY,
    process BIGINT NOT NULL,
    place TEXT NOT NULL,
    renewed_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE locks (
    rule BIGINT NOT NULL,
    purpose TEXT NOT NULL,
    owner BIGINT NOT NULL,
    token TEXT NOT NULL,
    PRIMARY KEY (rule, purpose)
);

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    place TEXT NOT NULL,
    version TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    has_stopped INTEGER NOT NULL
);

CREATE TABLE runs (
    rule BIGINT PRIMARY KEY,
    started DOUBLE PRECISION,
    number BIGINT NOT NULL DEFAULT 0,
    is_open INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX transfers_resent ON transfers (resend_of) WHERE resend_of IS NOT NULL;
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

CREATE UNIQUE INDEX transfers_latest ON transfers (rule, key)
    WHERE source_state = 'present' AND origin = 'file';
CREATE INDEX transfers_awaiting_removal ON transfers (rule, removal_wait, quiet_at)
    WHERE removal_wait <> '' AND source_state = 'present';

CREATE TABLE schedules (
    rule BIGINT PRIMARY KEY,
    schedule TEXT NOT NULL,
    scan_due DOUBLE PRECISION NOT NULL
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    rule BIGINT NOT NULL,
    transfer BIGINT NOT NULL,
    kind TEXT NOT NULL,
    first_at DOUBLE PRECISION NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    times BIGINT NOT NULL,
    actor TEXT NOT NULL,
    step TEXT NOT NULL,
    detail TEXT NOT NULL,
    CONSTRAINT action_has_actor CHECK ((kind = 'failure') = (actor = ''))
);

CREATE INDEX events_by_transfer ON events (rule, transfer, id);
