-- For several hosts. `leases.py`, `hosts.py` and `runs.py` say what the columns mean.

-- The only host that may work on it, since it involves that host's disks. Empty for any.
ALTER TABLE rules ADD COLUMN host TEXT NOT NULL DEFAULT '';
ALTER TABLE transfers ADD COLUMN host TEXT NOT NULL DEFAULT '';
CREATE INDEX transfers_kept ON transfers (host) WHERE host <> '';

CREATE TABLE leases (
    owner BIGINT PRIMARY KEY,
    process BIGINT NOT NULL,
    place TEXT NOT NULL,
    renewed_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE turns (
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
    schedule TEXT NOT NULL,
    scan_due DOUBLE PRECISION NOT NULL,
    started DOUBLE PRECISION
);
