"""Reads checksum files in the common tools' formats, and writes them as md5sum does."""

import codecs
import hashlib
import re
from contextlib import closing

from filemover.model import Chunks
from filemover.text import names
from filemover.text.templates import Template

ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
"""The name of each hash, by the length of its digest in hex."""

_DIGEST = "|".join(f"[0-9a-f]{{{length}}}" for length in ALGORITHMS)
_HEX = rf"(?<![0-9a-z])(?P<digest>{_DIGEST})(?![0-9a-z])"
_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^[\w-]+ ?\((?P<name>.*)\) ?= ?{_HEX}\s*$",  # BSD's md5, and openssl.
        rf"^\\?{_HEX} [ *](?P<name>.+)",  # md5sum.
        rf"{_HEX}(?:\s+(?P<name>\S.*))?",  # A bare digest, certutil, Get-FileHash.
    )
]
_CERTUTIL_HEADING = re.compile(r"\w+ hash of (?:file )?(.+):", re.IGNORECASE)
# Before Windows 10, certutil put a space between the bytes.
_SPACED_BYTES = re.compile(r"\s*[0-9a-f]{2}(?: [0-9a-f]{2}){15,63}\s*", re.IGNORECASE)
_NO_NAME = ("-", "stdin")


class Checksums:
    """The digests in one checksum file, by file name."""

    def __init__(self, checksum_file: bytes) -> None:
        self._by_path: dict[str, set[str]] = {}
        self._by_name: dict[str, set[str]] = {}
        self._spellings: set[str] = set()
        heading = ""
        for line in _decoded(checksum_file).splitlines():
            if _SPACED_BYTES.fullmatch(line):
                line = line.replace(" ", "")
            if certutil := _CERTUTIL_HEADING.fullmatch(line.strip()):
                heading = certutil[1]
            elif found := next(filter(None, (form.search(line) for form in _LINES)), None):
                self._add((found["name"] or heading).strip(), found["digest"].lower())

    def _add(self, path: str, digest: str) -> None:
        name = "" if path in _NO_NAME else re.split(r"[/\\]", path)[-1]
        self._by_path.setdefault(path.removeprefix("./"), set()).add(digest)
        self._by_name.setdefault(name.lower(), set()).add(digest)
        self._spellings.add(name)

    @property
    def is_empty(self) -> bool:
        return not self._by_name

    def has_only_in_another_case(self, name: str) -> bool:
        return name not in self._spellings and name.lower() in self._by_name

    def of(self, name: str, template: Template) -> set[str]:
        """Return the digests that are listed for a file, of the strongest algorithm only."""
        digests = self._by_path.get(name) or self._by_name.get(name.lower())
        if not digests and len(self._by_name) == 1:
            ((listed, only),) = self._by_name.items()
            digests = only if _may_mean(listed, name, template) else None
        longest = max(map(len, digests or ()), default=0)
        return {each for each in digests or () if len(each) == longest}


def _decoded(content: bytes) -> str:
    """Decode UTF-8, or the UTF-16 that PowerShell and `certutil -unicode` write."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    return content.decode("utf-16-le" if content[1:2] == b"\0" else "utf-8-sig", "replace")


def _may_mean(listed: str, name: str, template: Template) -> bool:
    """Return True if a checksum file's only entry is for this file, despite its name.

    A file may have been renamed since it was hashed, but a shared list may be for another file.
    """
    if not listed or template.uses("name", "source.name"):
        return True
    is_sibling = names.split_extension(listed)[0] == names.split_extension(name.lower())[0]
    return template.is_named_for_file and not is_sibling


def algorithm_of(checksum: Template) -> str:
    """Return the algorithm for a `checksum` file, which the suffix of its name picks."""
    suffix = str(checksum).rpartition(".")[2].lower()
    return suffix if suffix in ALGORITHMS.values() else "md5"


def hex_digest(chunks: Chunks, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with closing(chunks):
        for chunk in chunks:
            digest.update(chunk)
    return digest.hexdigest()


def checksum_line(digest: str, name: str) -> bytes:
    """Return a line in md5sum's format, where a leading backslash marks an escaped name."""
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    prefix = "\\" if escaped != name else ""
    return names.to_bytes(f"{prefix}{digest}  {escaped}\n")
