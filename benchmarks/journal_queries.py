"""Times the operator's queries on a journal of a million transfers under 500 rules.

python -m benchmarks.journal_queries [--transfers N] [--backlog N] [--folder KEPT_FOLDER]

`held` is the longest time for which another thread could not run, or a commit not be made.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.large_journal import make, md5_of
from filemover.app.audit import AuditFilter, find_audit
from filemover.app.connections import find_connections
from filemover.app.export import history_csv
from filemover.app.history import HistoryFilter, find_transfers, one_transfer
from filemover.app.overview import overview
from filemover.app.problems import files_of_problem, find_problems
from filemover.app.progress import in_progress
from filemover.app.rule_details import describe_rule
from filemover.app.status import StatusQuery
from filemover.app.view import View, open_view
from filemover.app.volume import days_by_rule, volume
from filemover.journal.journal import Journal

REPEATS = 5
PAGE = 50
COMMANDS = [["--version"], ["status"], ["history"], ["history", "payroll_0000008.csv"], ["audit"]]


def queries(view: View) -> dict[str, Callable[[], object]]:
    def history(wanted: HistoryFilter, seen: View = view) -> Callable[[], object]:
        return lambda: list(islice(find_transfers(seen, wanted), PAGE))

    def audit(wanted: AuditFilter) -> Callable[[], object]:
        return lambda: list(islice(find_audit(view, wanted), PAGE))

    every, group = HistoryFilter(), view.limited_to(["group3"])
    week = replace(every, since="200d", until="193d")
    key = find_problems(view)[-1].key
    return {
        "overview": lambda: overview(view),
        "overview of a group": lambda: overview(view.limited_to(["group3"])),
        "30 days of 50 rules": lambda: days_by_rule(group),
        "30 days of all rules": lambda: days_by_rule(view),
        "volume by day": lambda: volume(view, "day", 30),
        "volume by hour": lambda: volume(view, "hour", 48),
        "problems": lambda: find_problems(view),
        "the files of a problem": lambda: files_of_problem(view, key),
        "progress": lambda: in_progress(view),
        "connections": lambda: find_connections(view),
        "a rule": lambda: (describe_rule(view, "rule7"), StatusQuery(view, 5).run(["rule7"])),
        "the rule with the backlog": lambda: StatusQuery(view, 5).run(["rule0"]),
        "status": lambda: StatusQuery(view, 5).run(),
        "one file": lambda: one_transfer(view, 20),
        "history": history(every),
        "history, far down": history(replace(every, before=5000)),
        "history of a rule": history(replace(every, rules=["rule7"])),
        "history of a group": history(every, group),
        "history of a week, long ago": history(week),
        "history until last week": history(replace(every, until="7d")),
        "history of a rare state": history(replace(every, states=["quarantined"])),
        "history of files in doubt": history(replace(every, states=["in_doubt"])),
        "a common name": history(every.text("payroll")),
        "a name in a given week": history(week.text("no such file")),
        "a name under a rule": history(replace(every, rules=["rule7"]).text("no such file")),
        "a name in all history": history(every.text("0000008")),
        "an MD5 in all history": history(every.text(md5_of(8, delivered=True))),
        "1,000 rows of CSV": lambda: list(islice(history_csv(find_transfers(view, week)), 1000)),
        "audit": audit(AuditFilter()),
        "audit of an absent user": audit(AuditFilter(user="nobody")),
    }


@contextmanager
def committing(state_dir: Path) -> Iterator[list[float]]:
    """Open a transaction each millisecond, as a worker would, and collect how long each took."""
    delays: list[float] = []
    done = threading.Event()

    def work() -> None:
        while not done.is_set():
            started = time.perf_counter()
            with journal.commit(durable=False):
                pass
            time.sleep(0.001)
            delays.append(time.perf_counter() - started)

    with closing(Journal(state_dir)) as journal:
        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield delays
        finally:
            done.set()
            thread.join()


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def run(arguments: list[str], rules_file: Path) -> None:
    command = [sys.executable, "-m", "filemover", *arguments]
    result = subprocess.run(command, cwd=rules_file.parent, capture_output=True)
    if not result.stdout:
        sys.exit(result.stderr.decode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, default=1_000_000)
    parser.add_argument("--backlog", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="keep the journal here, for the next run")
    parser.add_argument("--no-commands", action="store_true", help="time only the queries")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        rules_file = make(
            folder, options.transfers, backlog=options.backlog, schedule="0 6 * * 1-5"
        )
        print(f"{f'median of {REPEATS}, in ms':<36}  took  held")
        with open_view(rules_file) as view:
            for name, query in queries(view).items():
                took = seconds(query)
                with committing(view.state_dir) as delays:
                    query()
                print(
                    f"{name:<36} {took * 1000:5.0f} {max(delays, default=0) * 1000:5.0f}",
                    flush=True,
                )
        for arguments in [] if options.no_commands else COMMANDS:
            took = seconds(partial(run, arguments, rules_file))
            print(f"{'filemover ' + ' '.join(arguments):<36} {took * 1000:5.0f}", flush=True)


if __name__ == "__main__":
    main()
