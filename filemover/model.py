"""The values that pass between the engine, the backends and the steps."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

CHUNK_SIZE = 1024 * 1024

Chunks = Generator[bytes, None, None]
"""Content as a stream of pieces of about `CHUNK_SIZE` at most. Whoever opens it closes it."""


class Entry(NamedTuple):
    """A file as a store describes it.

    Paths use `/`. Bytes that are not UTF-8 stand in them as surrogates, as in `os.fsdecode`.
    """

    key: str
    """What the store knows the file by: its path, unless two files can share one."""
    path: str
    size: int | None
    """None where only reading tells."""
    mtime: float
    stamp: str
    """Changes whenever the content may have. It only says when to hash again."""
    md5: str | None = None
    """In hex, and only where the store itself vouches for it."""
    mode: int | None = None
    changed_at: float | None = None
    """The last change by this machine's clock. Another machine's clock is not trusted."""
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
    """May be called any number of times, from any thread."""
    size: int | None = None
    member: str = ""
    """Which member of the source file this is, whatever it is named later. Unique within it."""
    private: bool = False
    """It was decrypted, so by default not everyone may read it."""

    def filtered(self, path: str, transform: Callable[[Chunks], Chunks]) -> "Item":
        """This item under `path`, with its content passed through `transform`."""

        def open_filtered() -> Chunks:
            with closing(self.open()) as chunks:
                yield from transform(chunks)

        return self._replace(path=path, open=open_filtered, size=None)


class Finding(NamedTuple):
    """Something that `filemover check` has to say."""

    message: str
    is_error: bool = True
