"""Other programs, run under a deadline and ended with all their children."""

import fcntl
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from filemover.errors import InDoubt, NeedsOperator, from_os_error
from filemover.model import CHUNK_SIZE, Chunks
from filemover.system.secrets import mask
from filemover.system.streams import drain
from filemover.text.units import format_duration

_LONGEST_LINE = 4096
_MOST_READ_OF_A_LINE = 16 * _LONGEST_LINE
_MOST_LINES = 1000
_LONGEST_POLL = 3600.0
_EXIT_TIMEOUT = 5.0
# With these variables, a child could speak to systemd in filemover's name.
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")

LogLine = Callable[[str], None]


class Exit(NamedTuple):
    """How a program ended."""

    program: str
    status: int
    """The exit status, or the negative number of the signal that ended the program."""
    last_line: str

    def __str__(self) -> str:
        if self.status < 0:
            return f"{self.program} was ended by signal {-self.status}"
        return f"{self.program} exited with status {self.status}{self.last_line}"

    def require_success(self) -> None:
        if self.status:
            raise NeedsOperator(str(self), "its output is in the job log")


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]
    folder: Path
    variables: Mapping[str, str] = field(repr=False)
    timeout: float
    descriptors: Sequence[int] = ()
    """The open files that the program inherits, beside the standard three."""
    progress_extends_timeout: bool = False
    """True if `stream` counts only the time in which the program neither reads nor writes."""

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
                pass_fds=self.descriptors,
                start_new_session=True,
            )
        except OSError as error:
            cause = from_os_error(error, f"run {self.name}").cause
            raise NeedsOperator(cause, "check its path, its mode and its #! line") from None

    def run(self, log: LogLine) -> None:
        """Run the program. Raise NeedsOperator if it fails, and InDoubt if it is killed."""
        process = self.start(subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT)
        assert process.stdout
        output = OutputLogger(process.stdout, log)
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            end(process)
            raise InDoubt(f"{self.name} was ended after {format_duration(self.timeout)}") from None
        finally:
            output.finish()
        ended = Exit(self.name, status, output.last_line())
        if status < 0:
            raise InDoubt(str(ended))
        ended.require_success()

    def stream(self, chunks: Iterator[bytes], log: LogLine) -> Generator[bytes, None, Exit]:
        """Yield the program's output for `chunks`. The caller must check the returned `Exit`.

        `chunks` is read by the calling thread alone, so its errors pass through, and the caller
        closes it. Raises NeedsOperator at the deadline. No process of its group is left running.
        """
        process = self.start(subprocess.PIPE, subprocess.PIPE, subprocess.PIPE)
        assert process.stdin and process.stdout and process.stderr
        messages = OutputLogger(process.stderr, log)
        deadline = _Deadline(self)
        try:
            yield from _exchange(chunks, process.stdin, process.stdout, deadline)
            status = process.wait(deadline.left())
        except subprocess.TimeoutExpired:
            raise deadline.error() from None
        finally:
            # Kill it before closing its input, which it would take for the end of a whole file.
            end(process)
            process.stdin.close()
            process.stdout.close()
            messages.finish()
        if not status:
            drain(chunks)
        return Exit(self.name, status, messages.last_line())


class _Deadline:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._start = time.monotonic()

    def note_progress(self) -> None:
        if self._program.progress_extends_timeout:
            self._start = time.monotonic()

    def left(self) -> float:
        """Return the seconds that are left, or raise TimeoutExpired."""
        left = self._start + self._program.timeout - time.monotonic()
        if left <= 0:
            raise subprocess.TimeoutExpired(self._program.name, self._program.timeout)
        return left

    def error(self) -> NeedsOperator:
        cause = f"{self._program.name} was ended after {format_duration(self._program.timeout)}"
        if self._program.progress_extends_timeout:
            return NeedsOperator(f"{cause} without progress")
        return NeedsOperator(cause, "raise its timeout if it needs longer")


def _exchange(
    chunks: Iterator[bytes], stdin: IO[bytes], stdout: IO[bytes], deadline: _Deadline
) -> Chunks:
    """Write and read as each pipe allows, so that neither side can block the other."""
    poller = select.poll()
    for pipe, event in ((stdin, select.POLLOUT), (stdout, select.POLLIN)):
        poller.register(pipe, event)
        os.set_blocking(pipe.fileno(), False)
        # A roomy pipe keeps the program busy while this thread serves the other steps.
        with suppress(PermissionError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, CHUNK_SIZE)
    pieces = filter(None, chunks)
    unsent = memoryview(b"")
    received = bytearray()
    output = stdout.fileno()
    while not (stdin.closed and stdout.closed):
        for descriptor, _ in poller.poll(min(deadline.left(), _LONGEST_POLL) * 1000):
            if descriptor == output:
                piece = os.read(descriptor, CHUNK_SIZE - len(received))
                received += piece
                if not piece:
                    poller.unregister(stdout)
                    stdout.close()
            else:
                unsent = unsent or memoryview(next(pieces, b""))
                if sent := _send(descriptor, unsent):
                    unsent = unsent[sent:]
                else:
                    poller.unregister(stdin)
                    stdin.close()
            if received and (len(received) == CHUNK_SIZE or stdout.closed):
                yield bytes(received)
                received.clear()
            deadline.note_progress()


def _send(descriptor: int, content: memoryview) -> int:
    """Return the number of bytes written: 0 only without content, or without a reader."""
    try:
        return os.write(descriptor, content)
    except BrokenPipeError:
        return 0


def end(process: subprocess.Popen[bytes]) -> None:
    """Kill a process group. Give up if it is another user's, or is stuck on a dead share."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_TIMEOUT)


def _start_of_line(stream: IO[bytes]) -> bytes:
    start = rest = stream.readline(_MOST_READ_OF_A_LINE)
    while rest and not rest.endswith(b"\n"):
        rest = stream.readline(_MOST_READ_OF_A_LINE)
    return start


class OutputLogger:
    """A thread that passes a program's output to the job log as it comes."""

    def __init__(self, stream: IO[bytes], log: LogLine) -> None:
        self._last = ""
        self._thread = threading.Thread(target=self._relay, args=(stream, log), daemon=True)
        self._thread.start()

    def _relay(self, stream: IO[bytes], log: LogLine) -> None:
        with stream:
            for number, raw in enumerate(iter(lambda: _start_of_line(stream), b"")):
                # Mask the line before cutting it, since a cut could leave half a secret.
                line = mask(raw.decode(errors="backslashreplace"))[:_LONGEST_LINE].rstrip()
                self._last = line or self._last
                if number < _MOST_LINES and line:
                    log(line)
                elif number == _MOST_LINES:
                    log(f"(only the first {_MOST_LINES} lines are logged)")

    def finish(self) -> None:
        # The wait is limited, since a daemon that the program started may keep the pipe open.
        self._thread.join(2)

    def last_line(self) -> str:
        return f": {self._last[:300]}" if self._last else ""
