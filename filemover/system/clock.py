"""Detects when the wall clock is set, by comparing it with the monotonic clock."""

import time

LONGEST_REPEAT = 3 * 3600.0
"""As in cron, a clock that is set back further than this was wrong, and its times do not count."""

_SMALLEST_STEP = 1.0


class ClockSteps:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def since_last_call(self) -> float:
        """Return the seconds by which the clock was set forward, or back if negative, or 0."""
        before, self._offset = self._offset, time.time() - time.monotonic()
        step = self._offset - before
        return step if abs(step) >= _SMALLEST_STEP else 0.0
