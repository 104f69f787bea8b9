"""Numbers, protects and pairs the requests and replies of a session that has logged in.

smbprotocol can do that too, but takes longer for it than the server takes for the work.
"""

import hmac
import struct
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESCCM, AESGCM
from smbprotocol.connection import Ciphers
from smbprotocol.exceptions import SMBException
from smbprotocol.header import NtStatus
from smbprotocol.tree import TreeConnect

from filemover.backends.smb.link import SPARE, Link
from filemover.backends.smb.messages import Message

CREDIT = 65536
"""A request costs one of the server's credits for each this many bytes."""

# These are the headers of sections 2.2.1 and 2.2.41 of MS-SMB2.
_REQUEST = struct.Struct("<4sHH4xHHIIQ4xIQ16x")
_REPLY = struct.Struct("<8xIHHIIQ16x16s")
_TRANSFORM = struct.Struct("<16sI2xHQ")
_PLAIN, _ENCRYPTED = b"\xfeSMB", b"\xfdSMB"
_IS_REPLY, _RELATED, _SIGNED = 0x1, 0x4, 0x8
_TAG, _NONCE, _CONTENT = 4, 20, 52
"""Where each of these starts in an encrypted frame."""


class Reply(NamedTuple):
    status: int
    body: memoryview


class _Cipher:
    def __init__(self, tree: TreeConnect) -> None:
        session = tree.session
        is_gcm = session.connection.cipher_id in (Ciphers.AES_128_GCM, Ciphers.AES_256_GCM)
        kind = AESGCM if is_gcm else AESCCM
        self._ours, self._theirs = kind(session.encryption_key), kind(session.decryption_key)
        self._nonce_size = 12 if is_gcm else 11
        self._session_id = session.session_id
        # The key is this session's alone, and the nonces of its login were random.
        self._nonces = count(1)

    def encrypt(self, content: bytes) -> tuple[bytes, memoryview]:
        nonce = next(self._nonces).to_bytes(self._nonce_size, "little")
        header = _TRANSFORM.pack(nonce, len(content), 1, self._session_id)
        sealed = self._ours.encrypt(nonce, content, header)
        return _ENCRYPTED + sealed[-SPARE:] + header, memoryview(sealed)[:-SPARE]

    def decrypt(self, frame: memoryview) -> memoryview:
        frame[-SPARE:] = frame[_TAG:_NONCE]
        header = bytes(frame[_NONCE:_CONTENT])
        nonce = header[: self._nonce_size]
        return memoryview(self._theirs.decrypt(nonce, frame[_CONTENT:], header))


class Channel:
    """Takes over from smbprotocol. It believes no reply that is neither encrypted nor signed."""

    def __init__(self, link: Link, tree: TreeConnect) -> None:
        session = tree.session
        self._link = link
        self._connection = connection = session.connection
        self._ids = tree.tree_connect_id, session.session_id
        self._signing_key = session.signing_key
        self._cipher = _Cipher(tree) if session.encrypt_data or tree.encrypt_data else None
        self._next_id: int = connection.sequence_window["low"]
        self.credits: int = connection.sequence_window["high"] - self._next_id
        self._replies: dict[int, Reply | None] = {}

    def send(self, chain: Sequence[Message]) -> list[int]:
        """Send related requests in one frame, and return their ids."""
        costs = [max(-(-each.payload // CREDIT), 1) for each in chain]
        while self.credits < sum(costs):
            self._take_frame()
        ids: list[int] = []
        parts: list[bytes] = []
        for message, cost in zip(chain, costs, strict=True):
            parts += self._packed(message, cost, not ids, len(ids) == len(chain) - 1)
            ids.append(self._next_id)
            self._replies[self._next_id] = None
            self._next_id += cost
            self.credits -= cost
        content = b"".join(parts)
        self._link.send(*(self._cipher.encrypt(content) if self._cipher else (content,)))
        return ids

    def _packed(self, message: Message, cost: int, is_first: bool, is_last: bool) -> list[bytes]:
        length = _REQUEST.size + len(message.body) + len(message.data)
        padding = 0 if is_last else -length % 8
        charge = cost if self._connection.supports_multi_credit else 0
        flags = (0 if is_first else _RELATED) | (0 if self._cipher else _SIGNED)
        step = 0 if is_last else length + padding
        fields = charge, message.command, cost, flags, step, self._next_id, *self._ids
        header = _REQUEST.pack(_PLAIN, _REQUEST.size, *fields)
        parts = [header, message.body, message.data, bytes(padding)]
        if not self._cipher:
            signature = self._signature(b"".join(parts), self._next_id, False, message.command)
            parts[0] = header[: -len(signature)] + signature
        return parts

    def _signature(self, packet: bytes, request: int, is_reply: bool, command: int) -> bytes:
        sign = self._connection._generate_signature
        return bytes(sign(packet, self._signing_key, request, is_reply, command))

    def reply(self, request: int) -> Reply:
        while (reply := self._replies[request]) is None:
            self._take_frame()
        del self._replies[request]
        return reply

    def has_reply(self, request: int) -> bool:
        while self._replies[request] is None and self._link.has_frame():
            self._take_frame()
        return self._replies[request] is not None

    def _take_frame(self) -> None:
        frame = self._link.receive()
        cipher = self._cipher if frame[:_TAG] == _ENCRYPTED else None
        rest = cipher.decrypt(frame) if cipher else frame[:-SPARE]
        while rest:
            status, command, granted, flags, step, request, signature = _REPLY.unpack_from(rest)
            packet, rest = rest[: step or len(rest)], rest[step or len(rest) :]
            if request not in self._replies or not flags & _IS_REPLY:
                raise SMBException("a reply belongs to no request")
            self.credits += granted or int(not self._connection.supports_multi_credit)
            if status == NtStatus.STATUS_PENDING:  # An interim reply is never signed.
                continue
            if not cipher:
                expected = self._signature(bytes(packet), request, True, command)
                if not hmac.compare_digest(signature, expected):
                    raise SMBException("a reply has no valid signature")
            self._replies[request] = Reply(status, packet[_REPLY.size :])
