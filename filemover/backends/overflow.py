"""Room for an answer that must be whole before it is used, and may not fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from filemover.errors import TryLater
from filemover.model import CHUNK_SIZE


@contextmanager
def overflow_file(what: str) -> Iterator[IO[bytes]]:
    """It goes to disk once it is large. Raises TryLater: NotFound would speak of the server."""
    try:
        with SpooledTemporaryFile(CHUNK_SIZE) as file:
            yield file
    except OSError as error:
        raise TryLater(
            f"cannot keep {what} in a temporary file: {error.strerror}",
            "make room in /tmp, or set TMPDIR to a writable folder",
        ) from None
