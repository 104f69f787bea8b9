"""How much of one file to keep under way, so that a long link stays full."""

import math
import time

STEP = 2 * 1024 * 1024
"""The least that is kept under way, which is also the most that OpenSSH takes on one channel."""
MOST_STEPS = 6

_REQUESTS_EACH_STEP = 64
_SHORTEST_SAMPLE = 0.01


def requests_each_step(request_size: int) -> int:
    return min(_REQUESTS_EACH_STEP, STEP // request_size)


class Window:
    """Twice what has lately passed in one round trip.

    So it grows only while distance is the limit, and not for a thin link, a slow reader or a
    `bandwidth`, where more would only fill buffers.
    """

    def __init__(self, round_trip: float) -> None:
        self.steps = 1
        self._round_trip = round_trip
        self._passed = 0
        self._since = time.monotonic()

    def note(self, length: int) -> None:
        """Count bytes whose reply has come."""
        self._passed += length
        now = time.monotonic()
        if (elapsed := now - self._since) >= max(self._round_trip, _SHORTEST_SAMPLE):
            wanted = 2 * self._passed * self._round_trip / elapsed
            self.steps = max(1, min(math.ceil(wanted / STEP), MOST_STEPS))
            self._passed, self._since = 0, now
