"""Makes numbered contents, and recognises them again whatever steps they have been through."""

import codecs
import gzip
import io
import re
import struct
import tarfile
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from filemover.errors import MoverError
from filemover.steps.compress import zstd
from filemover.steps.encryption import key_file
from filemover.steps.zip.ciphers import _AesKeys

KEY_FILE = Path(__file__).parent.parent / "steps" / "samples" / "sample.key"
PIPED = b"piped:"
PASSWORD = "open sesame"
_TEXT = re.compile(rb"v(\d{3}),(?:x+,\w+\nend\1,x,\w+\n(?P<whole>\Z))?")
_JOINED = re.compile(rb"(?:\xef\xbb\xbf|piped:)*v\d{3},.*?(?=\xef|piped:|v\d{3},|\Z)", re.DOTALL)
_DAMAGED = re.compile(rb"(?:\x1f\x8b|PK)damaged(\d{3})\Z")
_CHECKSUM_LINES = re.compile(rb"(?:[0-9a-f]{32}  \S+\n)*")
_EMPTY_FILE = re.compile(r"_empty(\d+)[_\d]*\.csv(\.gz|\.zst|\.zip|\.enc)*\Z")


class Part(NamedTuple):
    """One numbered content in a file. Only an archive holds several."""

    number: int
    is_whole: bool = True


def text(number, length=None):
    """Return two rows of CSV. By default, no two numbers give the same size."""
    return b"v%03d,%s,a\nend%03d,x,a\n" % (number, b"x" * (length or number), number)


def gzipped(data):
    return gzip.compress(data, 1, mtime=0)


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return packed.getvalue()


def tarred(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return packed.getvalue()


def damaged(number, suffix):
    return (b"PK" if suffix == ".zip" else b"\x1f\x8b") + b"damaged%03d" % number


def parts_of(path, data):
    """Return the contents in a file. An empty file has its number in its name."""
    parts = _unwrapped(data)
    if parts is None and (named := _EMPTY_FILE.search(path)):
        return (Part(int(named[1])),)
    return parts or ()


@lru_cache(maxsize=4096)
def _unwrapped(data):
    """Return None for an empty content."""
    data = data.removeprefix(PIPED)
    if not data:
        return None
    if _JOINED.match(data) and len(joined := _JOINED.findall(data)) > 1:
        return tuple(part for each in joined for part in _unwrapped(each))
    if found := _TEXT.match(data):
        return (Part(int(found[1]), found["whole"] is not None),)
    if found := _DAMAGED.match(data):
        return (Part(int(found[1])),)
    try:
        inner = [_unwrapped(each) for each in _opened(data)]
    except (zlib.error, zstd.ZstdError, tarfile.TarError, zipfile.BadZipFile, MoverError):
        return ()
    return None if inner == [None] else tuple(part for each in inner for part in each or ())


def holds_only_sidecars(data):
    """Return True if the file, or each file within it, is empty or a list of checksums."""
    if _CHECKSUM_LINES.fullmatch(data):
        return True
    inner = [] if data.startswith(PIPED) else _opened(data)
    return bool(inner) and all(map(holds_only_sidecars, inner))


def has_password(data):
    """Return True if the file is a zip with a password, or holds one."""
    if data.startswith(b"PK\x03\x04") and data[6] & 1:
        return True
    return not _JOINED.match(data) and any(map(has_password, _opened(data)))


def _member(archive, data, member):
    if not member.flag_bits & 1:
        return archive.read(member)
    start = (
        member.header_offset + 30 + sum(struct.unpack_from("<2H", data, member.header_offset + 26))
    )
    # The content lies between a salt with a verifier, and an authentication code.
    salt, content = data[start : start + 16], data[start + 18 : start + member.compress_size - 10]
    return zlib.decompress(_AesKeys(PASSWORD.encode(), salt).apply(content), -15)


def _opened(data):
    if data.startswith(PIPED):
        return [data]
    if data.startswith((codecs.BOM_UTF8 + b"v", codecs.BOM_UTF8 + PIPED)):
        return [data.removeprefix(codecs.BOM_UTF8)]
    if data.startswith(b"ustar", 257):
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            return [archive.extractfile(each).read() for each in archive]
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        return [zstd.decompress(data)]
    # An encrypted file is random, so it may begin like any other.
    if data.startswith(b"\x1f\x8b\x08\x00"):
        return [zlib.decompress(data, 31)]
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return [_member(archive, data, each) for each in archive.infolist()]
    return [] if data.isascii() else [b"".join(key_file.decrypt(iter([data]), [KEY_FILE]))]
