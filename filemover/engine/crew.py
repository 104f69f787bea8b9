"""The threads that advance one rule's batches."""

import threading
import time
from collections.abc import Callable
from functools import partial

from filemover.engine import pacing
from filemover.engine.journey import advance
from filemover.engine.route import Route
from filemover.errors import as_mover_error
from filemover.journal.claims import Queue
from filemover.journal.database import JournalError
from filemover.journal.records import Claim


class Crew:
    def __init__(self, route: Route, queue: Queue, on_batch_end: Callable[[], None]) -> None:
        self._route = route
        self._queue = queue
        self._on_batch_end = on_batch_end
        self._started: dict[str, float] = {}
        self.breakdown: JournalError | None = None
        """Why a batch could not be ended, so that its claim is still to be freed."""
        self.met_new_files = False

    @property
    def is_busy(self) -> bool:
        return bool(self._started)

    def dispatch(self) -> float | None:
        """Start what is due. Gives the seconds until more could be, if time alone decides that."""
        route, claims = self._route, self._route.journal.claims
        while upcoming := claims.upcoming(self._queue):
            now = time.time()
            if upcoming[0].due > now:
                return upcoming[0].due - now
            ages = [time.monotonic() - started for started in self._started.copy().values()]
            brisk = [age for age in ages if age < pacing.SLOW_SECONDS]
            room = min(route.width - len(brisk), route.width + pacing.MOST_SLOW_BATCHES - len(ages))
            if room <= 0:
                return pacing.SLOW_SECONDS - max(brisk) if brisk else None
            divide = partial(pacing.divide, batches=room, most_files=route.batch_files)
            for claim in claims.take(self._queue, now, room * route.batch_files, divide):
                self._start(claim)
        return None

    def _start(self, claim: Claim) -> None:
        self.met_new_files |= any(each.failures == each.waits == 0 for each in claim.transfers)
        self._started[claim.token] = time.monotonic()
        threading.Thread(target=self._advance, args=(claim,), daemon=True).start()

    def _advance(self, claim: Claim) -> None:
        try:
            advance(self._route, claim)
        except JournalError as error:
            self.breakdown = error
        except Exception as error:
            bug = as_mover_error(error)
            self.breakdown = JournalError(bug.cause, bug.remedy)
        finally:
            self._route.journal.claims.let_go(claim.token)
            del self._started[claim.token]
            self._on_batch_end()
