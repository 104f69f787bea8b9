"""The two kinds of password protection: WinZip's AES, and the older ZipCrypto."""

import hashlib
import hmac
import os
import struct
from collections.abc import Iterator

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from filemover.steps.deflate import FEED_SIZE
from filemover.steps.zip import records
from filemover.steps.zip.directory import Archive, Damaged, Member
from filemover.system.streams import blocks

_AES_FIELD = struct.Struct("<H2sBH")
_AES_BLOCK, _VERIFIER_SIZE, _MAC_SIZE, _ROUNDS = 16, 2, 10, 1000
_AES_256_SALT_SIZE = 16
_ZIPCRYPTO_HEADER_SIZE = 12

AES_256_DEFLATE = records.EXTRA.pack(records.AES_TAG, _AES_FIELD.size) + _AES_FIELD.pack(
    2, b"AE", 3, records.DEFLATE
)
"""The extra field of a member that `encrypted` wrote: version AE-2, which has no CRC."""


class WrongPassword(Exception):
    pass


def method_of(member: Member) -> int:
    """Return a member's compression method. AES keeps it in an extra field."""
    return _aes_settings(member)[1] if member.method == records.AES else member.method


def decrypted(archive: Archive, member: Member, password: bytes) -> Iterator[bytes]:
    """Yield a member's compressed bytes, decrypted if need be."""
    start = archive.start_of(member)
    if not member.is_encrypted:
        yield from archive.pieces(start, start + member.packed_size)
    else:
        decrypt = _aes if member.method == records.AES else _zipcrypto
        yield from decrypt(archive, member, start, password)


def _aes_settings(member: Member) -> tuple[int, int]:
    """Return a member's AES key size and compression method."""
    if len(member.aes_field) == _AES_FIELD.size and member.is_encrypted:
        _, _, strength, method = _AES_FIELD.unpack(member.aes_field)
        if strength in (1, 2, 3):
            return 8 + 8 * strength, method
    raise Damaged("its AES settings cannot be read")


def encrypted(pieces: Iterator[bytes], password: bytes) -> Iterator[bytes]:
    """Yield a member's compressed bytes under AES-256, with a salt of their own."""
    salt = os.urandom(_AES_256_SALT_SIZE)
    keys = _AesKeys(password, salt)
    yield salt + keys.verifier
    for piece in map(keys.apply, blocks(pieces, FEED_SIZE)):
        keys.mac.update(piece)
        yield piece
    yield keys.mac.digest()[:_MAC_SIZE]


def _aes(archive: Archive, member: Member, start: int, password: bytes) -> Iterator[bytes]:
    head = archive.read(start, _aes_settings(member)[0] // 2 + _VERIFIER_SIZE)
    keys = _AesKeys(password, salt=head[:-_VERIFIER_SIZE])
    if keys.verifier != head[-_VERIFIER_SIZE:]:
        raise WrongPassword
    end = start + member.packed_size - _MAC_SIZE
    for piece in archive.pieces(start + len(head), end):
        keys.mac.update(piece)
        yield keys.apply(piece)
    if not hmac.compare_digest(keys.mac.digest()[:_MAC_SIZE], archive.read(end, _MAC_SIZE)):
        raise Damaged("its authentication code is wrong")


class _AesKeys:
    """The cipher and the authentication code of one member. A key is twice as long as its salt."""

    def __init__(self, password: bytes, salt: bytes) -> None:
        size = 2 * len(salt)
        keys = hashlib.pbkdf2_hmac("sha1", password, salt, _ROUNDS, 2 * size + _VERIFIER_SIZE)
        self.verifier = keys[-_VERIFIER_SIZE:]
        self.mac = hmac.new(keys[size:-_VERIFIER_SIZE], digestmod="sha1")
        # This is CTR mode, but with a little-endian counter, which no library mode offers.
        self._cipher = Cipher(algorithms.AES(keys[:size]), modes.ECB()).encryptor()
        self._counter = 1

    def apply(self, piece: bytes) -> bytes:
        """Encrypt or decrypt the next piece. Only the last may end inside a cipher block."""
        counters = range(self._counter, self._counter - (-len(piece) // _AES_BLOCK))
        self._counter = counters.stop
        plain = b"".join([each.to_bytes(_AES_BLOCK, "little") for each in counters])
        stream = self._cipher.update(plain)[: len(piece)]
        return (int.from_bytes(piece) ^ int.from_bytes(stream)).to_bytes(len(piece))


def _zipcrypto(archive: Archive, member: Member, start: int, password: bytes) -> Iterator[bytes]:
    # The library's public reader goes by the local headers, and not by the checked directory.
    from stream_unzip._zipcrypto import zipcrypto_decryptor

    decrypt = zipcrypto_decryptor(password)
    header = decrypt(archive.read(start, _ZIPCRYPTO_HEADER_SIZE))
    expected = member.time >> 8 if member.flags & records.HAS_DESCRIPTOR else member.crc >> 24
    if header[-1] != expected & 0xFF:
        raise WrongPassword
    yield from map(decrypt, archive.pieces(start + len(header), start + member.packed_size))
