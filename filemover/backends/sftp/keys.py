"""Private keys for paramiko, from the files that `ssh` takes."""

import copy
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko import ECDSAKey, Ed25519Key, PKey, RSAKey, SSHException

from filemover.errors import NeedsOperator, os_errors

NOT_A_KEY = "name the key and not its .pub file, and export a PuTTY key as an OpenSSH key"
_CURVES = ("secp256r1", "secp384r1", "secp521r1")


def load_keys(paths: Sequence[Path], passphrase: str | None) -> list[PKey]:
    """Load the keys in the order of their use. A key with a certificate comes with and without."""
    keys, needs_passphrase = [], False
    for path in paths:
        with os_errors(f"read {path}"):
            content = path.read_bytes()
        try:
            key = _load(path, content, None)
        except TypeError:
            if not passphrase:
                raise locked(path) from None
            key, needs_passphrase = _load(path, content, passphrase.encode()), True
        with suppress(OSError, ValueError):
            certified = copy.copy(key)
            certified.load_certificate(Path(f"{path}-cert.pub").read_text())
            keys.append(certified)
        keys.append(key)
    if passphrase and not needs_passphrase:
        raise NeedsOperator(f"{paths[0]} has no passphrase", "remove `passphrase`")
    return keys


def locked(path: object) -> NeedsOperator:
    return NeedsOperator(f"{path} is locked", "add its `passphrase`")


def _load(path: Path, content: bytes, passphrase: bytes | None) -> PKey:
    """Raise TypeError if the key is locked and there is no passphrase."""
    # paramiko's own reader knows neither PKCS#8 nor keys that are locked with AES-GCM.
    try:
        if b"BEGIN OPENSSH PRIVATE KEY" in content:
            return _for_paramiko(serialization.load_ssh_private_key(content, passphrase))
        return _for_paramiko(serialization.load_pem_private_key(content, passphrase))
    except (UnsupportedAlgorithm, SSHException):
        raise NeedsOperator(
            f"paramiko cannot use the type or the cipher of {path}", "set `client: openssh`"
        ) from None
    except (ValueError, InvalidTag):
        if passphrase:
            raise NeedsOperator(f"the passphrase is wrong for {path}", "correct it") from None
        raise NeedsOperator(f"{path} is not a private key", NOT_A_KEY) from None


def _for_paramiko(key: object) -> PKey:
    if isinstance(key, rsa.RSAPrivateKey):
        return RSAKey(key=key)
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return ECDSAKey(vals=(key, key.public_key()))
    if isinstance(key, ed25519.Ed25519PrivateKey):
        text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.NoEncryption(),
        )
        return Ed25519Key(file_obj=io.StringIO(text.decode()))
    raise UnsupportedAlgorithm(type(key).__name__)
