"""The second process: works on untried transfers until none is due."""

import io
import os
import pickle
import sys
import threading
from contextlib import closing, redirect_stderr, suppress

from filemover.engine.engine import Engine
from filemover.engine.rule_context import RuleContext, RuleStats
from filemover.engine.worker import process_due
from filemover.engine.worker_process.parent import Assignment, shared_batch_files, untried
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.system import joblog


def work() -> None:
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    rulebook = assignment.rulebook
    joblog.configure(None, rulebook.settings.log_format, rulebook.settings.timezone)
    # The first process will meet the same journal error, and report it.
    with suppress(JournalError), closing(Journal(rulebook.state_dir)) as journal:
        engine = Engine(
            rulebook, journal, fixed_now=assignment.fixed_now, registration=assignment.registration
        )
        should_end = threading.Event()
        threading.Thread(target=_listen_to_parent, args=(engine, should_end), daemon=True).start()
        context = engine.contexts[assignment.rule]
        context.last_found_at, context.again = assignment.last_found_at, assignment.again
        while not should_end.is_set() and _process_a_batch(context):
            continue


def _listen_to_parent(engine: Engine, should_end: threading.Event) -> None:
    while request := os.read(sys.stdin.fileno(), 1):
        should_end.set()
        if request == b"!":
            engine.stopping.set()
    os._exit(1)  # The pipe is closed, so the first process has been killed.


def _process_a_batch(context: RuleContext) -> bool:
    with redirect_stderr(io.StringIO()) as lines:
        try:
            return bool(process_due(context, untried(context), files=shared_batch_files(context)))
        finally:
            pickle.dump((lines.getvalue(), context.stats), sys.stdout.buffer)
            sys.stdout.buffer.flush()
            context.stats = RuleStats()
