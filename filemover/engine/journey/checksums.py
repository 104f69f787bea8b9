"""Checksum files, as people's tools write them and as filemover does."""

import codecs
import re

from filemover import names

_HEX = r"(?<![0-9a-z])(?P<digest>[0-9a-f]{64}|[0-9a-f]{32})(?![0-9a-z])"
_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^[\w-]+ ?\((?P<name>.*)\) ?= ?{_HEX}\s*$",  # BSD's md5, and openssl.
        rf"^\\?{_HEX} [ *](?P<name>.+)",  # md5sum.
        rf"{_HEX}(?:\s+(?P<name>\S.*))?",  # A bare digest, certutil, Get-FileHash.
    )
]


def digest_for(name: str, checksum_file: bytes) -> str | None:
    """The MD5 or SHA-256 of the file `name`, if the checksum file gives just one."""
    # PowerShell writes UTF-16.
    is_wide = checksum_file.startswith(codecs.BOM_UTF16_LE)
    text = checksum_file.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    listed = []
    for line in text.splitlines():
        if found := next(filter(None, (form.search(line) for form in _LINES)), None):
            its_name = re.split(r"[/\\]", found["name"] or "")[-1].strip()
            listed.append((its_name, found["digest"].lower()))
    digests = (
        {digest for its_name, digest in listed if its_name == name}
        or {digest for its_name, digest in listed if its_name.lower() == name.lower()}
        or {digest for _, digest in listed}
    )
    one_of_each_kind = len(digests) == len(set(map(len, digests)))
    return max(digests, key=len) if digests and one_of_each_kind else None


def md5sum_line(md5: str, name: str) -> bytes:
    """md5sum marks a line that has escapes with a backslash."""
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    mark = "\\" if escaped != name else ""
    return names.to_bytes(f"{mark}{md5}  {escaped}\n")
