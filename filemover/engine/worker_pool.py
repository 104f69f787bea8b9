"""The threads that process one rule's batches."""

import time
from collections.abc import Callable
from functools import partial

from filemover.engine import pacing
from filemover.engine.rule_context import RuleContext
from filemover.engine.worker import claim_due, process_claim
from filemover.engine.worker_process.parent import WorkerProcess, shared_batch_files
from filemover.errors import as_mover_error
from filemover.journal.claims import Queue
from filemover.journal.database import JournalError

Callback = Callable[[], object]


class WorkerPool:
    def __init__(
        self,
        context: RuleContext,
        queue: Queue,
        on_batch_end: Callback = lambda: None,
        on_new_files: Callback = lambda: None,
    ) -> None:
        self._context = context
        self._queue = queue
        self._on_batch_end = on_batch_end
        self._on_new_files = on_new_files
        self._started: dict[Callback, float] = {}
        self.error: JournalError | None = None
        """Why a batch could not be ended. Its claim is still to be freed."""
        self.worker_process = WorkerProcess(context)

    @property
    def is_busy(self) -> bool:
        return bool(self._started)

    def has_room(self) -> bool:
        return self._room()[0] > 0

    def dispatch(self) -> float | None:
        """Start the due batches. Return the seconds until time alone lets more start, or None."""
        context = self._context
        while upcoming := context.journal.claims.upcoming(self._queue):
            now = time.time()
            if upcoming[0].due > now:
                return upcoming[0].due - now
            if delay := context.restrictions.delay_of_work():
                return delay
            room, pause = self._room()
            if room <= 0:
                return pause
            is_shared = self.worker_process.is_running
            files = shared_batch_files(context) if is_shared else context.batch_files
            claims = claim_due(context, self._queue, batches=room, files=files)
            for claim in claims:
                if any(not (it.failures or it.waits or it.finished_at) for it in claim.transfers):
                    self._on_new_files()
                self.spawn(partial(process_claim, context, claim))
            # This can raise, and a claim that had no worker by then would never be freed.
            if any(len(claim.transfers) == context.batch_files for claim in claims):
                self.start_worker_process()
        return None

    def start_worker_process(self) -> None:
        """Start a second process, if the backlog is long enough for that to pay."""
        context = self._context
        may_work = not (context.engine.is_replaced or context.restrictions.on_work(time.time()))
        if may_work and self.worker_process.reserve():
            self._on_new_files()
            # The process counts as a slow batch, so that batches here can start beside it.
            work = partial(self.worker_process.run, self._on_batch_end)
            self.spawn(work, age=pacing.SLOW_SECONDS)

    def _room(self) -> tuple[int, float | None]:
        """Return how many more batches may start, and the seconds until time may raise that."""
        max_batches = self._context.max_batches
        ages = [time.monotonic() - started for started in self._started.copy().values()]
        young = [age for age in ages if age < pacing.SLOW_SECONDS]
        room = min(max_batches - len(young), max_batches + pacing.MOST_SLOW_BATCHES - len(ages))
        return room, pacing.SLOW_SECONDS - max(young) if young else None

    def spawn(self, work: Callback, then: Callback = lambda: None, age: float = 0) -> None:
        """Do `work` in a thread of its own, and call `then` once the pool has room again."""
        self._started[work] = time.monotonic() - age
        self._context.engine.threads.run(partial(self._work, work, then))

    def _work(self, work: Callback, then: Callback) -> None:
        try:
            work()
        except JournalError as error:
            self.error = error
        except Exception as error:
            bug = as_mover_error(error)
            self.error = JournalError(bug.cause, bug.remedy)
        finally:
            del self._started[work]
            self._on_batch_end()
            then()
