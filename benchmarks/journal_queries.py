"""Times `status` and `history`, start-up included, on a journal of a million transfers.

Usage: python benchmarks/journal_queries.py [--transfers N] [--backlog N] [--folder KEPT_FOLDER]
"""

import argparse
import hashlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from filemover.config.loader import load
from filemover.core.delivery import Delivery
from filemover.core.records import Sighting
from filemover.engine.placement import register_rules
from filemover.journal.journal import Journal
from filemover.model import Entry

RULES = 10
YEAR = 365 * 86400
BATCH = 1000
REPEATS = 5
COMMANDS = [
    ["--version"],
    ["status"],
    ["status", "--json"],
    ["history"],
    ["history", "*.csv"],
    ["history", "payroll_0000007.csv"],
    ["history", "*0000007_*.GPG"],
    ["history", "*no such file*"],
    ["history", "*зарплата*"],
    ["history", "*.csv", "--state", "quarantined"],
    ["history", "--rule", "rule3", "--since", "30d"],
    ["history", "--state", "quarantined"],
]


def write_rules(folder: Path) -> Path:
    lines = [
        "connections:",
        "  bank: {type: sftp, host: 127.0.0.1, user: acme, password: '${env:UNSET}'}",
        "  lake: {type: s3, bucket: lake, endpoint_url: 'http://127.0.0.1:9'}",
        "rules:",
        *(f"  rule{n}: {{from: in/{n}, to: 'bank:/inbound/{n}'}}" for n in range(RULES)),
    ]
    path = folder / "rules.yaml"
    path.write_text("\n".join(lines))
    return path


def fill(rules_file: Path, transfers: int, backlog: int) -> None:
    """Add a year of deliveries, then a backlog under one rule, of which one in 100 has failed."""
    rulebook, now = load(rules_file, needs_secrets=False), time.time()
    with closing(Journal(rulebook.state_dir)) as journal:
        with journal.commit():
            ids = list(register_rules(rulebook, journal, now).values())
        for start in range(0, transfers, BATCH):
            finished = start < transfers - backlog
            rule = ids[start // BATCH % RULES if finished else 0]
            moment = now - YEAR * (1 - start / transfers)
            with journal.commit(durable=False):
                add_batch(journal, rule, start, moment, finished)


def add_batch(journal: Journal, rule: int, start: int, moment: float, finished: bool) -> None:
    sightings = []
    for number in range(start, start + BATCH):
        name = f"Payroll_{number:07}.csv"
        path, stamp = f"/srv/outbox/{rule}/{name}", f"{number}:4096:{moment:.9f}:{moment:.9f}"
        sightings.append(Sighting(Entry(path, path, 4096, moment, stamp), name, moment))
    journal.transfers.add(rule, "", sightings, moment)
    batch, deliveries = journal.transfers.select("id > ?", [start]), []
    for each in batch:
        if finished:
            md5 = hashlib.md5(each.path.encode()).hexdigest()
            each.note_content(4096, md5, None)
            each.decide("delivered")
            each.finish(moment)
            path = f"/inbound/{rule}/{each.path[:-4].lower()}_20270104060001.csv.gz.gpg"
            key = each.id, f"bank:/inbound/{rule}", "", "output"
            deliveries.append(Delivery(*key, rule, "bank", path, md5[:16], size=4096, md5=md5))
            deliveries[-1].deliver_unsent(moment, "read-back", ours=True)
        elif each.id % 100 == 0:
            each.fail("deliver", "cannot reach the bank", "", 1, moment, in_doubt=False)
    journal.transfers.save(batch)
    journal.deliveries.save(deliveries)


def measure(arguments: list[str], rules_file: Path) -> tuple[float, float]:
    """Return a command's seconds on the clock, and its processor time."""
    environment = os.environ | {
        "FILEMOVER_RULES": str(rules_file),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
    }
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", "filemover", *arguments], env=environment, capture_output=True
    )
    took, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode and not (arguments[0] == "status" and result.stdout):
        sys.exit(result.stderr.decode())
    return took, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, default=1_000_000)
    parser.add_argument("--backlog", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="keep the journal here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        folder.mkdir(exist_ok=True)
        rules_file = write_rules(folder)
        if not (folder / ".filemover").exists():
            fill(rules_file, options.transfers, options.backlog)
        print(f"{'median of ' + str(REPEATS):<42}  clock    cpu")
        for arguments in COMMANDS:
            runs = [measure(arguments, rules_file) for _ in range(REPEATS)]
            clock, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"{' '.join(arguments):<42} {clock:5.2f}s {cpu:5.2f}s", flush=True)


if __name__ == "__main__":
    main()
