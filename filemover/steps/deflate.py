"""Deflate on several threads, for `gzip` and `zip`.

As in pigz, blocks are compressed apart, each primed with the end of the one before, and together
make one ordinary stream. Its bytes depend neither on the threads nor on how the input was cut.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Annotated, cast

from pydantic import Field
from zlib_ng import zlib_ng

from filemover.model import Chunks
from filemover.system.streams import blocks

Level = Annotated[int, Field(ge=1, le=9)]
# The library's stubs declare this class as an instance.
ZlibError = cast("type[Exception]", zlib_ng.error)

FEED_SIZE = 128 * 1024
"""The most to give a decompressor at once, since each call copies the input that is left."""
BLOCK_SIZE = 512 * 1024
_WINDOW = 32 * 1024
_RAW = -zlib_ng.MAX_WBITS
# Each thread costs about 2 MiB for each file in flight.
_THREADS = min(len(os.sched_getaffinity(0)), 4)
_EMPTY_LAST_BLOCK = b"\x03\x00"


class Deflater:
    """A compressor of one stream, with the totals that gzip and zip write after it."""

    def __init__(self, level: int) -> None:
        self.level = level
        self.crc = 0
        self.size = 0

    def compress(self, chunks: Iterable[bytes]) -> Chunks:
        content = blocks(map(self._count, chunks), BLOCK_SIZE)
        first = next(content)
        if len(first) < BLOCK_SIZE:
            yield zlib_ng.compress(first, self.level, _RAW)
        else:
            yield from self._on_threads(chain([first], content))

    def _count(self, chunk: bytes) -> bytes:
        self.crc = zlib_ng.crc32(chunk, self.crc)
        self.size += len(chunk)
        return chunk

    def _on_threads(self, content: Iterator[bytes]) -> Chunks:
        running: deque[Future[bytes]] = deque()
        history = b""
        with ThreadPoolExecutor(_THREADS, "deflate") as pool:
            for block in content:
                running.append(pool.submit(self._compress_block, block, history))
                history = block[-_WINDOW:]
                if len(running) > _THREADS + 1:
                    yield running.popleft().result()
            for each in running:
                yield each.result()
        yield _EMPTY_LAST_BLOCK

    def _compress_block(self, block: bytes, history: bytes) -> bytes:
        compressor = zlib_ng.compressobj(self.level, wbits=_RAW, zdict=history)
        # This flush ends on a whole byte, so the next block can simply follow.
        return compressor.compress(block) + compressor.flush(zlib_ng.Z_SYNC_FLUSH)
