-- `core/transfer.py` says what a transfer's columns mean. A claim has the `--set` of its run.

ALTER TABLE transfers ADD COLUMN variables TEXT NOT NULL DEFAULT '';
ALTER TABLE transfers ADD COLUMN seen_with TEXT;
ALTER TABLE claims ADD COLUMN variables TEXT NOT NULL DEFAULT '';
