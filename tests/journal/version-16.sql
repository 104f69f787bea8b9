-- A journal of schema 16, as filemover upgrades the one of 0.1.0. Never edit this.
BEGIN TRANSACTION;
CREATE TABLE absences (
    transfer BIGINT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL
);
CREATE TABLE alerts (
    rule BIGINT NOT NULL,
    transfer BIGINT NOT NULL,
    topic TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL DEFAULT 0,
    message BIGINT NOT NULL,
    PRIMARY KEY (rule, transfer, topic)
);
CREATE TABLE announcements (
    rule BIGINT NOT NULL,
    kind TEXT NOT NULL,
    transfer BIGINT NOT NULL,
    finished_at DOUBLE PRECISION NOT NULL,
    message BIGINT NOT NULL,
    PRIMARY KEY (rule, kind, transfer, finished_at)
);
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
CREATE TABLE claims (
    token TEXT PRIMARY KEY,
    rule BIGINT NOT NULL,
    owner BIGINT NOT NULL
, variables TEXT NOT NULL DEFAULT '');
CREATE TABLE clears (
    rule BIGINT NOT NULL,
    folder TEXT NOT NULL,
    run BIGINT NOT NULL,
    cleared_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (rule, folder)
);
CREATE TABLE commands (
    transfer BIGINT NOT NULL,
    command TEXT NOT NULL,
    member BYTEA NOT NULL,
    succeeded INTEGER NOT NULL, accepted INTEGER NOT NULL DEFAULT 0, program TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (transfer, command, member)
);
INSERT INTO "commands" VALUES(1,'after',X'',0,0,'');
INSERT INTO "commands" VALUES(3,'after',X'',1,0,'');
CREATE TABLE connections (
    name TEXT NOT NULL,
    host TEXT NOT NULL,
    sessions INTEGER NOT NULL,
    succeeded_at DOUBLE PRECISION,
    failed_at DOUBLE PRECISION,
    cause TEXT NOT NULL,
    remedy TEXT NOT NULL,
    PRIMARY KEY (name, host)
);
CREATE TABLE contents (
    rule BIGINT NOT NULL,
    transfer BIGINT NOT NULL,
    md5 TEXT NOT NULL,
    path BYTEA NOT NULL,
    delivered_at DOUBLE PRECISION,
    PRIMARY KEY (rule, transfer)
);
CREATE TABLE deadlines (
    rule BIGINT PRIMARY KEY,
    form TEXT NOT NULL,
    checked_until DOUBLE PRECISION NOT NULL
);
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
    progress TEXT NOT NULL DEFAULT '', digest TEXT NOT NULL DEFAULT '', replaces_stamp TEXT NOT NULL DEFAULT '', head TEXT NOT NULL DEFAULT ''
    CONSTRAINT known_role CHECK (role IN ('output', 'archive')
        OR role IN ('checksum', 'marker', 'quarantine', 'download'))
    CONSTRAINT known_state CHECK (state IN ('staging', 'publishing') OR state = 'delivered'
        OR state IN ('published', 'partial', 'in_doubt', 'left', 'pruned'))
    CONSTRAINT delivered_has_time CHECK (
        (state IN ('delivered', 'pruned')) = (delivered_at IS NOT NULL))
    CONSTRAINT delivered_has_no_progress CHECK (delivered_at IS NULL OR progress = '')
    CONSTRAINT ours_is_delivered CHECK (ours = 0 OR state = 'delivered')
    CONSTRAINT partial_is_in_place CHECK (state <> 'partial' OR in_place = 1), staging BYTEA,
    PRIMARY KEY (transfer, target, member, role)
);
INSERT INTO "deliveries" VALUES(1,'/srv/out',X'','output',1,'',X'2F7372762F6F75742F646F75627466756C','delivered','a1a61ff465a3-0','',0,0,3,'b8a9f715dbb64fd5c56e7783c6820a61','read-back',1,'9969626:3:1798699730354284401:1798699730357435691',1.79869973035962295532e+09,'','','','',NULL);
INSERT INTO "deliveries" VALUES(3,'/srv/out',X'','output',1,'',X'2F7372762F6F75742F646F6E65','delivered','7572a8011a42-0','',0,0,3,'f97c5d29941bfb1b2fdab0874906ab82','read-back',1,'9969625:3:1798699730385289001:1798699730385435691',1.79869973038883900642e+09,'','','','',NULL);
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
    detail TEXT NOT NULL, via TEXT NOT NULL DEFAULT '', address TEXT NOT NULL DEFAULT '', reason TEXT NOT NULL DEFAULT '', subject TEXT NOT NULL DEFAULT '', resent_as BIGINT,
    CONSTRAINT action_has_actor CHECK ((kind = 'failure') = (actor = ''))
);
CREATE TABLE folder_pairs (
    ours TEXT NOT NULL,
    theirs TEXT NOT NULL,
    is_shared INTEGER NOT NULL,
    PRIMARY KEY (ours, theirs)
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
CREATE TABLE former_owners (transfer BIGINT PRIMARY KEY, rule_name TEXT NOT NULL);
CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    place TEXT NOT NULL,
    version TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    has_stopped INTEGER NOT NULL
);
CREATE TABLE leases (
    owner BIGINT PRIMARY KEY,
    process BIGINT NOT NULL,
    place TEXT NOT NULL,
    renewed_at DOUBLE PRECISION NOT NULL
);
CREATE TABLE "locks" (
    rule BIGINT NOT NULL,
    purpose TEXT NOT NULL,
    owner BIGINT NOT NULL,
    token TEXT NOT NULL,
    PRIMARY KEY (rule, purpose)
);
CREATE TABLE made_folders (
    rule BIGINT NOT NULL,
    connection TEXT NOT NULL,
    path BYTEA NOT NULL,
    PRIMARY KEY (rule, connection, path)
);
CREATE TABLE manifest_inputs (
    transfer BIGINT NOT NULL,
    target TEXT NOT NULL,
    member BYTEA NOT NULL,
    rule BIGINT NOT NULL,
    manifest BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (transfer, target, member)
);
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
CREATE TABLE mounts (
    rule BIGINT NOT NULL,
    folder BYTEA NOT NULL,
    mount_point BYTEA NOT NULL,
    PRIMARY KEY (rule, folder)
);
INSERT INTO "mounts" VALUES(1,X'2F7372762F696E',X'2F');
INSERT INTO "mounts" VALUES(1,X'2F7372762F6F7574',X'2F');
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
    owner BIGINT NOT NULL DEFAULT 0
, lists TEXT NOT NULL DEFAULT '', addressees TEXT NOT NULL DEFAULT '', is_refused INTEGER NOT NULL DEFAULT 0);
CREATE TABLE pauses (
    rule BIGINT NOT NULL,
    connection TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    until DOUBLE PRECISION,
    actor TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (rule, connection),
    CONSTRAINT rule_or_connection CHECK ((rule = 0) = (connection <> ''))
);
CREATE TABLE progress (
    transfer BIGINT NOT NULL,
    activity TEXT NOT NULL,
    claim TEXT NOT NULL,
    host TEXT NOT NULL,
    done BIGINT NOT NULL,
    size BIGINT,
    rate BIGINT NOT NULL,
    noted_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (transfer, activity)
);
CREATE TABLE prunings (
    rule BIGINT PRIMARY KEY,
    pruned_at DOUBLE PRECISION NOT NULL
);
CREATE TABLE rules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    rules_file TEXT NOT NULL,
    source TEXT NOT NULL,
    selector TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    first_scan DOUBLE PRECISION,
    last_scan DOUBLE PRECISION,
    host TEXT NOT NULL DEFAULT '', only_deletes INTEGER NOT NULL DEFAULT 0, is_deleted INTEGER NOT NULL DEFAULT 0, up_to_date_at DOUBLE PRECISION);
INSERT INTO "rules" VALUES(1,'job','/srv/rules.yaml','/srv/in','None',1.79869973033595752716e+09,1.79869973034516072273e+09,1.79869973034365510941e+09,'',0,0,NULL);
CREATE TABLE run_requests (
    rule BIGINT PRIMARY KEY
);
CREATE TABLE runs (
    rule BIGINT PRIMARY KEY,
    started DOUBLE PRECISION
, number BIGINT NOT NULL DEFAULT 0, is_open INTEGER NOT NULL DEFAULT 0);
CREATE TABLE schedules (
    rule BIGINT PRIMARY KEY,
    schedule TEXT NOT NULL,
    scan_due DOUBLE PRECISION NOT NULL
);
CREATE TABLE schema_version (version INTEGER NOT NULL);
INSERT INTO "schema_version" VALUES(16);
CREATE TABLE sequences (
    rule BIGINT NOT NULL,
    counter TEXT NOT NULL,
    day TEXT NOT NULL,
    last BIGINT NOT NULL,
    PRIMARY KEY (rule, counter, day)
);
CREATE TABLE sessions (
    secret_hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('password', 'unused_link', 'link')),
    name TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE TABLE "subscriptions" (
    rule BIGINT NOT NULL,
    kind TEXT NOT NULL,
    announced_until DOUBLE PRECISION NOT NULL,
    notified_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    pause DOUBLE PRECISION NOT NULL DEFAULT 0,
    last_message BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (rule, kind)
);
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'operator')),
    rule_groups TEXT NOT NULL,
    secret_hash TEXT NOT NULL UNIQUE,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION
);
CREATE TABLE totals (
    seconds INTEGER NOT NULL,
    period BIGINT NOT NULL,
    rule BIGINT NOT NULL,
    files BIGINT NOT NULL,
    size BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (seconds, period, rule)
);
INSERT INTO "totals" VALUES(86400,20818,1,1,3,0);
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
    error_remedy TEXT NOT NULL DEFAULT ''
, host TEXT NOT NULL DEFAULT '', reason TEXT NOT NULL DEFAULT '', reason_step TEXT NOT NULL DEFAULT '', readiness TEXT NOT NULL DEFAULT '', quiet_at DOUBLE PRECISION, samples TEXT, served_once INTEGER NOT NULL DEFAULT 0, origin TEXT NOT NULL DEFAULT 'file', source_state TEXT NOT NULL DEFAULT 'present', removal_wait TEXT NOT NULL DEFAULT '', wait_reason TEXT NOT NULL DEFAULT '', seq BIGINT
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
        outcome IS NOT NULL OR (finished_at IS NULL AND removal_wait = '' AND reason = '')), resend_to TEXT NOT NULL DEFAULT '', error_kind TEXT NOT NULL DEFAULT '', variables TEXT NOT NULL DEFAULT '', seen_with TEXT, rescued_from TEXT NOT NULL DEFAULT '');
INSERT INTO "transfers" VALUES(1,1,'',X'2F7372762F696E2F646F75627466756C',X'2F7372762F696E2F646F75627466756C',X'646F75627466756C',3,1.79869972952391719818e+09,420,'9969636:3:1798699729523917301:1798699729523917301','9969636:3:1798699729523917301:1798699729523917301',1.79869973034365510941e+09,NULL,'b8a9f715dbb64fd5c56e7783c6820a61','in_doubt',NULL,NULL,0,NULL,1,1,0,1.79869973034767627716e+09,NULL,1,NULL,NULL,'after','sh was ended by signal 9','','','','','',NULL,NULL,0,'file','present','','',NULL,'','sh was ended by signal 9','',NULL,'');
INSERT INTO "transfers" VALUES(2,1,'',X'2F7372762F696E2F6661696C6564',X'2F7372762F696E2F6661696C6564',X'6661696C6564',5,1.79869972952391719818e+09,420,'9969635:5:1798699729523917301:1798699729523917301','9969635:5:1798699729523917301:1798699729523917301',1.79869973034365510941e+09,1.79869973087986636162e+09,NULL,'failed',NULL,NULL,0,NULL,1,1,0,1.79869973037694883347e+09,NULL,1,NULL,NULL,'deliver','/srv/out/failed exists, with other content','have it taken away, or set if_exists to replace or rename','','','','',NULL,NULL,0,'file','present','','',NULL,'','/srv/out/failed exists, with other content','',NULL,'');
INSERT INTO "transfers" VALUES(3,1,'',X'2F7372762F696E2F646F6E65',X'2F7372762F696E2F646F6E65',X'646F6E65',3,1.79869972952391719818e+09,420,'9969637:3:1798699729523917301:1798699729523917301','9969637:3:1798699729523917301:1798699729523917301',1.79869973034365510941e+09,NULL,'f97c5d29941bfb1b2fdab0874906ab82','done','delivered',NULL,0,NULL,1,0,0,1.79869973038088297844e+09,1.79869973040308499336e+09,0,NULL,NULL,'','','','','','','',NULL,NULL,0,'file','present','','',NULL,'','','',NULL,'');
CREATE TABLE troubles (
    rule BIGINT NOT NULL,
    step TEXT NOT NULL,
    cause TEXT NOT NULL,
    remedy TEXT NOT NULL,
    failures INTEGER NOT NULL,
    since DOUBLE PRECISION NOT NULL, error_kind TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (rule, step)
);
CREATE TABLE users (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'operator')),
    rule_groups TEXT NOT NULL,
    secret_hash TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION
);
CREATE INDEX transfers_due ON transfers (rule, due) WHERE due IS NOT NULL;
CREATE INDEX transfers_open_by_age ON transfers (rule, mtime) WHERE state <> 'done';
CREATE INDEX transfers_open_by_name ON transfers (rule, path) WHERE state <> 'done';
CREATE INDEX transfers_held ON transfers (rule) WHERE due IS NULL AND state <> 'done';
CREATE INDEX transfers_finished ON transfers (rule, finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX deliveries_by_path ON deliveries (path) WHERE delivered_at IS NOT NULL;
CREATE INDEX deliveries_retained ON deliveries (rule, delivered_at) WHERE ours = 1;
CREATE INDEX transfers_names ON transfers (id, path, rule);
CREATE INDEX deliveries_names ON deliveries (transfer, path);
CREATE INDEX outbox_by_recipient ON outbox (recipient, due, owner);
CREATE INDEX transfers_lost ON transfers (rule, finished_at)
    WHERE outcome IN ('quarantined', 'vanished', 'superseded');
CREATE INDEX transfers_kept ON transfers (host) WHERE host <> '';
CREATE INDEX transfers_resent ON transfers (resend_of) WHERE resend_of IS NOT NULL;
CREATE INDEX transfers_markers ON transfers (rule, key) WHERE marker IS NOT NULL;
CREATE INDEX deliveries_sidecars ON deliveries (rule, md5)
    WHERE role IN ('archive', 'quarantine') AND LENGTH(member) > 0;
CREATE UNIQUE INDEX transfers_latest ON transfers (rule, key)
    WHERE source_state = 'present' AND origin = 'file';
CREATE INDEX transfers_awaiting_removal ON transfers (rule, removal_wait, quiet_at)
    WHERE removal_wait <> '' AND source_state = 'present';
CREATE INDEX events_by_transfer ON events (rule, transfer, id);
CREATE INDEX transfers_bundles ON transfers (rule, found_at) WHERE origin = 'bundle';
CREATE INDEX members_by_parent ON members (parent, rule, name);
CREATE INDEX manifest_inputs_by_manifest ON manifest_inputs (manifest, rule, target);
CREATE INDEX contents_by_md5 ON contents (rule, md5);
CREATE INDEX events_of_actors ON events (id, rule, first_at, kind, actor) WHERE actor <> '';
CREATE INDEX events_of_deadlines ON events (last_at) WHERE step = 'expect';
CREATE INDEX transfers_in_trouble ON transfers (rule, state, error_kind, error_step, size)
    WHERE state IN ('failed', 'in_doubt');
CREATE INDEX transfers_undelivered ON transfers (outcome, rule) WHERE outcome <> 'delivered';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('rules',1);
INSERT INTO "sqlite_sequence" VALUES('transfers',3);
COMMIT;
