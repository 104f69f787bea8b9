-- `pauses.py` says what the columns mean.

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
