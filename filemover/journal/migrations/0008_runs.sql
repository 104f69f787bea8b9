-- `runs.py` and `schedules.py` say what the columns mean.

CREATE TABLE schedules (
    rule BIGINT PRIMARY KEY,
    schedule TEXT NOT NULL,
    scan_due DOUBLE PRECISION NOT NULL
);
INSERT INTO schedules (rule, schedule, scan_due) SELECT rule, schedule, scan_due FROM runs;

ALTER TABLE runs DROP COLUMN schedule;
ALTER TABLE runs DROP COLUMN scan_due;
ALTER TABLE runs ADD COLUMN number BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN is_open INTEGER NOT NULL DEFAULT 0;
INSERT INTO runs (rule, number, is_open) SELECT id, run, run_is_open FROM rules WHERE run > 0
    ON CONFLICT (rule) DO UPDATE SET number = excluded.number, is_open = excluded.is_open;
ALTER TABLE rules DROP COLUMN run;
ALTER TABLE rules DROP COLUMN run_is_open;

ALTER TABLE turns RENAME TO locks;
ALTER TABLE audiences RENAME TO subscriptions;
ALTER TABLE subscriptions RENAME COLUMN horizon TO announced_until;
ALTER TABLE subscriptions RENAME COLUMN told_at TO notified_at;
ALTER TABLE subscriptions RENAME COLUMN turn TO last_message;
ALTER TABLE announcements RENAME COLUMN turn TO message;
ALTER TABLE alerts RENAME COLUMN turn TO message;
ALTER TABLE deadlines RENAME COLUMN judged_to TO checked_until;
