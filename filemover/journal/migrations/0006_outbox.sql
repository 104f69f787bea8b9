-- `outbox.py` says what the columns mean.

ALTER TABLE outbox ADD COLUMN lists TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN addressees TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN is_refused INTEGER NOT NULL DEFAULT 0;

UPDATE outbox SET addressees = recipient,
    lists = CASE WHEN is_alarm = 1 OR subject LIKE '%recovered' THEN 'failure' ELSE 'success' END;
