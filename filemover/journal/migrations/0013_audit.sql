-- `events.py`, `totals.py`, `progress.py`, `connections.py`, `run_requests.py` and
-- `core/transfer.py` say what the columns mean.

ALTER TABLE events ADD COLUMN via TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN address TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN reason TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN subject TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN resent_as BIGINT;
UPDATE events SET via = 'shell', subject = detail, detail = '' WHERE actor <> '';
UPDATE events SET resent_as = (
    SELECT MAX(id) FROM transfers WHERE resend_of = events.transfer AND found_at <= events.first_at
) WHERE kind = 'resend';
CREATE INDEX events_of_actors ON events (id, rule, first_at, kind, actor) WHERE actor <> '';
CREATE INDEX events_of_deadlines ON events (last_at) WHERE step = 'expect';

ALTER TABLE transfers ADD COLUMN resend_to TEXT NOT NULL DEFAULT '';
ALTER TABLE transfers ADD COLUMN error_kind TEXT NOT NULL DEFAULT '';
UPDATE transfers SET error_kind = error_cause WHERE state IN ('failed', 'in_doubt');
-- Neither index has an entry for a file that is delivered at its first attempt.
DROP INDEX transfers_in_trouble;
CREATE INDEX transfers_in_trouble ON transfers (rule, state, error_kind, error_step, size)
    WHERE state IN ('failed', 'in_doubt');
CREATE INDEX transfers_undelivered ON transfers (outcome, rule) WHERE outcome <> 'delivered';

ALTER TABLE troubles ADD COLUMN error_kind TEXT NOT NULL DEFAULT '';

CREATE TABLE totals (
    seconds INTEGER NOT NULL,
    period BIGINT NOT NULL,
    rule BIGINT NOT NULL,
    files BIGINT NOT NULL,
    size BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (seconds, period, rule)
);
-- The time zone is not known here, so the days before the upgrade are those of UTC.
INSERT INTO totals (seconds, period, rule, files, size, failures)
    SELECT 86400, CAST(finished_at AS BIGINT) / 86400, rule, COUNT(*), COALESCE(SUM(size), 0), 0
    FROM transfers WHERE finished_at IS NOT NULL AND outcome = 'delivered' GROUP BY 2, 3;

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

CREATE TABLE run_requests (
    rule BIGINT PRIMARY KEY
);
