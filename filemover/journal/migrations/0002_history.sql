-- `history GLOB` reads every name, newest first, and these hold little else. Both grow at the end.
CREATE INDEX transfers_names ON transfers (id, path, rule);
CREATE INDEX deliveries_names ON deliveries (transfer, path);

-- When each rule's old history was last gone through.
CREATE TABLE prunings (
    rule BIGINT PRIMARY KEY,
    pruned_at DOUBLE PRECISION NOT NULL
);

-- Old transfers whose source file has been missing at every pruning since then.
CREATE TABLE absences (
    transfer BIGINT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL
);
