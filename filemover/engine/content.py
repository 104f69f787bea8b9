"""Reads a source file as one version, however often it is read."""

from collections.abc import Callable
from pathlib import Path

from filemover.backends.base import StartOver
from filemover.engine.connection_pool import Pool
from filemover.engine.hashing import Meter
from filemover.engine.rule_context import Route
from filemover.engine.samples import SAMPLED_FROM, Sampler
from filemover.errors import MoverError, NotFound, SourceChanged, Stopping
from filemover.model import Chunks, Entry
from filemover.system.streams import read_file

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
        self.samples: str | None = None
        self.outlasts_stop = False
        """A stop lets the read finish, since the server may not hand the file out again."""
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
        is_sampled = self.pool.traits.coarse_stamps and (self.size or 0) >= SAMPLED_FROM
        sampler = Sampler(self.size or 0) if is_sampled else None
        try:
            for chunk in chunks:
                if route.engine.stopping.is_set() and not self.outlasts_stop:
                    raise Stopping("filemover is stopping")
                if sampler:
                    sampler.add(chunk)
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
        self.samples = sampler.digest.hexdigest() if sampler else None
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
