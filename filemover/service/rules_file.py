"""Detects when the rules file, or one that it includes, has been saved, added or removed."""

import os
from itertools import islice
from pathlib import Path

from filemover.backends.local import linux
from filemover.config.includes import MAX_FILES, includes_of
from filemover.rules.include import Include

Stamp = tuple[int, ...]


class RulesFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._includes: tuple[Stamp, list[Include]] = ((), [])
        """The main file's stamp, and what it included then. That holds after a refused reload."""
        self._loaded: dict[Path, Stamp] | None = None
        self._last_seen = self._loaded = self._stamps()

    def has_changed(self) -> bool:
        """Return True if the files differ from what was loaded, and not from the previous call.

        A file that is still being saved may be valid, and lack its last steps.
        """
        before, self._last_seen = self._last_seen, self._stamps()
        return before is not None and before == self._last_seen != self._loaded

    def note_loading(self) -> None:
        self._loaded = self._last_seen

    def _stamps(self) -> dict[Path, Stamp] | None:
        """Return each file's stamp, or None if the main one is missing or any is being written."""
        if not (main := _stamp(self._path)):
            return None
        if main != self._includes[0]:
            self._includes = main, includes_of(self._path)
        stamps = {
            path: _stamp(path)
            for include in self._includes[1]
            for path in islice(include.files(), MAX_FILES + 1)
        } | {self._path: main}
        loaded = self._loaded or {}
        changed = (path for path, stamp in stamps.items() if stamp != loaded.get(path))
        return None if any(map(_has_writer, changed)) else stamps


def _stamp(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    # The mode and owner count, so that a file is tried again once it has been made readable.
    access = status.st_mode, status.st_uid, status.st_gid
    return status.st_ino, status.st_size, status.st_mtime_ns, *access


def _has_writer(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(linux.has_writer(file.fileno()))
    except OSError:
        return False  # The reload will say why the file cannot be read.
