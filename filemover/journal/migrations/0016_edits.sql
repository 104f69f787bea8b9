-- What edits of the rules leave behind. `records.py` explains the columns.

ALTER TABLE rules ADD COLUMN only_deletes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rules ADD COLUMN is_deleted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rules ADD COLUMN up_to_date_at DOUBLE PRECISION;

-- The hash of the command that was run, which the rule may no longer have.
ALTER TABLE commands ADD COLUMN program TEXT NOT NULL DEFAULT '';

-- The unfinished transfers of a rule that an edit has given another name and other destinations.
CREATE TABLE former_owners (transfer BIGINT PRIMARY KEY, rule_name TEXT NOT NULL);

-- What asking has shown about the source folders of two accounts on one server.
CREATE TABLE folder_pairs (
    ours TEXT NOT NULL,
    theirs TEXT NOT NULL,
    is_shared INTEGER NOT NULL,
    PRIMARY KEY (ours, theirs)
);

-- Where the source of a rescued file was, so that an edit of `from` still concerns it.
ALTER TABLE transfers ADD COLUMN rescued_from TEXT NOT NULL DEFAULT '';
