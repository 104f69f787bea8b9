"""Hashes a few pieces of a large file, to notice a change without reading the whole file."""

import hashlib
from contextlib import closing

from filemover.engine.connection_pool import ConnectionPool
from filemover.model import Entry
from filemover.system.streams import Cut

SAMPLED_FROM = 16 * 2**20
"""The size from which a file is sampled. A smaller file is compared whole."""

_PIECES = 3
_PIECE_SIZE = 64 * 1024


def _offsets(size: int) -> list[int]:
    return [(size - _PIECE_SIZE) * number // (_PIECES - 1) for number in range(_PIECES)]


class Sampler:
    """Hashes the sampled pieces of a stream while it is read."""

    def __init__(self, size: int) -> None:
        self._offsets = _offsets(size)
        self._position = 0
        self.digest = hashlib.md5(usedforsecurity=False)

    def add(self, chunk: bytes) -> None:
        for offset in self._offsets:
            start = offset - self._position
            self.digest.update(chunk[max(start, 0) : max(start + _PIECE_SIZE, 0)])
        self._position += len(chunk)


def samples_of(pool: ConnectionPool, entry: Entry) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for offset in _offsets(entry.size or 0):
        with pool.source() as source, closing(source.read_from(entry, offset)) as chunks:
            digest.update(b"".join(Cut(chunks, _PIECE_SIZE)))
    return digest.hexdigest()
