"""The batches of a rule that any host may run: offered as jobs, and advanced where taken."""

import time
from collections.abc import Callable
from functools import partial

from filemover.engine import pacing
from filemover.engine.rule_context import RuleContext
from filemover.engine.worker import process_due
from filemover.engine.worker_pool import WorkerPool
from filemover.journal.database import marks
from filemover.journal.jobs import Jobs
from filemover.service.cluster.worker import Done

# Each lane is offered half its share, so that the last batches are small and all end together.
_ROUNDS = 2


class ClusterWorkerPool(WorkerPool):
    def __init__(self, context: RuleContext, jobs: Jobs, on_batch_end: Callable[[], None]) -> None:
        super().__init__(context, context.queue, on_batch_end)
        self._jobs = jobs
        self._others_have_work = False

    @property
    def has_work(self) -> bool:
        return self.is_busy or self._others_have_work

    def has_room(self) -> bool:
        return self._room()[0] > 0

    def dispatch(self) -> float | None:
        """Only the host that leads the run calls this."""
        context = self._context
        # One batch at a time gains nothing from a trip through the queue.
        pause, has_jobs = (
            (super().dispatch(), False) if context.is_serial else (None, self._offer())
        )
        self._others_have_work = has_jobs or context.journal.claims.any_open(context.id)
        return pause

    def _offer(self) -> bool:
        """Keeps a job waiting for each lane of each host. Says whether any job has yet to end."""
        context, now = self._context, time.time()
        offered = self._jobs.offered(context.id)
        lanes = max(self._jobs.workers(), 1) * context.width
        if offered.waiting > lanes // 2:
            return True
        limit = _ROUNDS * lanes * context.batch_files
        upcoming = context.journal.claims.upcoming(self._queue, limit + len(offered.ids))
        due = [each for each in upcoming if each.due <= now and each.id not in offered.ids]
        batches = pacing.divide(due, _ROUNDS * lanes, context.batch_files)[
            : lanes - offered.waiting
        ]
        if context.rule.report and not self.met_new_files:
            self.met_new_files = any(map(self._has_new_files, batches))
        self._jobs.offer(context.id, batches)
        return bool(batches or offered.ids)

    def _has_new_files(self, ids: list[int]) -> bool:
        condition = f"id IN ({marks(ids)}) AND failures + waits = 0 AND finished_at IS NULL"
        return bool(self._context.journal.transfers.select(condition, ids))

    def start_job(self, done: Done, ids: list[int]) -> None:
        self._spawn(partial(self._take_and_advance, done, ids))

    def _take_and_advance(self, done: Done, ids: list[int]) -> None:
        try:
            process_due(self._context, self._queue._replace(only=ids), files=len(ids))
        finally:
            done()
