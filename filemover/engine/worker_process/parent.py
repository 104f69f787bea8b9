"""Decides when a second process pays, starts it, and collects what it reports."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from filemover.engine.registration import Registration
from filemover.engine.rule_context import RuleContext
from filemover.journal.claims import Queue
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog
from filemover.system.tuning import has_spare_core

# Starting a process costs about as much as moving half this many files.
_LEAST_BACKLOG = 3000
# All rules share this lock, so that memory stays flat.
_one_at_a_time = threading.Lock()


class Assignment(NamedTuple):
    rulebook: Rulebook
    registration: Registration
    fixed_now: datetime | None
    rule: str
    last_found_at: float | None
    again: bool


def untried(context: RuleContext) -> Queue:
    return Queue(context.id, context.variables, most_failures=0, most_waits=0)


def shared_batch_files(context: RuleContext) -> int:
    """Return the size of a batch. It shrinks near the end, so that both processes end together."""
    is_long = context.journal.claims.upcoming(untried(context), skip=context.batch_files * 3 // 2)
    return context.batch_files if is_long else context.batch_files // 3


class WorkerProcess:
    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._process: subprocess.Popen[bytes] | None = None
        rule = context.rule
        is_serial = context.is_serial or rule.commands or context.clearing
        has_room = has_spare_core() and not context.journal.host.name
        self._is_possible = context.is_all_local and has_room and not is_serial

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def reserve(self) -> bool:
        """Return True if a second process would pay. The caller must then call `run`."""
        context = self._context
        if not self._is_possible or _one_at_a_time.locked():
            return False
        beyond = context.journal.claims.upcoming(untried(context), skip=_LEAST_BACKLOG)
        is_long = any(each.due <= time.time() for each in beyond)
        return is_long and _one_at_a_time.acquire(blocking=False)

    def run(self, on_batch_end: Callable[[], object]) -> None:
        """Run the second process to its end, and free the transfers that it leaves undone."""
        context = self._context
        self._is_possible = False
        try:
            with suppress(OSError, pickle.PickleError, TypeError, AttributeError):
                self._is_possible = self._start_and_wait(on_batch_end) == 0
        finally:
            self._process = None
            _one_at_a_time.release()
        context.journal.claims.recover(context.id)

    def _start_and_wait(self, on_batch_end: Callable[[], object]) -> int:
        context, engine = self._context, self._context.engine
        shared = engine.rulebook, engine.registration, engine.fixed_now
        own = context.name, context.last_found_at, context.again
        assignment = pickle.dumps(Assignment(*shared, *own))
        command = [sys.executable, "-P", "-m", __package__]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as process:
            assert process.stdin and process.stdout
            process.stdin.write(assignment)
            process.stdin.flush()
            self._process = process
            with suppress(EOFError):
                while True:
                    lines, stats = pickle.load(process.stdout)
                    joblog.relay(lines)
                    context.stats.add(stats)
                    on_batch_end()
            return process.wait()

    def stop(self) -> None:
        """Make the second process claim no more and, if filemover is stopping, abort its batch."""
        self._is_possible = False
        if (process := self._process) and process.stdin:
            with suppress(OSError, ValueError):
                request = b"!" if self._context.engine.stopping.is_set() else b"."
                os.write(process.stdin.fileno(), request)
