"""Computes the size and MD5 of a stream while it is read."""

import hashlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from filemover.backends.base import Source
from filemover.model import CHUNK_SIZE, Chunks, Entry
from filemover.system.md5 import LongMd5
from filemover.system.streams import drain

_CHUNKS_AWAITING_HASH = 3


class PrefixHash(NamedTuple):
    """The MD5 of a stream's first `size` bytes."""

    size: int
    md5: str


class HashingReader:
    """Passes a stream on. `size` and `md5` are set once the stream has ended."""

    __slots__ = ("_digest", "_hashing", "hashed", "md5", "position", "size")

    def __init__(self) -> None:
        self.size = 0
        self.md5: str | None = None
        self.position = 0
        self.hashed: PrefixHash | None = None
        """The hash of a long stream so far. It may lag a few chunks behind `position`."""
        self._digest: hashlib._Hash | LongMd5 = hashlib.md5(usedforsecurity=False)
        self._hashing: Future[None] | None = None

    def read(self, chunks: Chunks) -> Chunks:
        head: list[bytes] = []
        try:
            for chunk in chunks:
                if self.position + len(chunk) >= CHUNK_SIZE:
                    self._digest = LongMd5()
                    self._digest.update(b"".join(head))
                    yield from self._read_with_hash_thread(chunk, chunks)
                    break
                head.append(chunk)
                self._digest.update(chunk)
                self.position += len(chunk)
                yield chunk
        finally:
            chunks.close()
        self.size, self.md5 = self.position, self._digest.hexdigest()

    def _read_with_hash_thread(self, chunk: bytes | None, rest: Chunks) -> Chunks:
        """Hash the rest on another thread, since MD5 is slower than disks and networks."""
        waiting: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1, "md5") as hash_thread:
            while chunk is not None:
                self.position += len(chunk)
                self._hashing = hash_thread.submit(self._hash, chunk, self.position)
                waiting.append(self._hashing)
                yield chunk
                if len(waiting) >= _CHUNKS_AWAITING_HASH:
                    waiting.popleft().result()
                chunk = next(rest, None)

    def _hash(self, chunk: bytes, size: int) -> None:
        self._digest.update(chunk)
        self.hashed = PrefixHash(size, self._digest.hexdigest())

    def wait_for_hash(self) -> PrefixHash:
        """Return the hash of all bytes up to `position`."""
        if self._hashing:
            self._hashing.result()
        self.hashed = PrefixHash(self.position, self._digest.hexdigest())
        return self.hashed


def hash_stream(chunks: Chunks) -> HashingReader:
    """Read a stream to its end, and return the reader that has its size and MD5."""
    reader = HashingReader()
    drain(reader.read(chunks))
    return reader


def md5_at(source: Source, entry: Entry) -> str | None:
    """Return a stored file's MD5, and read the file only if the store does not give that."""
    return entry.md5 or hash_stream(source.read(entry)).md5


def measured(source: Source, entry: Entry) -> Entry:
    """Return the entry with a size, which takes a read if the store does not state one."""
    if entry.size is not None:
        return entry
    reader = hash_stream(source.read(entry))
    return entry._replace(size=reader.size, md5=reader.md5)
