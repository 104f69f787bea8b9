"""Runs other programs under a deadline, and ends them with all their children."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from filemover.errors import InDoubt, NeedsOperator, from_os_error
from filemover.secrets import mask
from filemover.units import format_duration

_LONGEST_LINE = 4096
_MOST_LINES = 1000
# With these, a child could speak to systemd in filemover's name.
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")

LogLine = Callable[[str], None]


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]
    folder: Path
    variables: Mapping[str, str] = field(repr=False)
    timeout: float

    @property
    def name(self) -> str:
        return self.arguments[0]

    def start(self, stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        inherited = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
        try:
            return subprocess.Popen(
                self.arguments,
                cwd=self.folder,
                env={**inherited, **self.variables},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            cause = from_os_error(error, f"run {self.name}").cause
            raise NeedsOperator(cause, "check its path, its mode and its #! line") from None

    def run(self, log: LogLine) -> None:
        """Raises NeedsOperator if it fails, and InDoubt if it is cut short."""
        process = self.start(subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT)
        assert process.stdout
        output = Relay(process.stdout, log)
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            end(process)
            raise InDoubt(f"{self.name} was ended after {format_duration(self.timeout)}") from None
        finally:
            output.finish()
        if status < 0:
            raise InDoubt(f"{self.name} was ended by signal {-status}")
        if status:
            raise NeedsOperator(
                f"{self.name} exited with status {status}{output.last_words()}",
                "its output is in the job log",
            )


def end(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Relay:
    """Passes what a program prints to the job log, as it comes."""

    def __init__(self, stream: IO[bytes], log: LogLine) -> None:
        self._last = ""
        self._thread = threading.Thread(target=self._relay, args=(stream, log), daemon=True)
        self._thread.start()

    def _relay(self, stream: IO[bytes], log: LogLine) -> None:
        with stream:
            for number, raw in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b"")):
                line = mask(raw.decode(errors="backslashreplace").rstrip())
                self._last = line or self._last
                if number < _MOST_LINES and line:
                    log(line)
                elif number == _MOST_LINES:
                    log(f"(only the first {_MOST_LINES} lines are logged)")

    def finish(self) -> None:
        # Not for ever: a daemon that the program started may keep the pipe open.
        self._thread.join(2)

    def last_words(self) -> str:
        return f": {self._last[:300]}" if self._last else ""
