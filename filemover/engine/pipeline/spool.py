"""A batch's private folder, for scratch files and for content that is needed more than once."""

import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from filemover.errors import os_errors
from filemover.model import Chunks, Item
from filemover.system.spool_space import SpoolFull, require_space
from filemover.system.streams import write_file
from filemover.text import names

_LONGEST_NAME = 255
_MOST_REMEMBERED = 10_000

# The size at which a copy ran out of space, by spool, transfer and output.
_too_large: dict[tuple[Path, int, str], int] = {}


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()
        self._copies: dict[Callable[[], Chunks], Path] = {}
        self._locks: dict[Callable[[], Chunks], threading.Lock] = {}
        self.is_used = False

    def scratch(self) -> Path:
        """Return a new name in the spool. Raise SpoolFull if only the journal's reserve is free."""
        self.is_used = True
        _make(self._folder)
        path = self._folder / str(next(self._numbers))
        _require_space(path, 1)
        return path

    def copy_of(self, item: Item, write: Callable[[Path, Item], None], transfer: int = 0) -> Path:
        """Return a file with the item's content. `write` makes it once, however many threads ask.

        If a `transfer`'s item did not fit, it is not made again until there is space for more.
        """
        with self._locks.setdefault(item.open, threading.Lock()):
            if item.open not in self._copies:
                _make(folder := self.scratch())
                # The copy keeps the item's name, since commands may depend on the extension.
                name = names.to_bytes(names.split(item.path)[1])[-_LONGEST_NAME:]
                path = folder / names.from_bytes(name)
                key = (self._folder.parent, transfer, item.path)
                _require_space(path, _too_large.get(key, 0))
                _too_large.pop(key, None)
                try:
                    write(path, item)
                except SpoolFull as error:
                    if len(_too_large) >= _MOST_REMEMBERED:
                        _too_large.clear()
                    if transfer and error.size != item.size:
                        _too_large[key] = error.size
                    raise
                self._copies[item.open] = path
            return self._copies[item.open]

    def forget(self, item: Item) -> None:
        """Have the item's copy made anew if it is needed again."""
        self._copies.pop(item.open, None)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def write_item(path: Path, item: Item) -> None:
    write_file(path, item.open(), item.size)


def _require_space(path: Path, size: int) -> None:
    with suppress(OSError):  # The write itself will report the error.
        require_space(path, 0, size)


def _make(folder: Path) -> None:
    with os_errors(f"make the spool folder {folder}"):
        folder.mkdir(0o700, exist_ok=True)
