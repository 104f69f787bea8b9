"""Makes and checks passwords and random secrets. Only their hashes are ever stored."""

import hashlib
import secrets
import threading
import unicodedata

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from filemover.app.arguments import Usage

_SHORTEST = 10
_LONGEST = 256

# Each hash takes 64 MiB, so a crowd of logins must not compute them side by side.
_hashing = threading.Lock()


def new_secret() -> str:
    return secrets.token_hex(32)


def hash_of_secret(secret: str) -> str:
    """Hash a random secret. It cannot be guessed, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def hash_of_new_password(password: str) -> str:
    if not _SHORTEST <= len(password) <= _LONGEST:
        raise Usage(
            f"a password needs {_SHORTEST} to {_LONGEST} characters",
            "a few unrelated words make a good one",
        )
    if any(unicodedata.category(each) in ("Cc", "Cs") for each in password):
        raise Usage("the password holds a character that cannot be typed", "give one line of UTF-8")
    return _hash(password)


def is_password(password: str, stored_hash: str) -> bool:
    """Check a password. Without a hash this takes just as long, and so reveals no user's name."""
    if not stored_hash:
        _hash(password)
        return False
    try:
        with _hashing:
            Argon2id.verify_phc_encoded(_as_bytes(password), stored_hash)
    except InvalidKey:
        return False
    return True


def _hash(password: str) -> str:
    salt = secrets.token_bytes(16)
    argon2 = Argon2id(salt=salt, length=32, iterations=3, lanes=1, memory_cost=64 * 1024)
    with _hashing:
        return argon2.derive_phc_encoded(_as_bytes(password))


def _as_bytes(password: str) -> bytes:
    # A terminal and a browser may encode the same accented letter differently.
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
