"""Detects when the rules file has been saved."""

import os
from pathlib import Path

from filemover.backends.local import linux


class RulesFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: tuple[int, ...] | None = None
        self._last_seen = self._loaded = self._stamp()

    def has_changed(self) -> bool:
        """Return True if the file differs from what was loaded, and not from the previous call.

        A file that is still being saved may be valid, and lack its last steps.
        """
        before, self._last_seen = self._last_seen, self._stamp()
        return before is not None and before == self._last_seen != self._loaded

    def note_loading(self) -> None:
        self._loaded = self._last_seen

    def _stamp(self) -> tuple[int, ...] | None:
        """Return the file's stamp, or None if it is missing, or changed and open for writing."""
        try:
            status = os.stat(self._path)
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
            if stamp == self._loaded:
                return stamp
            with self._path.open("rb") as file:
                return None if linux.has_writer(file.fileno()) else stamp
        except OSError:
            return None
