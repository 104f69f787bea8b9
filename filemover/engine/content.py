"""Reads a source file as one version, however often it is read."""

from collections.abc import Callable
from pathlib import Path

from filemover.backends.base import StartOver
from filemover.core.transfer import Transfer
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.hashing import HashingReader
from filemover.engine.rule_context import RuleContext
from filemover.engine.samples import SAMPLED_FROM, Sampler
from filemover.errors import MoverError, NotFound, SourceChanged, Stopping
from filemover.model import Chunks, Entry
from filemover.system.streams import read_file

Fetch = Callable[[int], Chunks]
"""Gives the source from an offset on."""
Resumer = Callable[[Fetch, HashingReader], Chunks]
"""Gives the whole source, but may have its start at hand. The reader measures what it gives."""


class SourceContent:
    """One version of a source file. Every read that ends without an error gave the same bytes."""

    def __init__(
        self, context: RuleContext, pool: ConnectionPool, entry: Entry, md5: str | None
    ) -> None:
        self._context = context
        self.pool = pool
        self.entry = entry
        self.md5 = md5
        self.size = entry.size
        self.samples: str | None = None
        self.ignores_stop = False
        """A stop lets the read finish, since the server may not hand the file out again."""
        self.has_hidden_change = False
        """Its content has changed although its stamp has not."""
        self.reserved = False
        """The caller has reserved room in the pool for the next read."""
        self.spooled: Path | None = None
        self._furthest = 0
        self.resumer: Resumer | None = None
        """How a large remote source is read, so that a break does not lose what has come."""

    def open(self) -> Chunks:
        return (
            read_file(self.spooled) if self.spooled else self._read(HashingReader(), self.resumer)
        )

    def open_with(self, reader: HashingReader, resumer: Resumer | None = None) -> Chunks:
        """As `open`, for a caller that follows the hash as it grows."""
        if self.spooled:
            return reader.read(read_file(self.spooled))
        return self._read(reader, resumer or self.resumer)

    def _read(self, reader: HashingReader, resumer: Resumer | None) -> Chunks:
        context = self._context
        chunks = reader.read(resumer(self._fetch, reader) if resumer else self._fetch(0))
        is_sampled = self.pool.traits.coarse_stamps and (self.size or 0) >= SAMPLED_FROM
        sampler = Sampler(self.size or 0) if is_sampled else None
        try:
            for chunk in chunks:
                if context.engine.stopping.is_set() and not self.ignores_stop:
                    raise Stopping("filemover is stopping")
                if sampler:
                    sampler.add(chunk)
                if reader.position > self._furthest:
                    context.stats.bytes_read += reader.position - self._furthest
                    self._furthest = reader.position
                yield chunk
        except NotFound as error:
            raise SourceChanged(error.cause) from None
        except MoverError as error:
            error.step = "read"
            raise
        finally:
            chunks.close()
        if self.md5 not in (None, reader.md5):
            self.has_hidden_change = True
            raise SourceChanged(f"{self.entry.path} has changed")
        self.samples = sampler.digest.hexdigest() if sampler else None
        self.size, self.md5 = reader.size, reader.md5

    def _fetch(self, start: int) -> Chunks:
        with self.pool.source(reserved=self.reserved) as source:
            yield from source.read_from(self.entry, start) if start else source.read(self.entry)

    def note_in(self, transfer: Transfer) -> bool:
        """Give the transfer the size and MD5 that a read has shown. Return True if they are new."""
        if transfer.md5 or not self.md5:
            return False
        transfer.note_content(self.size, self.md5, self.samples)
        return True

    def require_md5(self, md5: str) -> None:
        """For content that was pieced together: is it what was read before, and the store has?"""
        with self.pool.source(reserved=self.reserved) as source:
            now = source.stat(self.entry.path, self.entry.key)
        if {self.md5, now.md5 if now else None} - {None, md5}:
            raise StartOver(f"the pieces of {self.entry.path} do not have its MD5")
