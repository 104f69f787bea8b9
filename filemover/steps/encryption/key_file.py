"""Encryption with a shared key: plain Cobblestone-256. See docs/rules/encryption.md."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from filemover.errors import BadContent, MoverError, NeedsOperator, from_os_error, with_remedy
from filemover.model import Chunks, Finding
from filemover.steps.encryption.keys import read_key_file

# This is part of the format: with any other value, no earlier file could be read.
_CONTEXT = b"filemover"
_HEADER_SIZE = 56
_TAG_SIZE = 16
_KEY = re.compile(rb"[0-9a-fA-F]{64}")


def generate_key(path: Path) -> None:
    """Write a new key that only its owner may read. Raises MoverError."""
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            try:
                file.write(Cobblestone256Encryptor.generate_key().hex() + "\n")
                file.flush()
                os.fsync(file.fileno())
                _sync_folder(path.parent)
            except OSError:
                path.unlink()
                raise
    except FileExistsError:
        raise NeedsOperator(
            f"{path} exists, and files encrypted with it would be lost with it",
            "choose another name",
        ) from None
    except OSError as error:
        raise from_os_error(error, f"write {path}") from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read_key(path: Path) -> bytes:
    digits = read_key_file(path).strip()
    if not _KEY.fullmatch(digits):
        raise NeedsOperator(
            f"{path} is not a key of 64 hexadecimal digits",
            "make one with filemover keygen; an OpenPGP key goes under pgp",
        )
    return bytes.fromhex(digits.decode())


def check(paths: Sequence[Path]) -> Iterator[Finding]:
    for path in paths:
        try:
            _read_key(path)
        except MoverError as error:
            yield Finding(with_remedy(error.cause, error.remedy))


def encrypt(chunks: Chunks, path: Path) -> Chunks:
    encryptor = Cobblestone256Encryptor(_read_key(path), _CONTEXT)
    yield from filter(None, map(encryptor.update, chunks))
    yield encryptor.finalize()


def decrypt(chunks: Chunks, paths: Sequence[Path]) -> Chunks:
    keys = [_read_key(path) for path in paths]
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= _HEADER_SIZE + _TAG_SIZE:
            break
    else:
        raise BadContent("the file is too short to be encrypted", "have it sent again")
    header, rest = start[:_HEADER_SIZE], start[_HEADER_SIZE:]
    # A real header is random, and so would be ASCII once in 2**56 files.
    if header.removeprefix(BOM_UTF8).isascii():
        raise BadContent("the file is not encrypted with a key file", "have it sent encrypted")
    if not (decryptor := _decryptor_for(header, keys)):
        raise NeedsOperator(
            f"the file was not encrypted with {' or '.join(map(str, paths))}",
            "add its key to key_file, unless it is not encrypted at all or its start is damaged",
        )
    try:
        yield from filter(None, map(decryptor.update, chain([rest], chunks)))
        yield decryptor.finalize()
    except InvalidTag:
        raise BadContent("the file is damaged or cut short", "have it sent again") from None


def _decryptor_for(header: bytes, keys: Sequence[bytes]) -> Cobblestone256Decryptor | None:
    for key in keys:
        decryptor = Cobblestone256Decryptor(key, _CONTEXT)
        # The header commits to the key, which tells a wrong key from damage further on.
        with suppress(InvalidTag):
            decryptor.update(header)
            return decryptor
    return None
