"""The trusted host keys, from `host_key` or else from known_hosts."""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from paramiko import Message

from filemover.errors import LoginRefused, os_errors

_USUAL_FILES = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_KEY_LINE = re.compile(r"(?<!\S)((?:ssh|ecdsa|sk)-\S+)\s+(AAAA[A-Za-z0-9+/]+)=*(?!\S)")
_SHA256 = re.compile(r"(?:^|\s|(?i:SHA256:))([A-Za-z0-9+/]{43})=?(?!\S)")
_MD5 = re.compile(r"(?:^|\s|MD5:)((?:[0-9a-f]{2}:){15}[0-9a-f]{2})(?!\S)", re.IGNORECASE)
_CERTIFICATE = "-cert-v01@openssh.com"
# A certificate holds its type, a nonce, and then this many fields of the key itself.
_FIELDS_OF_KEY = {"ssh-ed25519": 1, "ssh-dss": 4}


def key_type(algorithm: str) -> str:
    """Return the type of the key behind a host key algorithm."""
    return "ssh-rsa" if algorithm.startswith("rsa-") else algorithm.removesuffix(_CERTIFICATE)


class ShownKey(NamedTuple):
    """The key that a server has shown."""

    type: str
    content: bytes

    @classmethod
    def of(cls, shown_type: str, content: bytes) -> Self:
        """Return the key, taken out of its certificate if it has one."""
        bare_type = key_type(shown_type)
        if bare_type != shown_type:
            certificate, key = Message(content), Message().add_string(bare_type)
            fields = [certificate.get_binary() for _ in range(2 + _FIELDS_OF_KEY.get(bare_type, 2))]
            for field in fields[2:]:
                key.add_string(field)
            content = key.asbytes()
        return cls(bare_type, content)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.content).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


class Untrusted(Exception):
    """The server has shown a key that is not trusted. It may have another."""

    def __init__(self, key: ShownKey) -> None:
        self.key = key


class HostKey(NamedTuple):
    fingerprint: str
    type: str | None = None
    """The key's type, or None for a bare fingerprint."""


def parse_host_key(text: str) -> HostKey:
    """Parse a fingerprint or a public key, alone or in a line of `ssh-keygen` or `ssh-keyscan`."""
    if key := _key_in(text):
        return key
    if found := _SHA256.search(text):
        return HostKey(f"SHA256:{found[1]}")
    if found := _MD5.search(text):
        return HostKey(f"MD5:{found[1].lower()}")
    raise ValueError(
        "this is not a host key; write a whole fingerprint (SHA256:…) or key (ssh-ed25519 AAAA…)"
    )


def _key_in(line: str) -> HostKey | None:
    found = _KEY_LINE.search(line)
    if not found or len(found[2]) % 4 == 1:
        return None
    return HostKey(ShownKey(found[1], base64.b64decode(found[2] + "==")).fingerprint, found[1])


@dataclass(frozen=True)
class Trust:
    keys: tuple[HostKey, ...]
    revoked: frozenset[str] = frozenset()
    origin: str = "`host_key`"
    authorities: tuple[str, ...] = ()
    """The keys that may certify the server's key. Only `ssh` can check a certificate."""

    @classmethod
    def from_known_hosts(cls, file: Path | None, host: str, port: int) -> Self:
        # paramiko's own reader knows neither markers nor wildcards, and stops at a bad line.
        files = [str(file)] if file else [os.path.expanduser(each) for each in _USUAL_FILES]
        name = host.lower() if port == 22 else f"[{host.lower()}]:{port}"
        found = [each for path in files for each in _entries(path, name)]
        revoked = frozenset(key.fingerprint for marker, key, _ in found if marker == "@revoked")
        return cls(
            tuple(key for marker, key, _ in found if not marker),
            revoked,
            " or ".join(files),
            tuple(
                text
                for marker, key, text in found
                if marker == "@cert-authority" and key.fingerprint not in revoked
            ),
        )

    def may_accept(self, algorithm: str) -> bool:
        if algorithm.endswith(_CERTIFICATE):
            return bool(self.authorities)
        return any(key.type in (None, key_type(algorithm)) for key in self.keys)

    def accepts(self, key: ShownKey, server: str) -> bool:
        """Return True if the key is trusted. Raises LoginRefused for a revoked key."""
        if key.fingerprint in self.revoked:
            raise LoginRefused(
                f"the host key of {server}, {key.fingerprint}, is revoked in {self.origin}",
                "ask the server's owner for its new key",
            )
        md5 = hashlib.md5(key.content, usedforsecurity=False).digest().hex(":")
        return any(known.fingerprint in (key.fingerprint, f"MD5:{md5}") for known in self.keys)

    def refusal(self, server: str, shown: list[ShownKey]) -> LoginRefused:
        keys = ", ".join(f"{key.fingerprint} ({key.type})" for key in shown)
        if self.keys:
            return LoginRefused(
                f"the host key of {server} is not the one in {self.origin}: it shows {keys}",
                "this may be an impostor; if the server's owner confirms the key, set `host_key`",
            )
        return LoginRefused(
            f"the host key of {server} is unknown: it shows {keys}",
            f"if the server's owner confirms it, set `host_key: {shown[0].fingerprint}`",
        )


def _entries(path: str, name: str) -> Iterator[tuple[str, HostKey, str]]:
    """Yield the marker, key and key text of each known_hosts line for the host `name`."""
    text = ""
    # Under systemd, the home folder may be closed.
    with os_errors(f"read {path}"), suppress(FileNotFoundError, PermissionError):
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    for line in text.splitlines():
        fields = line.split()
        marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
        if len(fields) < 3 or fields[0].startswith("#") or not _covers(fields[0], name):
            continue
        if key := _key_in(written := " ".join(fields[1:3])):
            yield marker, key, written


def _covers(hosts: str, name: str) -> bool:
    if hashed := re.fullmatch(r"\|1\|([A-Za-z0-9+/]{27}=)\|(\S+)", hosts):
        digest = hmac.digest(base64.b64decode(hashed[1]), name.encode(), "sha1")
        return base64.b64encode(digest).decode() == hashed[2]
    # Only `*` and `?` are wildcards. Brackets go around a host that has a port.
    patterns = hosts.lower().replace("[", "[[]").split(",")
    matching = [each for each in patterns if fnmatchcase(name, each.removeprefix("!"))]
    return bool(matching) and not any(each.startswith("!") for each in matching)
