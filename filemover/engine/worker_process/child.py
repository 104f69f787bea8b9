"""The second process: advances fresh transfers until none is due."""

import io
import os
import pickle
import sys
import threading
import time
from contextlib import closing, redirect_stderr, suppress
from functools import partial

from filemover.engine import pacing
from filemover.engine.engine import Engine
from filemover.engine.pipeline.process import advance
from filemover.engine.rule_context import Route, Tally
from filemover.engine.worker_process.parent import Orders, fresh, shared_batch_files
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.system import joblog


def work() -> None:
    orders: Orders = pickle.load(sys.stdin.buffer)
    rulebook = orders.rulebook
    joblog.configure(None, rulebook.settings.log_format, rulebook.settings.timezone)
    # The first process will meet the same trouble with the journal, and report it.
    with suppress(JournalError), closing(Journal(rulebook.state_dir)) as journal:
        engine = Engine(
            rulebook, journal, fixed_now=orders.fixed_now, registration=orders.registration
        )
        is_dismissed = threading.Event()
        threading.Thread(target=_obey, args=(engine, is_dismissed), daemon=True).start()
        route = engine.routes[orders.rule]
        route.loaded_at = orders.loaded_at
        while not is_dismissed.is_set() and _advance_a_batch(route):
            continue


def _obey(engine: Engine, is_dismissed: threading.Event) -> None:
    while word := os.read(sys.stdin.fileno(), 1):
        is_dismissed.set()
        if word == b"!":
            engine.stopping.set()
    os._exit(1)  # The first process has been killed, and this one is part of it.


def _advance_a_batch(route: Route) -> bool:
    files = shared_batch_files(route)
    divide = partial(pacing.divide, batches=1, most_files=files)
    claims = route.journal.claims.take(fresh(route), time.time(), files, divide)
    for claim in claims:
        with redirect_stderr(io.StringIO()) as lines:
            try:
                advance(route, claim)
            finally:
                pickle.dump((lines.getvalue(), route.tally), sys.stdout.buffer)
                sys.stdout.buffer.flush()
                route.tally = Tally()
    return bool(claims)
