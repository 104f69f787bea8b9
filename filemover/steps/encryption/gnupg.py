"""GnuPG, run in a private home folder that leaves no file or process behind."""

import os
import selectors
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from filemover.errors import NeedsOperator, os_errors
from filemover.system.processes import Exit, LogLine, Program, end

_TIMEOUT = 120.0
_CLEANING_TIME = 10.0
_MOST_STATUS_LINES = 1000
_GPG = (
    *("gpg", "--no-options", "--no-tty", "--quiet", "--disable-dirmngr", "--no-autostart"),
    # The key files are the whole of the trust, and nothing is written once they are imported.
    *("--trust-model=always", "--no-auto-check-trustdb", "--no-random-seed-file", "--lock-never"),
    "--pinentry-mode=loopback",
)
_AGENT = (
    *("gpg-agent", "--quiet", "--disable-scdaemon", "--auto-expand-secmem"),
    # The default count would spend up to half a second on the passphrase for each file.
    "--s2k-count=65536",
    # The agent stays in the process group of the command that follows.
    *("--no-detach", "--daemon", "--"),
)
# This script's input ends when filemover releases the home or dies, even by kill -9.
_CLEANER = """
trap '' HUP INT TERM
echo ready
exec >/dev/null 2>&1
read -r _
kill 0
gpgconf --remove-socketdir
rm -rf -- "$GNUPGHOME"
"""


@dataclass(frozen=True)
class Report:
    """The status lines and the exit status of one run of gpg."""

    lines: dict[str, list[list[str]]]
    exit: Exit

    def has(self, *keywords: str) -> bool:
        return any(keyword in self.lines for keyword in keywords)

    def all(self, keyword: str) -> list[list[str]]:
        """Return the arguments of each status line with this keyword."""
        return self.lines.get(keyword, [])


@dataclass(frozen=True)
class Home:
    folder: Path
    passphrase: str = field(repr=False)

    def program(self, *arguments: str) -> Program:
        variables = {"GNUPGHOME": str(self.folder), "LC_ALL": "C"}
        return Program(arguments, Path("/"), variables, _TIMEOUT, progress_extends_timeout=True)

    def stream(
        self, arguments: Sequence[str], chunks: Iterator[bytes], log: LogLine
    ) -> Generator[bytes, None, Report]:
        """Yield gpg's output for `chunks`. The caller must check the `Report` that is returned."""
        with ExitStack() as stack:
            with os_errors("run gpg"):
                passphrase = stack.enter_context(_in_memory(self.passphrase))
                status, lines = stack.enter_context(_status_pipe())
            options = (f"--passphrase-fd={passphrase}", f"--status-fd={status}")
            gpg = self.program(*_GPG, *options, *arguments)
            ended = yield from replace(gpg, descriptors=(passphrase, status)).stream(chunks, log)
        if ended.status < 0:
            raise NeedsOperator(str(ended))
        return Report(lines, ended)

    def run(self, arguments: Sequence[str], content: bytes = b"") -> tuple[bytes, Report]:
        stream = self.stream(arguments, iter([content]), lambda _: None)
        output = b""
        try:
            while True:
                output += next(stream)
        except StopIteration as stop:
            return output, stop.value


@contextmanager
def _in_memory(text: str) -> Iterator[int]:
    with open(os.memfd_create("passphrase"), "wb", buffering=0) as file:
        file.write(os.fsencode(text) + b"\n")
        file.seek(0)
        yield file.fileno()


@contextmanager
def _status_pipe() -> Iterator[tuple[int, dict[str, list[list[str]]]]]:
    """Collect status lines apart from standard error, where a file's text could forge them."""
    lines: dict[str, list[list[str]]] = {}
    reading, writing = os.pipe()

    def collect() -> None:
        with open(reading, encoding="ascii", errors="replace", newline="\n") as pipe:
            for line in pipe:
                _, keyword, *arguments = line.split()
                if len(seen := lines.setdefault(keyword, [])) < _MOST_STATUS_LINES:
                    seen.append(arguments)

    collector = threading.Thread(target=collect, daemon=True)
    collector.start()
    try:
        yield writing, lines
    finally:
        os.close(writing)
        collector.join(_TIMEOUT)


@contextmanager
def private_home(passphrase: str, *, with_agent: bool) -> Iterator[Home]:
    """Yield an empty home, with an agent if secret keys need one. Raises MoverError."""
    for name in ("gpg", "gpg-agent") if with_agent else ("gpg",):
        if not shutil.which(name):
            raise NeedsOperator(f"{name} is not installed", "install GnuPG 2.2 or later")
    # In memory no key survives a power cut, and both paths are short enough for a socket.
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else "/tmp"
    with os_errors(f"make a folder for gpg in {parent}"):
        home = Home(Path(tempfile.mkdtemp(prefix="filemover-gpg-", dir=parent)), passphrase)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home.folder, ignore_errors=True)
        program = home.program(*(_AGENT if with_agent else ()), "/bin/sh", "-c", _CLEANER)
        cleaner = program.start(subprocess.PIPE, subprocess.PIPE, subprocess.PIPE)
        stack.callback(_stop_cleaner, cleaner)
        _await_ready(cleaner)
        yield home


def _await_ready(cleaner: subprocess.Popen[bytes]) -> None:
    assert cleaner.stdout and cleaner.stderr
    with cleaner.stdout, cleaner.stderr, selectors.PollSelector() as selector:
        selector.register(cleaner.stdout, selectors.EVENT_READ)
        if selector.select(_TIMEOUT) and cleaner.stdout.readline():
            return
        end(cleaner)
        said = " ".join(cleaner.stderr.read().decode(errors="replace").split())
    raise NeedsOperator(f"gpg-agent did not start: {said}", "check the installation of GnuPG")


def _stop_cleaner(cleaner: subprocess.Popen[bytes]) -> None:
    assert cleaner.stdin
    cleaner.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        cleaner.wait(_CLEANING_TIME)
    end(cleaner)
