"""What a rule's scheduler does differently on one host and among several."""

import time
from collections.abc import Callable
from typing import Protocol

from filemover.engine.worker_pool import WorkerPool


class Coordinator(Protocol):
    """Decides which host leads a rule's run, when the rule scans, and where its batches go."""

    scan_at: float | None
    """When this process wants the next scan, after a request or a failed scan."""

    def lead(self, scan: Callable[[], None]) -> bool:
        """Return True if this host leads the run, after calling `scan` if a scan is due."""

    def dispatch(self) -> float | None:
        """Hand out the due batches. Return the seconds until the next call, or None if unknown."""

    def has_work(self) -> bool:
        """Return True if the run has batches that have yet to end."""

    def resign(self) -> None:
        """Let another host lead."""


class SingleHost(Coordinator):
    """Always leads, and processes every batch in this process."""

    def __init__(self, workers: WorkerPool) -> None:
        self._workers = workers
        self.scan_at = None

    def lead(self, scan: Callable[[], None]) -> bool:
        if self.scan_at is not None and self.scan_at <= time.time():
            scan()
        return True

    def dispatch(self) -> float | None:
        return self._workers.dispatch()

    def has_work(self) -> bool:
        return self._workers.is_busy

    def resign(self) -> None:
        """Do nothing, since there is no other host."""
