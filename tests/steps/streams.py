"""Content, and checks that hold for every step that runs a process."""

import random
from pathlib import Path

from hypothesis import strategies

from filemover.model import CHUNK_SIZE, Item

LARGE = random.Random(1).randbytes(5 * CHUNK_SIZE + 17)
_EDGES = [edge + step for edge in (8192, 16384, 65536, CHUNK_SIZE) for step in (-1, 0, 1)]
contents = strategies.binary() | strategies.sampled_from(_EDGES).map(lambda size: LARGE[:size])


class Upstream:
    """An item that tells how far it was read, and may fail in place of ending."""

    def __init__(self, content=LARGE, error=None):
        self.item = Item("a.csv", self._chunks)
        self.closed = self.finished = False
        self._content, self._error = content, error

    def _chunks(self):
        try:
            for start in range(0, len(self._content), 100_000):
                yield self._content[start : start + 100_000]
            if self._error:
                raise self._error
            self.finished = True
        finally:
            self.closed = True


def processes_with(text):
    """Return the live processes that have `text` in their arguments or environment."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if any(text.encode() in (folder / f).read_bytes() for f in ("cmdline", "environ")):
                found.append(int(folder.name))
        except OSError:
            continue
    return found
