"""A batch's private folder, for scratch files and for content that is needed more than once."""

import shutil
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path

from filemover import names
from filemover.errors import from_os_error
from filemover.model import Chunks, Item

_LONGEST_NAME = 255


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()
        self._copies: dict[Callable[[], Chunks], Path] = {}
        self._turns: dict[Callable[[], Chunks], threading.Lock] = {}

    def scratch(self) -> Path:
        _make(self._folder)
        return self._folder / str(next(self._numbers))

    def copy_of(self, item: Item, write: Callable[[Path, Item], None]) -> Path:
        """`write` is called only once for an item, however many threads ask."""
        with self._turns.setdefault(item.open, threading.Lock()):
            if item.open not in self._copies:
                _make(folder := self.scratch())
                # Under its own name, since commands go by the extension.
                name = names.to_bytes(names.split(item.path)[1])[-_LONGEST_NAME:]
                write(path := folder / names.from_bytes(name), item)
                self._copies[item.open] = path
            return self._copies[item.open]

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _make(folder: Path) -> None:
    try:
        folder.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise from_os_error(error, f"make the spool folder {folder}") from None
