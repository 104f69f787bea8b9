"""The packets of SFTP version 3 (draft-ietf-secsh-filexfer-02), and OpenSSH's extensions."""

from enum import IntEnum
from typing import NamedTuple

from filemover.model import Entry

VERSION = 3

FSYNC = b"fsync@openssh.com"
LIMITS = b"limits@openssh.com"
POSIX_RENAME = b"posix-rename@openssh.com"
STATVFS = b"statvfs@openssh.com"

FOR_READING, FOR_WRITING, CREATE, TRUNCATE, EXCLUSIVE = 0x1, 0x2, 0x8, 0x10, 0x20
_HAS_SIZE, _HAS_OWNER, _HAS_MODE, _HAS_TIMES, _HAS_MORE = 0x1, 0x2, 0x4, 0x8, 0x80000000


class Request(IntEnum):
    INIT = 1
    OPEN = 3
    CLOSE = 4
    READ = 5
    WRITE = 6
    LSTAT = 7
    FSTAT = 8
    SETSTAT = 9
    FSETSTAT = 10
    OPENDIR = 11
    READDIR = 12
    REMOVE = 13
    MKDIR = 14
    RMDIR = 15
    REALPATH = 16
    STAT = 17
    RENAME = 18
    EXTENDED = 200


class Reply(IntEnum):
    VERSION = 2
    STATUS = 101
    HANDLE = 102
    DATA = 103
    NAME = 104
    ATTRIBUTES = 105
    EXTENDED = 201


class Status(IntEnum):
    OK = 0
    EOF = 1
    NO_SUCH_FILE = 2
    DENIED = 3
    FAILURE = 4
    BAD_MESSAGE = 5
    NO_CONNECTION = 6
    CONNECTION_LOST = 7
    UNSUPPORTED = 8
    # These belong to later versions, but some servers send them anyway.
    NO_SUCH_PATH = 10
    EXISTS = 11
    NO_SPACE = 14
    OVER_QUOTA = 15


class Malformed(Exception):
    """The server sent something that is not SFTP."""


class Refusal(Exception):
    """The server answered a request with a status other than OK."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message or f"status {status}")
        self.status = status
        self.missing = status in (Status.NO_SUCH_FILE, Status.NO_SUCH_PATH)
        self.forbidden = status in (Status.DENIED, Status.UNSUPPORTED)


class Attributes(NamedTuple):
    """A file's attributes. A server may leave out any of them."""

    size: int | None
    mode: int | None
    mtime: int | None
    owner: int | None
    group: int | None

    @property
    def stamp(self) -> str:
        return f"{self.size}:{self.mtime}"

    def entry(self, path: str) -> Entry:
        mode = None if self.mode is None else self.mode & 0o777
        return Entry(path, path, self.size, self.mtime or 0, self.stamp, mode=mode)


def pack(kind: Request, *fields: int | bytes) -> bytes:
    """Build a packet. A number takes 32 bits, and a string is led by its length."""
    parts = [kind.to_bytes()]
    for field in fields:
        parts += [field.to_bytes(4)] if isinstance(field, int) else [len(field).to_bytes(4), field]
    return b"".join([sum(map(len, parts)).to_bytes(4), *parts])


def offset_fields(offset: int) -> tuple[int, int]:
    return divmod(offset, 2**32)


def attribute_fields(mode: int | None = None) -> tuple[int, ...]:
    return (0,) if mode is None else (_HAS_MODE, mode)


def time_fields(mtime: float) -> tuple[int, ...]:
    seconds = min(int(mtime), 2**32 - 1)
    return _HAS_TIMES, seconds, seconds


def owner_fields(owner: int, group: int) -> tuple[int, ...]:
    return _HAS_OWNER, owner, group


class Packet:
    """A reply, read field by field. Reading past its end raises Malformed."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._position = 0
        self.kind = self._take(1)[0]
        self.number = self.int32()

    @property
    def has_more(self) -> bool:
        return self._position < len(self._body)

    def int32(self) -> int:
        return int.from_bytes(self._take(4))

    def int64(self) -> int:
        return int.from_bytes(self._take(8))

    def string(self) -> bytes:
        return self._take(self.int32())

    def attributes(self) -> Attributes:
        flags = self.int32()
        size = self.int64() if flags & _HAS_SIZE else None
        owner, group = (self.int32(), self.int32()) if flags & _HAS_OWNER else (None, None)
        mode = self.int32() if flags & _HAS_MODE else None
        mtime = (self.int32(), self.int32())[1] if flags & _HAS_TIMES else None
        for _ in range(2 * self.int32() if flags & _HAS_MORE else 0):
            self.string()
        return Attributes(size, mode, mtime, owner, group)

    def names(self) -> list[tuple[bytes, bytes, Attributes]]:
        """Read a list of files, each with its name, its `ls -l` line and its attributes."""
        return [(self.string(), self.string(), self.attributes()) for _ in range(self.int32())]

    def numbers(self) -> list[int]:
        return [self.int64() for _ in range((len(self._body) - self._position) // 8)]

    def rest(self) -> bytes:
        return self._take(len(self._body) - self._position)

    def extensions(self) -> dict[bytes, bytes]:
        found = {}
        while self.has_more:
            name = self.string()
            found[name] = self.string()
        return found

    def refusal(self) -> Refusal:
        status = self.int32()
        return Refusal(status, self.string().decode(errors="replace") if self.has_more else "")

    def _take(self, length: int) -> bytes:
        start, self._position = self._position, self._position + length
        if self._position > len(self._body):
            raise Malformed
        return self._body[start : self._position]
