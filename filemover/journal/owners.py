"""Who is alive. Each process locks one byte of a file, which the kernel frees when it dies."""

import fcntl
import os
import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FLOCK = struct.Struct("hhqqi")
# Bytes below this stand for rules, those above for owners.
_FIRST_OWNER = 2**40


def _byte(kind: int, offset: int) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, offset, 1, 0)


class Owners:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o640)
        self.me = _FIRST_OWNER + secrets.randbits(60)
        fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, _byte(fcntl.F_WRLCK, self.me))

    def is_alive(self, owner: int) -> bool:
        holder = fcntl.fcntl(self._descriptor, fcntl.F_OFD_GETLK, _byte(fcntl.F_WRLCK, owner))
        return owner == self.me or bool(_FLOCK.unpack(holder)[0] != fcntl.F_UNLCK)

    def require_alive(self) -> None:
        """The kernel keeps the lock of a paused process, so nobody can have taken it for dead."""

    @contextmanager
    def exclusive(self, rule: int) -> Iterator[None]:
        """Wait until no other thread or process is in this block for the rule."""
        descriptor = os.open(self._path, os.O_RDWR)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW, _byte(fcntl.F_WRLCK, rule))
            yield
        finally:
            os.close(descriptor)

    def close(self) -> None:
        os.close(self._descriptor)
