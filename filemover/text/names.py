"""File names and `/`-separated paths, the same on every store."""

import re
from collections.abc import Callable
from operator import methodcaller

from filemover.errors import BadContent

LONGEST_NAME = 255
"""The longest name on the usual file systems, in bytes."""

_KEPT_END = 48
_WRAPPERS = r"gz|bz2|xz|zst|zip|7z|gpg|pgp|asc|enc"
# Digits alone do not count as the inner suffix: `log.2027.01.04.gz` is not a `.04` file.
_EXTENSION = re.compile(
    rf"(?<=.)(?:(?:\.(?=\d*[a-z])\w+)?(?:\.(?:{_WRAPPERS}))+|\.[^.]+)\Z", re.IGNORECASE | re.DOTALL
)


def split(path: str) -> tuple[str, str]:
    """Return a path's folder and name."""
    folder, slash, name = path.rpartition("/")
    return folder or slash, name


def join(folder: str, path: str) -> str:
    if not folder or not path:
        return folder or path
    return folder + path if folder[-1] == "/" else f"{folder}/{path}"


def below(folder: str, path: str) -> str | None:
    """Return `path` relative to `folder`: empty if they are equal, None if it lies outside."""
    if path == folder:
        return ""
    if not folder:
        return None if path.startswith("/") else path
    prefix = folder if folder[-1] == "/" else folder + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def split_extension(name: str) -> tuple[str, str]:
    """Split a name into stem and extension: `a.v2.csv.gz` gives `a.v2` and `.csv.gz`."""
    found = _EXTENSION.search(name)
    return (name[: found.start()], found.group()) if found else (name, "")


def numbered(path: str, number: int) -> str:
    """Return `path` with a number before its extension, for a second file of that name."""
    folder, name = split(path)
    stem, extension = split_extension(name)
    return join(folder, f"{stem}_{number}{extension}")


def shortened(path: str) -> str:
    """Cut a name that is too long for a disk. Its end, with any time and extension, stays."""
    folder, name = split(path)
    raw = to_bytes(name)
    if len(raw) <= LONGEST_NAME:
        return path
    start, end = raw[: LONGEST_NAME - _KEPT_END], raw[-_KEPT_END:]
    return join(folder, start.decode(errors="ignore") + end.decode(errors="ignore"))


def confined(path: str) -> str:
    """Return `path` as a clean relative path, which cannot lead out of a folder."""
    if "/" not in path and "\0" not in path and path not in (".", ".."):
        return path
    parts = [part for part in path.split("/") if part and part != "."]
    if ".." in parts or "\0" in path:
        raise BadContent(f"the name {path!r} would lead outside its folder", "rename the file")
    return "/".join(parts)


# Each file's path passes through these a dozen times, so they are kept free of Python frames.
to_bytes: Callable[[str], bytes] = methodcaller("encode", "utf-8", "surrogateescape")
from_bytes: Callable[[bytes], str] = methodcaller("decode", "utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Return `text` on one line, with control characters and undecodable bytes as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else _escape(each) for each in text)


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()
