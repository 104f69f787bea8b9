"""Makes a rules file whose journal has a year of transfers, written in SQL to save minutes.

Usage: python benchmarks/large_journal.py FOLDER [--transfers N] [--rules N] [--backlog N]

Transfer N is `Payroll_NNNNNNN.csv`. The backlog is the newest, under `rule0`. One in 100 of it has
failed because a server is down, and one in 10,000 is in doubt. By default every rule is
`manual`, so that a service on this journal tries to move nothing.
"""

import argparse
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from filemover.config.loader import load
from filemover.engine.placement import register_rules
from filemover.journal.journal import JOURNAL_FILE, Journal

YEAR = 365 * 86400
GROUPS = 10

# An MD5 that can be told from a transfer's id, and is as long as a real one.
_MD5 = "printf('%08x%08x%016x', n * 2654435761 % 4294967296, {}, n)"
_SCRIPT = f"""
CREATE TEMP TABLE made AS
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :transfers)
    SELECT n, n <= :finished AS done, CASE WHEN n <= :finished THEN n / 3 % :rules ELSE 0 END AS r,
        :now - {YEAR}.0 * MAX(:finished - n, 0) / :finished AS at FROM numbers;

INSERT INTO transfers (id, rule, connection, key, source, path, size, mtime, mode, stamp, seen,
        found_at, due, md5, state, outcome, attempts, taken_at, finished_at, source_state,
        error_step, error_cause, error_kind, error_remedy)
    SELECT n, r + 1, '', source, source, CAST(printf('Payroll_%07d.csv', n) AS BLOB),
        4096 * (1 + n % 97), at, 420, stamp, stamp, at,
        CASE WHEN NOT done AND state <> 'in_doubt' THEN at END,
        CASE WHEN done THEN {_MD5.format(1)} END, state,
        CASE WHEN NOT done THEN NULL WHEN n % 50000 = 7 THEN 'quarantined' ELSE 'delivered' END,
        done, CASE WHEN done THEN at END, CASE WHEN done THEN at + 1 END,
        CASE WHEN done THEN 'removed' ELSE 'present' END,
        CASE WHEN state IN ('failed', 'in_doubt') THEN 'deliver' ELSE '' END,
        CASE state WHEN 'failed' THEN 'cannot connect to 127.0.0.1:9: Connection refused'
            WHEN 'in_doubt' THEN 'the reply to the rename was lost' ELSE '' END,
        CASE state WHEN 'failed' THEN 'down bank' WHEN 'in_doubt' THEN 'bank:lost' ELSE '' END,
        CASE state WHEN 'failed' THEN 'check `host`, `port` and the firewall' ELSE '' END
    FROM (SELECT *, CAST(printf('/srv/outbox/%d/Payroll_%07d.csv', r, n) AS BLOB) AS source,
        printf('%d:4096:%.9f:%.9f', n, at, at) AS stamp,
        CASE WHEN done THEN 'done' WHEN n % 10000 = 1 THEN 'in_doubt'
            WHEN n % 100 = 0 THEN 'failed' ELSE 'waiting' END AS state FROM made);

INSERT INTO deliveries (transfer, target, member, role, rule, connection, path, state, token,
        handle, in_place, replaces, size, md5, verified, ours, stamp, delivered_at)
    SELECT n, 'bank:/inbound/' || r, X'', 'output', r + 1, 'bank',
        CAST(printf('/inbound/%d/payroll_%07d_20270104060001.csv.gz.gpg', r, n) AS BLOB),
        'delivered', printf('%016x', n), '', 0, 0, 4096, {_MD5.format(2)}, 'read-back', 1, '',
        at + 1 FROM made WHERE done;

INSERT INTO events (rule, transfer, kind, first_at, last_at, times, actor, step, detail, via,
        address, reason, subject)
    SELECT r + 1, n, 'retry', at, at, 1, 'user' || n / 20 % 7, '', 'was failed', 'console',
        '10.0.0.5', 'the bank asked', printf('Payroll_%07d.csv', n)
    FROM made WHERE done AND n % 20 = 0;

INSERT INTO totals (seconds, period, rule, files, size, failures)
    SELECT seconds, CAST(at / seconds AS INTEGER), r + 1, COUNT(*), SUM(4096 * (1 + n % 97)),
        SUM(n % 5000 = 7)
    FROM made, (SELECT 86400 AS seconds UNION SELECT 3600)
    WHERE done AND (seconds = 86400 OR at > :now - 8 * 86400) GROUP BY 1, 2, 3
"""


def make(
    folder: Path,
    transfers: int = 1_000_000,
    rules: int = 500,
    backlog: int = 100_000,
    settings: str = "",
    schedule: str = "manual",
) -> Path:
    """Write the rules file, with `settings` as one line of YAML, and any missing journal."""
    lines = [
        f"settings: {{{settings}}}",
        "connections:",
        "  bank: {type: sftp, host: 127.0.0.1, port: 9, user: acme, password: unused}",
        f"defaults: {{schedule: '{schedule}'}}",
        "rules:",
        *(
            f"  rule{n}: {{from: in/{n}, to: 'bank:/inbound/{n}', group: group{n % GROUPS}}}"
            for n in range(rules)
        ),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder.absolute() / "rules.yaml").write_text("\n".join(lines) + "\n")
    rulebook, now = load(path, needs_secrets=False), time.time()
    if rulebook.state_dir.exists():
        return path
    with closing(Journal(rulebook.state_dir)) as journal, journal.commit():
        register_rules(rulebook, journal, now)
    values = {"transfers": transfers, "finished": transfers - backlog, "rules": rules, "now": now}
    with closing(sqlite3.connect(rulebook.state_dir / JOURNAL_FILE)) as database:
        for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -400000"):
            database.execute(f"PRAGMA {pragma}")
        for statement in _SCRIPT.split(";"):
            database.execute(statement, values)
        database.commit()
    Journal(rulebook.state_dir).close()  # This sets the journal's mode again.
    return path


def md5_of(transfer: int, *, delivered: bool = False) -> str:
    return f"{transfer * 2654435761 % 2**32:08x}{1 + delivered:08x}{transfer:016x}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--transfers", type=int, default=1_000_000)
    parser.add_argument("--rules", type=int, default=500)
    parser.add_argument("--backlog", type=int, default=100_000)
    print(make(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
