"""Streams of content: measured as they pass, and read from the source as one version."""

import hashlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from filemover.backends.base import Source, StartOver
from filemover.engine.pool import Pool
from filemover.engine.route import Route
from filemover.errors import MoverError, NotFound, SourceChanged, Stopping
from filemover.model import Chunks, Entry
from filemover.streams import drain, read_file

# MD5 is slower than disks and networks, so large chunks are hashed while they are passed on.
_HASHED_ASIDE_FROM = 128 * 1024
_hashers = ThreadPoolExecutor(thread_name_prefix="md5")


class Meter:
    """The size and MD5 of a stream, once all of it has passed."""

    __slots__ = ("_digest", "_hashing", "md5", "passed", "size")

    def __init__(self) -> None:
        self.size = 0
        self.md5: str | None = None
        self.passed = 0
        self._digest = hashlib.md5(usedforsecurity=False)
        self._hashing: Future[None] | None = None

    def measure(self, chunks: Chunks) -> Chunks:
        try:
            for chunk in chunks:
                if self._hashing:
                    self._hashing.result()
                if len(chunk) < _HASHED_ASIDE_FROM:
                    self._digest.update(chunk)
                else:
                    self._hashing = _hashers.submit(self._digest.update, chunk)
                self.passed += len(chunk)
                yield chunk
        finally:
            chunks.close()
        self.size, self.md5 = self.passed, self.md5_so_far()

    def md5_so_far(self) -> str:
        """Of what has `passed`."""
        if self._hashing:
            self._hashing.result()
        return self._digest.hexdigest()


def measured(chunks: Chunks) -> Meter:
    meter = Meter()
    drain(meter.measure(chunks))
    return meter


def md5_of(source: Source, entry: Entry) -> str | None:
    return entry.md5 or measured(source.read(entry)).md5


Fetch = Callable[[int], Chunks]
"""Gives the source from an offset on."""
Assembly = Callable[[Fetch, Meter], Chunks]
"""Gives the whole source, but may have its start at hand. The meter measures what it gives."""


class SourceContent:
    """One version of a source file. Every read that ends without an error gave the same bytes."""

    def __init__(self, route: Route, pool: Pool, entry: Entry, md5: str | None) -> None:
        self._route = route
        self.pool = pool
        self.entry = entry
        self.md5 = md5
        self.size = entry.size
        self.contradicted = False
        """Its content has changed although its stamp has not."""
        self.reserved = False
        """The caller has reserved room in the pool for the next read."""
        self.spooled: Path | None = None
        self._furthest = 0
        self.assembly: Assembly | None = None
        """How a large remote source is read, so that a break does not lose what has come."""

    def open(self) -> Chunks:
        return read_file(self.spooled) if self.spooled else self._read(Meter(), self.assembly)

    def open_with(self, meter: Meter, assembly: Assembly | None = None) -> Chunks:
        """As `open`, for a caller that follows the hash as it grows."""
        if self.spooled:
            return meter.measure(read_file(self.spooled))
        return self._read(meter, assembly or self.assembly)

    def _read(self, meter: Meter, assembly: Assembly | None) -> Chunks:
        route = self._route
        chunks = meter.measure(assembly(self._fetch, meter) if assembly else self._fetch(0))
        try:
            for chunk in chunks:
                if route.engine.stopping.is_set():
                    raise Stopping("filemover is stopping")
                if meter.passed > self._furthest:
                    route.tally.bytes_read += meter.passed - self._furthest
                    self._furthest = meter.passed
                yield chunk
        except NotFound as error:
            raise SourceChanged(error.cause) from None
        except MoverError as error:
            error.step = "read"
            raise
        finally:
            chunks.close()
        if self.md5 not in (None, meter.md5):
            self.contradicted = True
            raise SourceChanged(f"{self.entry.path} has changed")
        self.size, self.md5 = meter.size, meter.md5

    def _fetch(self, start: int) -> Chunks:
        with self.pool.source(reserved=self.reserved) as source:
            yield from source.read_from(self.entry, start) if start else source.read(self.entry)

    def require_md5(self, md5: str) -> None:
        """For content that was pieced together: is it what was read before, and the store has?"""
        with self.pool.source(reserved=self.reserved) as source:
            now = source.stat(self.entry.path, self.entry.key)
        if {self.md5, now.md5 if now else None} - {None, md5}:
            raise StartOver(f"the pieces of {self.entry.path} do not have its MD5")
