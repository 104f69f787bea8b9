"""The values that pass between the engine, the backends and the steps."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

CHUNK_SIZE = 1024 * 1024

Chunks = Generator[bytes, None, None]
"""Content as a stream of chunks of about `CHUNK_SIZE` at most. Whoever opens it closes it."""


class Entry(NamedTuple):
    """A file as a store describes it.

    Paths use `/`. Bytes that are not UTF-8 stand in them as surrogates, as in `os.fsdecode`.
    """

    key: str
    """The store's identifier for the file: its path, unless two files can share a path."""
    path: str
    size: int | None
    """The size in bytes, or None if only reading the file tells."""
    mtime: float
    stamp: str
    """A text that changes whenever the content may have. It only says when to hash again."""
    md5: str | None = None
    """The content's MD5 in hex, only if the store itself guarantees it."""
    mode: int | None = None
    changed_at: float | None = None
    """The time of the last change by this machine's clock. Other clocks are not trusted."""
    writers_visible: bool = False


class Access(NamedTuple):
    """The permission bits of a file or folder, and the group that its group bits are for."""

    mode: int
    group: int | None = None


class Subfolder(NamedTuple):
    """A folder met in a listing."""

    path: str


class Item(NamedTuple):
    """A file between two steps: a relative path, and a lazy way to its content."""

    path: str
    open: Callable[[], Chunks]
    """Return the content. It may be called any number of times, from any thread."""
    size: int | None = None
    member: str = ""
    """The item's unique name within the source file, such as a zip member's. Renames keep it."""
    private: bool = False
    """True if the content was decrypted, so that by default not everyone may read it."""

    def filtered(self, path: str, transform: Callable[[Chunks], Chunks]) -> "Item":
        """Return this item under `path`, with its content passed through `transform`."""

        def open_filtered() -> Chunks:
            with closing(self.open()) as chunks:
                yield from transform(chunks)

        return self._replace(path=path, open=open_filtered, size=None)


class Finding(NamedTuple):
    """An error or warning for `filemover check` to show."""

    message: str
    is_error: bool = True
