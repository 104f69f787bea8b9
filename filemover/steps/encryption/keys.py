"""Key files, and what the OpenPGP keys in them are good for."""

import math
import time
from codecs import BOM_UTF8
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from filemover.errors import NeedsOperator, from_os_error
from filemover.model import Finding
from filemover.system.secrets import LARGEST_FILE

_WARN_AHEAD = 30 * 86400


def read_key_file(path: Path) -> bytes:
    """Read a key file. Any failure is NeedsOperator, since the file being moved is not to blame."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        failure = from_os_error(error, f"read the key {path}")
        raise NeedsOperator(failure.cause, failure.remedy) from None
    if len(content) > LARGEST_FILE:
        raise NeedsOperator(f"{path} is over 4 MiB, too large for a key", "name the key's file")
    return content.removeprefix(BOM_UTF8)


class Role(Enum):
    """The purpose for which a step uses a key."""

    RECIPIENT = ("encrypt", "e", False)
    SIGNER = ("sign", "s", True)
    READER = ("decrypt", "e", True)
    SENDER = ("sign", "s", False)

    def __init__(self, verb: str, capability: str, needs_secret: bool) -> None:
        self.verb = verb
        self.capability = capability
        self.needs_secret = needs_secret


class Part(NamedTuple):
    """A primary key or a subkey."""

    validity: str
    expires: float
    capabilities: str
    has_secret: bool


def parse_listing(listing: str) -> dict[str, list[Part]]:
    """Parse `gpg --with-colons` into each key's parts by fingerprint, the primary key first."""
    keys: dict[str, list[Part]] = {}
    parts: list[Part] = []
    for fields in (line.split(":") for line in listing.split("\n")):
        if fields[0] == "pub":
            parts = []
        if fields[0] in ("pub", "sub"):
            expires = float(fields[6] or math.inf)
            parts.append(Part(fields[1], expires, fields[11], has_secret=fields[14] == "+"))
        elif fields[0] == "fpr" and len(parts) == 1:
            keys[fields[9]] = parts
    return keys


@dataclass(frozen=True)
class Key:
    fingerprint: str
    file: Path
    role: Role
    parts: list[Part]

    def __str__(self) -> str:
        return f"the key {self.fingerprint[-16:]} in {self.file}"

    def finding(self) -> Finding | None:
        """Return the reason why the key cannot serve its role, now or soon, if there is one."""
        role, primary = self.role, self.parts[0]
        able = [part for part in self.parts if role.capability in part.capabilities]
        if role is not Role.READER:
            if primary.validity == "r":
                return Finding(f"{self} is revoked; replace it with its owner's current key")
            able = [part for part in able if part.validity not in ("r", "i")]
        if not able:
            return Finding(f"{self} cannot {role.verb}; export it with a valid subkey that can")
        able = [part for part in able if part.has_secret or not role.needs_secret]
        if not able:
            return Finding(
                f"{self} lacks the secret part needed to {role.verb}; "
                "export it with gpg --export-secret-keys"
            )
        return self._expiry(min(primary.expires, max(part.expires for part in able)))

    def _expiry(self, expires: float) -> Finding | None:
        left = expires - time.time()
        # An expired key still decrypts, and may be kept for just that.
        if left > _WARN_AHEAD or (left <= 0 and self.role is Role.READER):
            return None
        verb = "expires" if left > 0 else "expired"
        day = datetime.fromtimestamp(expires, UTC).date()
        return Finding(f"{self} {verb} on {day}; replace it with a renewed key", is_error=left <= 0)
