"""An `ssh` process, whose input and output are one socket."""

import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory

from filemover.backends.sftp.ssh import LINGER_SECONDS
from filemover.system.processes import Program, end

# This script's input ends when filemover closes it or dies, even by kill -9.
_CLEANER = ("/bin/sh", "-c", 'read -r _; rm -rf -- "$0"')


@contextmanager
def socket_folder() -> Iterator[str]:
    """Yield a private folder, which is removed after the block or when filemover is killed."""
    with (
        TemporaryDirectory(prefix="filemover-", ignore_cleanup_errors=True) as folder,
        Program([*_CLEANER, folder], Path("/"), {}, 0).start(PIPE, DEVNULL, DEVNULL),
    ):
        yield folder


class Ssh:
    """It ends when its socket is closed, so it does not outlive a filemover that is killed."""

    def __init__(
        self, arguments: Sequence[str], variables: Mapping[str, str], timeout: float
    ) -> None:
        self.socket, theirs = socket.socketpair()
        self.log, log = socket.socketpair()
        with theirs, log:
            program = Program(arguments, Path("/"), variables, timeout)
            self._process = program.start(theirs.fileno(), theirs.fileno(), log.fileno())
        self.pid = self._process.pid
        self.socket.settimeout(timeout)
        self._draining: threading.Thread | None = None

    def begin_use(self) -> None:
        """Drop the rest of the log, which would otherwise fill up and stop ssh."""
        self._draining = threading.Thread(target=self._drain, daemon=True)
        self._draining.start()

    def _drain(self) -> None:
        with self.log:
            while self.log.recv(4096):
                pass

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def sendall(self, data: bytes) -> None:
        # The socket's own `sendall` would apply the timeout to the whole, and not to progress.
        unsent = memoryview(data)
        while unsent:
            unsent = unsent[self.socket.send(unsent) :]

    def recv(self, size: int) -> bytes:
        return self.socket.recv(size)

    def shutdown(self, how: int) -> None:
        self.socket.shutdown(how)

    def close(self) -> None:
        self.socket.close()
        if self._draining:
            self._draining.join(LINGER_SECONDS)
        else:
            self.log.close()
        if not self.has_ended:
            end(self._process)
