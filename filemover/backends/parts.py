"""A stream cut into scratch files, since a request must know its length and MD5 beforehand."""

import base64
import hashlib
import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filemover.backends.base import Upload
from filemover.backends.throttle import Throttle
from filemover.errors import os_errors
from filemover.system.md5 import LongMd5
from filemover.system.spool_space import require_space


class Part(NamedTuple):
    content: str | bytes
    """The name of a scratch file, or the bytes themselves."""
    size: int
    md5: str
    was_sent: bool = False
    """True if a request with this content may have taken effect."""

    @property
    def content_md5(self) -> str:
        return base64.b64encode(bytes.fromhex(self.md5)).decode()

    def remove(self) -> None:
        # What cannot be removed here is left to the engine.
        with suppress(OSError):
            if isinstance(self.content, str):
                os.unlink(self.content)


def held_in_memory(chunks: Iterator[bytes]) -> Part:
    content = b"".join(chunks)
    return Part(content, len(content), hashlib.md5(content, usedforsecurity=False).hexdigest())


class Spool:
    """A stream that is hashed before it reaches the disk, so the store's check covers the disk."""

    def __init__(self, chunks: Iterator[bytes], upload: Upload) -> None:
        self.size = upload.offset
        self._chunks = filter(None, chunks)
        self._scratch = upload.scratch
        self._ahead = memoryview(next(self._chunks, b""))

    @property
    def has_more(self) -> bool:
        return bool(self._ahead)

    def cut(self, limit: int) -> Part:
        """Write up to `limit` more bytes to a scratch file, and return that part."""
        path, start = self._scratch(), self.size
        digest = LongMd5()
        with os_errors(f"write the scratch file {path}"), open(path, "wb") as file:
            while self._ahead and (room := start + limit - self.size):
                piece = self._ahead[:room]
                digest.update(piece)
                require_space(Path(path), self.size - start, len(piece))
                file.write(piece)
                self.size += len(piece)
                self._ahead = self._ahead[room:] or memoryview(next(self._chunks, b""))
        return Part(str(path), self.size - start, digest.hexdigest())


class Body(io.BufferedReader):
    """A part as the content of a request, which knows how far that request has got."""

    def __init__(self, part: Part, throttle: Throttle | None) -> None:
        if isinstance(part.content, bytes):
            super().__init__(io.BytesIO(part.content))
        else:
            with os_errors(f"read the scratch file {part.content}"):
                super().__init__(io.FileIO(part.content))
        self._size = part.size
        self._throttle = throttle
        self.last_progress = time.monotonic()

    def __len__(self) -> int:
        return self._size

    def __bool__(self) -> bool:
        return True

    @property
    def is_unfinished(self) -> bool:
        """Return True if some of the content has surely not been sent."""
        return self.tell() < self._size

    def read(self, size: int | None = -1) -> bytes:
        if self._throttle and size and size > 0:
            size = min(size, self._throttle.piece, self._size - self.tell())
            self._throttle.spend(size)
        self.last_progress = time.monotonic()
        return super().read(size)
