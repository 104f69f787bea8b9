"""The threads that advance one rule's batches."""

import threading
import time
from collections.abc import Callable
from functools import partial

from filemover.core.records import Claim
from filemover.engine import pacing
from filemover.engine.pipeline.process import advance
from filemover.engine.rule_context import Route
from filemover.engine.worker_process.parent import Relief, shared_batch_files
from filemover.errors import as_mover_error
from filemover.journal.claims import Queue
from filemover.journal.database import JournalError


class Crew:
    def __init__(self, route: Route, queue: Queue, on_batch_end: Callable[[], None]) -> None:
        self._route = route
        self._queue = queue
        self._on_batch_end = on_batch_end
        self._started: dict[object, float] = {}
        self.breakdown: JournalError | None = None
        """Why a batch could not be ended, so that its claim is still to be freed."""
        self.met_new_files = False
        self._relief = Relief(route)

    @property
    def is_busy(self) -> bool:
        return bool(self._started)

    @property
    def has_work(self) -> bool:
        """Whether the run has batches that have yet to end."""
        return self.is_busy

    def dispatch(self) -> float | None:
        """Start what is due. Gives the seconds until more could be, if time alone decides that."""
        route, claims = self._route, self._route.journal.claims
        while upcoming := claims.upcoming(self._queue):
            now = time.time()
            if upcoming[0].due > now:
                return upcoming[0].due - now
            room, pause = self._room()
            if room <= 0:
                return pause
            files = shared_batch_files(route) if self._relief.is_at_work else route.batch_files
            divide = partial(pacing.divide, batches=room, most_files=files)
            for claim in claims.take(self._queue, now, room * files, divide):
                self._start(claim)
                if len(claim.transfers) == route.batch_files:
                    self.call_relief()
        return None

    def call_relief(self) -> None:
        """Start a second process, if the backlog is long enough for that to pay."""
        if self._relief.is_called_for():
            self.met_new_files = True
            # It counts as slow from the start, so that it keeps no batch here from starting.
            self._spawn(partial(self._relief.follow, self._on_batch_end), pacing.SLOW_SECONDS)

    def dismiss_relief(self) -> None:
        self._relief.dismiss()

    def _room(self) -> tuple[int, float | None]:
        """How many more batches may start, and the seconds until time alone may raise that."""
        width = self._route.width
        ages = [time.monotonic() - started for started in self._started.copy().values()]
        brisk = [age for age in ages if age < pacing.SLOW_SECONDS]
        room = min(width - len(brisk), width + pacing.MOST_SLOW_BATCHES - len(ages))
        return room, pacing.SLOW_SECONDS - max(brisk) if brisk else None

    def _start(self, claim: Claim) -> None:
        self.met_new_files |= any(
            it.failures == it.waits == 0 and not it.finished_at for it in claim.transfers
        )
        self._spawn(partial(self._advance, claim))

    def _advance(self, claim: Claim) -> None:
        try:
            advance(self._route, claim)
        finally:
            self._route.journal.claims.let_go(claim.token)

    def _spawn(self, work: Callable[[], None], age: float = 0) -> None:
        self._started[work] = time.monotonic() - age
        threading.Thread(target=self._do, args=(work,), daemon=True).start()

    def _do(self, work: Callable[[], None]) -> None:
        try:
            work()
        except JournalError as error:
            self.breakdown = error
        except Exception as error:
            bug = as_mover_error(error)
            self.breakdown = JournalError(bug.cause, bug.remedy)
        finally:
            del self._started[work]
            self._on_batch_end()
