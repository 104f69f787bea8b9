"""Paces the pages that refresh themselves, so that open consoles do not slow the transfers."""

import threading
import time

_SHORTEST_PAUSE = 3.0
_LONGEST_PAUSE = 120.0
_SHARE_OF_A_CORE = 0.015


class RefreshPace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paid_at = 0.0

    def pause_after(self, cpu_seconds: float) -> float:
        """Return the seconds until a page that cost this much may refresh.

        All pages queue for one share of the processor, so the pause grows with their number.
        """
        with self._lock:
            now = time.monotonic()
            pause = max(self._paid_at - now, 0.0) + cpu_seconds / _SHARE_OF_A_CORE
            self._paid_at = now + min(pause, _LONGEST_PAUSE)
            return max(self._paid_at - now, _SHORTEST_PAUSE)
