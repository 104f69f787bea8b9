-- What edits of the rules leave behind. `records.py` and `destinations.py` explain the columns.

ALTER TABLE rules ADD COLUMN only_deletes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rules ADD COLUMN is_deleted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rules ADD COLUMN up_to_date_at DOUBLE PRECISION;
ALTER TABLE destinations ADD COLUMN former_steps TEXT NOT NULL DEFAULT '[]';
