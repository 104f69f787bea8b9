"""A GnuPG home with a step's keys in it, shared by the transfers that need it at one time.

Unlocking a key is slow by design, so it is done once for a batch and not for each file.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filemover.errors import NeedsOperator
from filemover.steps.encryption.gnupg import Home, private_home
from filemover.steps.encryption.keys import Key, Role, parse_listing, read_key_file
from filemover.system.secrets import Secret

# These are positions in gpg's IMPORT_RES line.
_SECRETS_READ = 9
_SECRETS_IMPORTED = 10


class KeyFiles(NamedTuple):
    """The key files that a step names, and their passphrase."""

    paths: Mapping[Role, Sequence[Path]]
    passphrase: Secret | None


@dataclass(frozen=True)
class _Material:
    """The key files' present content, which differs once a key or passphrase is rotated."""

    files: tuple[tuple[Role, Path, bytes], ...] = field(repr=False)
    passphrase: str = field(repr=False)


@dataclass
class Keyring:
    home: Home
    keys: list[Key]
    suspect: bool = False
    """True once gpg has failed here, as for a dead agent. Later transfers get a new keyring."""

    def fingerprints(self, role: Role) -> list[str]:
        return [key.fingerprint for key in self.keys if key.role is role]


@dataclass
class _Share:
    users: int = 0
    keyring: Keyring | None = None
    filling: threading.Lock = field(default_factory=threading.Lock)
    resources: ExitStack = field(default_factory=ExitStack)


_shares: dict[_Material, _Share] = {}
_lock = threading.Lock()


@contextmanager
def borrow(files: KeyFiles) -> Iterator[Keyring]:
    """Yield a shared keyring, which is destroyed after its last user. Raises MoverError."""
    contents = tuple(
        (role, path, read_key_file(path)) for role, paths in files.paths.items() for path in paths
    )
    material = _Material(contents, files.passphrase.reveal() if files.passphrase else "")
    with _lock:
        share = _shares.get(material)
        if not share or (share.keyring and share.keyring.suspect):
            share = _shares[material] = _Share()
        share.users += 1
    try:
        with share.filling:
            share.keyring = share.keyring or share.resources.enter_context(_keyring(material))
        yield share.keyring
    finally:
        with _lock:
            share.users -= 1
            is_last = not share.users
            if is_last and _shares.get(material) is share:
                del _shares[material]
        if is_last:
            share.resources.close()


@contextmanager
def _keyring(material: _Material) -> Iterator[Keyring]:
    has_secrets = any(role.needs_secret for role, _, _ in material.files)
    with private_home(material.passphrase, with_agent=has_secrets) as home:
        # Secret keys go first, or the agent would keep a locked copy from a public role's file.
        files = sorted(material.files, key=lambda file: not file[0].needs_secret)
        imported = [
            (fingerprint, path, role)
            for role, path, content in files
            for fingerprint in _import(home, role, path, content)
        ]
        secrets = ["--with-secret"] if has_secrets else []
        listing, report = home.run(["--batch", "--with-colons", *secrets, "--list-keys"])
        if report.exit.status:
            raise NeedsOperator(f"cannot list the keys: {report.exit}")
        parts = parse_listing(listing.decode(errors="replace"))
        yield Keyring(home, [Key(*each, parts[each[0]]) for each in imported])


def _import(home: Home, role: Role, path: Path, content: bytes) -> list[str]:
    # Without --batch, gpg unlocks a secret key at once, and so tries the passphrase.
    _, report = home.run(["--import"] if role.needs_secret else ["--batch", "--import"], content)
    fingerprints = list(dict.fromkeys(line[1] for line in report.all("IMPORT_OK")))
    if not fingerprints:
        option = "--export-secret-keys" if role.needs_secret else "--export"
        raise NeedsOperator(
            f"{path} holds no usable OpenPGP key ({report.exit})", f"make it with gpg {option}"
        )
    refused = any(
        int(counts[_SECRETS_READ]) > int(counts[_SECRETS_IMPORTED])
        for counts in report.all("IMPORT_RES")
    )
    if role.needs_secret and refused and report.exit.status:
        raise NeedsOperator(
            f"cannot unlock {path} ({report.exit})",
            "correct its passphrase" if home.passphrase else "give its passphrase",
        )
    return fingerprints
