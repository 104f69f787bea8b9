"""The step `untar`."""

import os
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, BinaryIO, cast

from filemover.errors import BadContent, os_errors
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.steps.base import Context, judging, limited
from filemover.steps.compress import format_of
from filemover.steps.unpacking import PackedFile, Unpack, as_items, refusal, safe_path
from filemover.text import names

# `max_files` counts neither folders nor long names and attributes, so these bound them.
_HEADER_ALLOWANCE, _HEADERS_PER_FILE = 1024 * 1024, 4096
_LARGEST_HEADER = 64 * 1024
_END_SIZE = 2 * tarfile.BLOCKSIZE
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


class Untar(Unpack):
    """Replaces a tar archive, compressed or not, with the files in it. Others pass through."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        packing = format_of(item.path)
        path = (packing and packing.unpacked_path(item.path)) or item.path
        if not path.lower().endswith(".tar"):
            return [item]
        allowance = _HEADER_ALLOWANCE + _HEADERS_PER_FILE * self.max_files

        def decompress(chunks: Chunks) -> Chunks:
            assert packing
            with judging(chunks):
                content = packing.decompress(chunks, item.path)
                yield from limited(content, self.max_size, item.path, spare=allowance)

        spooled = context.spool(item.filtered(path, decompress) if packing else item)
        with os_errors(f"unpack {item.path}"):
            file = context.hold(spooled.open("rb"))
            headers = _HeaderReader(file, item.path, allowance, self.too_many(item.path))
            files = self.accepted(item.path, _files(file, headers, item.path))
        return as_items(item, files, private=False)


class _HeaderReader:
    """The archive as `tarfile` sees it, which would read a header of any size into memory."""

    def __init__(self, file: BinaryIO, path: str, allowance: int, too_many: BadContent) -> None:
        self.seek, self.tell = file.seek, file.tell
        self._file, self._path = file, path
        self._left, self._too_many = allowance, too_many

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_HEADER:
            raise _damaged(self._path, "a name or its attributes take over 64 KiB")
        self._left -= size
        if self._left < 0:
            raise self._too_many
        return self._file.read(size)


def _files(file: BinaryIO, headers: _HeaderReader, archive: str) -> Iterator[PackedFile]:
    for member in _members(file, headers, archive):
        if member.isdir():
            continue
        if member.issym() or member.islnk():
            raise refusal(archive, member.name, "is a link")
        if not member.isreg():
            raise refusal(archive, member.name, "is a device, a pipe or another special file")
        if member.issparse():
            raise refusal(archive, member.name, "is stored as a sparse file")
        path = safe_path(archive, member.name)
        if not _is_mac_metadata(file, member):
            content = _Range(file, member.offset_data, member.size, archive)
            yield PackedFile(path, member.size, content)


def _members(file: BinaryIO, headers: _HeaderReader, archive: str) -> Iterator[tarfile.TarInfo]:
    """Yield every entry, and raise unless the archive's proper end follows the last."""
    reader = cast("IO[bytes]", headers)
    try:
        with tarfile.TarFile(fileobj=reader, encoding="utf-8") as tar:
            while member := tar.next():
                # `tarfile` keeps every header, with all its attributes.
                tar.members.clear()  # type: ignore[attr-defined]
                if member.size < 0:
                    raise _damaged(archive, f"{member.name!r} has a negative size")
                yield member
            end = tar.offset
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
        raise _damaged(archive, "it is cut short, or is not a tar file") from None
    # `tarfile` ends without an error at a header that is missing, cut or damaged.
    rest = os.fstat(file.fileno()).st_size - end
    if rest < _END_SIZE:
        raise _damaged(archive, "it is cut short")
    if any(chunk.strip(b"\0") for chunk in _Range(file, end, rest, archive)()):
        raise _damaged(archive, f"byte {end:,} starts neither a file nor the end")


def _is_mac_metadata(file: BinaryIO, member: tarfile.TarInfo) -> bool:
    """Return True for the `._` file in which macOS's tar keeps another file's attributes."""
    if not names.split(member.name)[1].startswith("._"):
        return False
    return os.pread(file.fileno(), len(_APPLE_DOUBLE), member.offset_data) == _APPLE_DOUBLE


@dataclass(slots=True, eq=False)
class _Range:
    """Opens a part of an archive. There is one for each member, so it is kept small."""

    file: BinaryIO
    start: int
    size: int
    archive: str

    def __call__(self) -> Chunks:
        start, end = self.start, self.start + self.size
        while start < end:
            with os_errors(f"read {self.archive}"):
                chunk = os.pread(self.file.fileno(), min(CHUNK_SIZE, end - start), start)
            if not chunk:
                raise _damaged(self.archive, "it is cut short")
            start += len(chunk)
            yield chunk


def _damaged(archive: str, reason: str) -> BadContent:
    return BadContent(f"{archive} is damaged: {reason}", "have it sent again")
