"""Which processes are alive, and so may keep what they have claimed."""

import fcntl
import os
import secrets
import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

_FLOCK = struct.Struct("hhqqi")
# Bytes below this stand for rules, those above for owners.
_FIRST_OWNER = 2**40
_FIRST_COMMAND_LOCK = 2**34
_TO_THE_END = 0
_SERVICES_FILE = "services.lock"


class Owners(ABC):
    me: int

    @abstractmethod
    def is_alive(self, owner: int) -> bool:
        """Return True if the owner is alive. After a False, its `require_alive` fails."""

    @abstractmethod
    def require_alive(self, claim: str | None) -> None:
        """Raise JournalError unless this process and the claim are safe for a while yet."""

    @abstractmethod
    def exclusive(self, rule: int) -> AbstractContextManager[None]:
        """Wait until no other thread or process is in this block for the rule."""

    @abstractmethod
    def command_lock(self, rule: int) -> AbstractContextManager[None]:
        """Wait until no other process or host is running one of the rule's commands."""

    @abstractmethod
    def close(self) -> None: ...


def new_owner() -> int:
    return _FIRST_OWNER + secrets.randbits(60)


def _lock_on(start: int, length: int = 1, kind: int = fcntl.F_WRLCK) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, start, length, 0)


def is_locked(descriptor: int, start: int, length: int = 1) -> bool:
    """Return True if a lock taken through another opening of the file covers any of these bytes."""
    holder = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _lock_on(start, length))
    return bool(_FLOCK.unpack(holder)[0] != fcntl.F_UNLCK)


def is_in_use(path: Path) -> bool:
    """Return True if any process holds a lock in the owners' file."""
    with path.open("rb") as file:
        return is_locked(file.fileno(), 0, _TO_THE_END)


@contextmanager
def sole_use(path: Path) -> Iterator[None]:
    """Keep all owners out for the block. Raise BlockingIOError if there is one."""
    with path.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, _lock_on(0, _TO_THE_END))
        yield


@contextmanager
def serving(state_dir: Path, rules_file: str) -> Iterator[None]:
    """Let other processes see, for the length of the block, that a service runs this file."""
    with open(os.open(state_dir / _SERVICES_FILE, os.O_CREAT, 0o640), "rb") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, _lock_on(_byte_of(rules_file), kind=fcntl.F_RDLCK))
        yield


def is_served(state_dir: Path, rules_file: str) -> bool:
    with suppress(OSError), (state_dir / _SERVICES_FILE).open("rb") as file:
        return is_locked(file.fileno(), _byte_of(rules_file))
    return False


def _byte_of(rules_file: str) -> int:
    return zlib.crc32(os.fsencode(rules_file))


class FileLocks(Owners):
    """The owners on one host. Each process locks a byte, which the kernel frees when it dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o640)
        self.me = new_owner()
        fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, _lock_on(self.me))

    def place(self) -> str:
        """Return a value that is the same for just the processes that see each other's locks."""
        status = os.fstat(self._descriptor)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}:{status.st_dev}:{status.st_ino}"

    def is_alive(self, owner: int) -> bool:
        return owner == self.me or is_locked(self._descriptor, owner)

    def require_alive(self, claim: str | None) -> None:
        """Do nothing, since a paused process keeps its lock and cannot be taken for dead."""

    @contextmanager
    def exclusive(self, rule: int) -> Iterator[None]:
        descriptor = os.open(self._path, os.O_RDWR)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW, _lock_on(rule))
            yield
        finally:
            os.close(descriptor)

    def command_lock(self, rule: int) -> AbstractContextManager[None]:
        return self.exclusive(_FIRST_COMMAND_LOCK + rule)

    def close(self) -> None:
        os.close(self._descriptor)
