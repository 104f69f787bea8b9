"""Records hashes of a large stream's beginning, so that a broken transfer can be resumed."""

import hashlib
import json
import time
from contextlib import closing

from filemover.backends.base import StartOver
from filemover.core.delivery import Delivery
from filemover.engine.content import Fetch, SourceContent
from filemover.engine.hashing import HashingReader, PrefixHash
from filemover.engine.pipeline.batch import Batch
from filemover.model import Chunks
from filemover.system.streams import Cut

LARGE = 16 * 2**20
"""From this size on, a broken transfer is resumed."""

_SAVE_EVERY_BYTES = 4 * 2**20
_SAVE_EVERY_SECONDS = 2.0
# The first checkpoint lies past any fixed header, so it shows at once that ciphertext is new.
_FIRST_CHECKPOINT = 64 * 1024
_OVERLAP = 64 * 1024


class Checkpoints:
    """A delivery's `progress`: an early and the latest hash of the bytes that `reader` has read."""

    def __init__(
        self, batch: Batch, content: SourceContent, delivery: Delivery, reader: HashingReader
    ) -> None:
        self._batch = batch
        self._delivery = delivery
        self._reader = reader
        self._stamp = content.entry.stamp
        stamp, *prefixes = json.loads(delivery.progress or '[""]')
        self._prefixes = [PrefixHash(*prefix) for prefix in prefixes if stamp == self._stamp]
        self._saved_at, self._save_by = 0, 0.0

    @property
    def offset(self) -> int:
        """The number of bytes that the latest checkpoint covers."""
        return self._prefixes[-1].size if self._prefixes else 0

    def note(self, *, waits: bool = True) -> None:
        """Put a checkpoint in the delivery. Without `waits`, it may lag a few chunks behind."""
        lagging = self._reader.hashed if self._prefixes and not waits else None
        prefix = lagging or self._reader.wait_for_hash()
        if prefix.size > max(self.offset, _FIRST_CHECKPOINT):
            self._prefixes[1:] = [prefix]
            self._delivery.note_progress(json.dumps([self._stamp, *self._prefixes]))

    def save(self, *, waits: bool = False) -> None:
        """Save a checkpoint without waiting for the disk, since losing it costs only bytes."""
        self.note(waits=waits)
        self._batch.commits.save_lazily([self._delivery])
        self._saved_at = self._reader.position
        self._save_by = time.monotonic() + _SAVE_EVERY_SECONDS

    @property
    def is_due(self) -> bool:
        unsaved = self._reader.position - max(self._saved_at, self.offset)
        if not self._prefixes:
            return unsaved > _FIRST_CHECKPOINT
        enough = max(_SAVE_EVERY_BYTES, self.offset // 100)
        return unsaved >= enough or time.monotonic() > self._save_by

    def checked(self, chunks: Chunks) -> Chunks:
        """Pass a stream on, and raise StartOver if it does not match a checkpoint."""
        digest, position, prefixes = hashlib.md5(usedforsecurity=False), 0, list(self._prefixes)
        with closing(chunks):
            for chunk in chunks:
                unhashed = memoryview(chunk)
                while prefixes and unhashed:
                    piece = unhashed[: prefixes[0].size - position]
                    digest.update(piece)
                    position, unhashed = position + len(piece), unhashed[len(piece) :]
                    if position == prefixes[0].size and prefixes.pop(0).md5 != digest.hexdigest():
                        raise StartOver("the content is not the same as before the break")
                yield chunk
        if prefixes:
            raise StartOver("the content is shorter than it was before the break")


def resume_read(
    content: SourceContent, head: Chunks, size: int, fetch: Fetch, reader: HashingReader
) -> Chunks:
    """Yield the whole source: `size` bytes from the local `head`, and the rest from the server."""
    tail, length = b"", 0
    with closing(head):
        for piece in Cut(head, size):
            tail, length = (tail + piece[-_OVERLAP:])[-_OVERLAP:], length + len(piece)
            yield piece
    # The pieces overlap, which exposes a server that starts elsewhere, and most rewritten files.
    with closing(fetch(length - len(tail))) as chunks:
        overlap = Cut(chunks, len(tail))
        if b"".join(overlap) != tail:
            raise StartOver(f"the rest of {content.entry.path} does not fit what came before")
        yield from overlap.rest()
    content.require_md5(reader.wait_for_hash().md5)
