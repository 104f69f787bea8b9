"""The job log's file, which is reopened after a rotation without any signal."""

import os
from functools import partial
from io import FileIO, TextIOWrapper
from logging.handlers import WatchedFileHandler


class LogFile(WatchedFileHandler):
    def _open(self) -> TextIOWrapper:
        os.makedirs(os.path.dirname(self.baseFilename), exist_ok=True)
        file = FileIO(self.baseFilename, "a", opener=partial(os.open, mode=0o640))
        return TextIOWrapper(file, "utf-8", write_through=True)

    def write(self, lines: str) -> None:
        """Append finished lines in one system call, without the cost of a `LogRecord`."""
        self.reopenIfNeeded()
        self.stream = self.stream or self._open()  # A failed reopening leaves no stream.
        self.stream.write(lines)
