"""The `bandwidth` limit that all the sessions of a connection share."""

import threading
import time
from collections.abc import Iterable

from filemover.errors import Stopping
from filemover.model import CHUNK_SIZE, Chunks
from filemover.system.streams import sliced

_PIECES_EACH_SECOND = 20
# A stall up to this long is made up for. A longer one is idle time, and allows no burst.
_CATCH_UP_SECONDS = 0.25


class Throttle:
    def __init__(self, rate: int) -> None:
        self.piece = max(1, min(rate // _PIECES_EACH_SECOND, CHUNK_SIZE))
        """The most to send at once, so that a server does not take a slow session for dead."""
        self.stopping = threading.Event()
        self._rate = rate
        self._lock = threading.Lock()
        self._busy_until = 0.0

    def spend(self, size: int) -> None:
        """Wait until the limit allows `size` more bytes. Raises Stopping."""
        with self._lock:
            now = time.monotonic()
            if now - self._busy_until > _CATCH_UP_SECONDS:
                self._busy_until = now
            self._busy_until += size / self._rate
            wait = self._busy_until - now
        if self.stopping.wait(max(wait, 0)):
            raise Stopping("filemover is stopping")

    def paced(self, chunks: Iterable[bytes]) -> Chunks:
        for piece in sliced(chunks, self.piece):
            self.spend(len(piece))
            yield piece
