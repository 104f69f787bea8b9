"""The threads that advance one rule's batches."""

import threading
import time
from collections.abc import Callable
from functools import partial

from filemover.core.records import Claim
from filemover.engine import pacing
from filemover.engine.rule_context import RuleContext
from filemover.engine.worker import claim_due, process_claim
from filemover.engine.worker_process.parent import WorkerProcess, shared_batch_files
from filemover.errors import as_mover_error
from filemover.journal.claims import Queue
from filemover.journal.database import JournalError


class WorkerPool:
    def __init__(
        self, context: RuleContext, queue: Queue, on_batch_end: Callable[[], None]
    ) -> None:
        self._context = context
        self._queue = queue
        self._on_batch_end = on_batch_end
        self._started: dict[object, float] = {}
        self.breakdown: JournalError | None = None
        """Why a batch could not be ended, so that its claim is still to be freed."""
        self.met_new_files = False
        self._worker_process = WorkerProcess(context)

    @property
    def is_busy(self) -> bool:
        return bool(self._started)

    @property
    def has_work(self) -> bool:
        """Whether the run has batches that have yet to end."""
        return self.is_busy

    def dispatch(self) -> float | None:
        """Start what is due. Gives the seconds until more could be, if time alone decides that."""
        context, claims = self._context, self._context.journal.claims
        while upcoming := claims.upcoming(self._queue):
            now = time.time()
            if upcoming[0].due > now:
                return upcoming[0].due - now
            room, pause = self._room()
            if room <= 0:
                return pause
            files = (
                shared_batch_files(context)
                if self._worker_process.is_at_work
                else context.batch_files
            )
            for claim in claim_due(context, self._queue, batches=room, files=files):
                self._start(claim)
                if len(claim.transfers) == context.batch_files:
                    self.start_worker_process()
        return None

    def start_worker_process(self) -> None:
        """Start a second process, if the backlog is long enough for that to pay."""
        if self._worker_process.is_called_for():
            self.met_new_files = True
            # It counts as slow from the start, so that it keeps no batch here from starting.
            self._spawn(
                partial(self._worker_process.follow, self._on_batch_end), pacing.SLOW_SECONDS
            )

    def stop_worker_process(self) -> None:
        self._worker_process.dismiss()

    def _room(self) -> tuple[int, float | None]:
        """How many more batches may start, and the seconds until time alone may raise that."""
        width = self._context.width
        ages = [time.monotonic() - started for started in self._started.copy().values()]
        brisk = [age for age in ages if age < pacing.SLOW_SECONDS]
        room = min(width - len(brisk), width + pacing.MOST_SLOW_BATCHES - len(ages))
        return room, pacing.SLOW_SECONDS - max(brisk) if brisk else None

    def _start(self, claim: Claim) -> None:
        self.met_new_files |= any(
            it.failures == it.waits == 0 and not it.finished_at for it in claim.transfers
        )
        self._spawn(partial(process_claim, self._context, claim))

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
