"""Ways to cut, read, write and use up a stream of bytes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from filemover.errors import TryLater, from_os_error, os_errors
from filemover.model import CHUNK_SIZE, Chunks
from filemover.system.spool_space import require_space


def sliced(chunks: Iterable[bytes], size: int) -> Chunks:
    """Yield pieces of at most `size` bytes, none of them empty, without holding any back."""
    for chunk in chunks:
        for start in range(0, len(chunk), size):
            yield chunk[start : start + size]


def blocks(chunks: Iterable[bytes], size: int) -> Chunks:
    """Yield pieces of exactly `size` bytes, then one shorter piece, which may be empty."""
    pending = bytearray()
    for chunk in chunks:
        rest = memoryview(chunk)
        while len(rest) >= (missing := size - len(pending)):
            yield b"".join((pending, rest[:missing]))
            pending, rest = bytearray(), rest[missing:]
        pending += rest
    yield bytes(pending)


class Cut:
    """The first `size` bytes of a stream. After they are read, `rest` gives the others."""

    def __init__(self, chunks: Iterator[bytes], size: int) -> None:
        self._chunks = chunks
        self._left = size
        self._beyond = b""

    def __iter__(self) -> Iterator[bytes]:
        while self._left and (chunk := next(self._chunks, None)) is not None:
            piece, self._beyond = chunk[: self._left], chunk[self._left :]
            self._left -= len(piece)
            yield piece

    def rest(self) -> Iterator[bytes]:
        return filter(None, chain([self._beyond], self._chunks))


def drain(chunks: Iterable[bytes]) -> None:
    """Read the rest of a stream, since some errors are raised only at its end."""
    for _ in chunks:
        pass


def md5_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def read_file(path: Path) -> Chunks:
    with os_errors(f"read the spool file {path}"), path.open("rb", buffering=0) as file:
        yield from iter(lambda: file.read(CHUNK_SIZE), b"")


def write_file(path: Path, chunks: Chunks, size: int | None = None) -> None:
    """Write a whole file in the state folder, or none. Raises SpoolFull to spare the journal.

    If `size` is known, a file that cannot fit is refused before anything is read.
    """
    try:
        with closing(chunks), path.open("wb") as file:
            require_space(path, 0, size or 0)
            for chunk in chunks:
                require_space(path, file.tell(), len(chunk))
                file.write(chunk)
    except BaseException as error:
        with suppress(OSError):
            path.unlink()
        if isinstance(error, OSError):
            raise from_os_error(error, f"write the spool file {path}") from None
        raise


@contextmanager
def overflow_file(what: str) -> Iterator[IO[bytes]]:
    """Yield a buffer that moves to disk once it is large. Its failures are TryLater."""
    try:
        with SpooledTemporaryFile(CHUNK_SIZE) as file:
            yield file
    except OSError as error:
        raise TryLater(
            f"cannot keep {what} in a temporary file: {error.strerror}",
            "make room in /tmp, or set TMPDIR to a writable folder",
        ) from None
