"""Outgoing SSH packets under AES-GCM (RFC 5647), framed with one copy where paramiko makes five.

A server counts the nonces itself, so it refuses at once any packet that is framed wrongly.
"""

from collections.abc import Iterable

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

Payload = tuple[bytes, bytes | memoryview]
"""A message in two pieces, so that its content need not be copied behind its header."""

_BLOCK = 16
_LEAST_PADDING = 4


class Sealer:
    """The outgoing half of one key exchange. It serves one thread at a time."""

    def __init__(self, cipher: AESGCM, first_nonce: bytes) -> None:
        self.sealed_bytes = 0
        self._cipher = cipher
        self._fixed = first_nonce[:4]
        self._counter = int.from_bytes(first_nonce[4:])

    def seal(self, payloads: Iterable[Payload]) -> bytes:
        """Return the packets, which must be sent before any others."""
        pieces: list[bytes] = []
        for header, content in payloads:
            size = 1 + len(header) + len(content)
            padding = _LEAST_PADDING + -(size + _LEAST_PADDING) % _BLOCK
            length = (size + padding).to_bytes(4)
            # The padding is zeros, as paramiko's is in the other counter modes.
            plain = b"".join((padding.to_bytes(), header, content, bytes(padding)))
            nonce = self._fixed + self._counter.to_bytes(8)
            self._counter = (self._counter + 1) % 2**64
            pieces += length, self._cipher.encrypt(nonce, plain, length)
        packets = b"".join(pieces)
        self.sealed_bytes += len(packets)
        return packets
