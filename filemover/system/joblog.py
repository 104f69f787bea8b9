"""The job log: one line for each event, as text or JSON."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from io import FileIO, TextIOWrapper
from itertools import filterfalse
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

from filemover.errors import os_errors
from filemover.system.secrets import mask
from filemover.text.names import printable
from filemover.text.units import format_duration, format_size

Fields = dict[str, Any]

_LEVELS = {"info": "INFO ", "warning": "WARN ", "error": "ERROR"}
_FOR_PEOPLE: dict[str, Callable[[Any], str]] = {
    "size": format_size,
    "took": lru_cache(maxsize=1)(format_duration),
}
# These fields can quote a server or a program, and so a secret.
_MASKED = {"cause", "remedy", "line"}


@lru_cache(maxsize=1)
def _time(second: int, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(second, zone).astimezone(zone).isoformat()


def _as_text(moment: str, level: str, rule: str | None, event: str, fields: Fields) -> str:
    line = f"{moment} {_LEVELS[level]} {rule or 'filemover'} {event}"
    for key, value in fields.items():
        if isinstance(value, str):
            if not value.isprintable() or " " in value or '"' in value or "\\" in value:
                value = '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
        elif key in _FOR_PEOPLE and value is not None:
            value = _FOR_PEOPLE[key](value)
        if value is not None and value != "":
            line += f" {key}={value}"
    return line


def _as_json(moment: str, level: str, rule: str | None, event: str, fields: Fields) -> str:
    return json.dumps({"time": moment, "level": level, "rule": rule, "event": event, **fields})


class _LogFile(WatchedFileHandler):
    """The log's file, which is reopened after a rotation without any signal."""

    def _open(self) -> TextIOWrapper:
        os.makedirs(os.path.dirname(self.baseFilename), exist_ok=True)
        file = FileIO(self.baseFilename, "a", opener=partial(os.open, mode=0o640))
        return TextIOWrapper(file, "utf-8", write_through=True)

    def write(self, lines: str) -> None:
        """Append finished lines in one system call, without the cost of a `LogRecord`."""
        with suppress(OSError):
            self._open().close()  # The rotated file stays in use until a new one can be opened.
            self.reopenIfNeeded()
        self.stream = self.stream or self._open()
        self.stream.write(lines)


class _Sink:
    def __init__(self) -> None:
        self.zone: tzinfo | None = None
        self.render = _as_text
        self._file: _LogFile | None = None
        self._lock = threading.Lock()

    def write(self, level: str, rule: str | None, event: str, each: Sequence[Fields]) -> None:
        for fields in filterfalse(_MASKED.isdisjoint, each):
            fields.update({key: mask(fields[key]) for key in _MASKED & fields.keys()})
        render = partial(self.render, _time(int(time.time()), self.zone), level, rule, event)
        self.emit("\n".join(map(render, each)) + "\n")

    def set_file(self, file: _LogFile | None) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = file

    def emit(self, line: str) -> None:
        with self._lock:
            for stream in filter(None, (sys.stderr, self._file)):
                with suppress(OSError):  # A log that cannot be written must not stop a transfer.
                    stream.write(line)


_sink = _Sink()


class Log:
    """The job log of one rule, or else of the service as a whole."""

    def __init__(self, rule: str | None = None) -> None:
        self._rule = rule

    def info(self, event: str, /, **fields: object) -> None:
        _sink.write("info", self._rule, event, [fields])

    def info_for_each(self, event: str, each: Sequence[Fields]) -> None:
        """Log one line for each set of fields, all in one write."""
        if each:
            _sink.write("info", self._rule, event, each)

    def warning(self, event: str, /, **fields: object) -> None:
        _sink.write("warning", self._rule, event, [fields])

    def error(self, event: str, /, **fields: object) -> None:
        _sink.write("error", self._rule, event, [fields])


def relay(lines: str) -> None:
    """Log lines that another process has formatted."""
    _sink.emit(lines)


def configure(path: Path | None, form: str, zone: tzinfo) -> None:
    """Set the log's file, format and time zone, also for logs in use. Raises MoverError."""
    with os_errors(f"open the job log {path}"):
        _sink.set_file(_LogFile(path) if path else None)
    _sink.render = _as_json if form == "json" else _as_text
    _sink.zone = zone
