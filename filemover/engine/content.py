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
from filemover.model import CHUNK_SIZE, Chunks, Entry
from filemover.system.streams import read_file, sliced

Fetch = Callable[[int], Chunks]
"""A function that reads the source from an offset on."""
Resumer = Callable[[Fetch, HashingReader], Chunks]
"""A function that yields the whole source, and takes its beginning from a local copy if it can."""


class SourceContent:
    """One version of a source file. All reads that end without an error yield the same bytes."""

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
        """True if a read must finish despite a stop, as the server may not serve the file again."""
        self.has_hidden_change = False
        """True if a read has shown that the content has changed although the stamp has not."""
        self.reserved = False
        """True while the caller has reserved a client in the pool for the next read."""
        self.spooled: Path | None = None
        self._in_memory: bytes | None = None
        self._furthest = 0
        self.resumer: Resumer | None = None
        """Set for a large remote source, so that a broken download can be resumed."""
        self.watch: Callable[[Chunks], Chunks] | None = None
        """Set for a large source, to report how far each read has come."""

    def use_read_ahead(self, content: bytes, md5: str) -> None:
        """Take a whole read of this entry that was made elsewhere, unless it is another version."""
        if self.md5 in (None, md5):
            self._in_memory, self.size, self.md5 = content, len(content), md5
            self._context.stats.bytes_read += len(content)

    def open(self) -> Chunks:
        if self._in_memory is not None:
            return sliced([self._in_memory], CHUNK_SIZE)
        return read_file(self.spooled) if self.spooled else self.open_with(HashingReader())

    def open_with(self, reader: HashingReader, resumer: Resumer | None = None) -> Chunks:
        """Open the content through `reader`, for a caller that needs the hash so far."""
        if self.spooled:
            return reader.read(read_file(self.spooled))
        return self._read(reader, resumer or self.resumer)

    def _read(self, reader: HashingReader, resumer: Resumer | None) -> Chunks:
        context = self._context
        chunks = reader.read(resumer(self._fetch, reader) if resumer else self._fetch(0))
        chunks = self.watch(chunks) if self.watch else chunks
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
        """Copy the size and MD5 from a read to the transfer. Return True if it lacked them."""
        if transfer.md5 or not self.md5:
            return False
        transfer.note_content(self.size, self.md5, self.samples)
        return True

    def require_md5(self, md5: str) -> None:
        """Raise StartOver if a resumed read's MD5 differs from an earlier read's or the store's."""
        now = self.pool.stat(self.entry.path, self.entry.key, reserved=self.reserved)
        if {self.md5, now.md5 if now else None} - {None, md5}:
            raise StartOver(f"the pieces of {self.entry.path} do not have its MD5")
