"""paramiko's transport, made to move much data with few locks and system calls."""

import errno
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from paramiko import Channel, Message, Transport
from paramiko.common import MSG_CHANNEL_DATA
from paramiko.packet import Packetizer

from filemover.backends.sftp.sealing import Payload, Sealer

_RECEIVED_AT_ONCE = 256 * 1024
# All servers take packets of this size, whatever more they announce.
_LARGEST_CONTENT = 32 * 1024 - 64
_DATA_HEADER = struct.Struct(">BII")


class ReadAhead:
    """Serves small reads from one large one, and never waits for more than is asked for."""

    def __init__(self, receive: Callable[[], bytes]) -> None:
        self._receive = receive
        self._received = BytesIO()

    def read(self, size: int) -> bytes:
        if data := self._received.read(size):
            return data
        self._received = BytesIO(self._receive())
        return self._received.read(size)


class _Socket:
    """A socket for paramiko, which would make calls for each packet, and retry them for ever."""

    def __init__(self, connected: socket.socket, timeout: float) -> None:
        self._socket = connected
        self._timeout = timeout
        self.recv = ReadAhead(partial(_receive, connected)).read
        self._held: list[bytes] = []
        self.has_more = False
        """True while a further packet follows at once."""

    def __getattr__(self, name: str) -> object:
        return getattr(self._socket, name)

    def send(self, data: bytes) -> int:
        self._held.append(data)
        if not self.has_more:
            held, self._held = self._held, []
            self._send_all(memoryview(b"".join(held)))
        return len(data)

    def _send_all(self, data: memoryview) -> None:
        deadline = time.monotonic() + self._timeout
        while data:
            try:
                data = data[self._socket.send(data) :]
                deadline = time.monotonic() + self._timeout
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise BrokenPipeError(errno.EPIPE, "the server takes no more data") from None


def _receive(connected: socket.socket) -> bytes:
    with suppress(OSError):  # A jump host's socket is not TCP.
        # sshd holds a short reply back until the last is acknowledged, which can take 40 ms.
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    return connected.recv(_RECEIVED_AT_ONCE)


class _Packetizer(Packetizer):
    _Packetizer__sequence_number_out: int

    def __init__(self, link: _Socket) -> None:
        super().__init__(link)  # type: ignore[arg-type]
        self._link = link
        self._sending = threading.Lock()
        self._sealer: Sealer | None = None

    def set_outbound_cipher(self, *arguments: Any, **options: Any) -> None:
        with self._sending:
            super().set_outbound_cipher(*arguments, **options)
            cipher = options["block_engine"]
            self._sealer = Sealer(cipher, options["iv_out"]) if isinstance(cipher, AESGCM) else None

    def send_message(self, data: Message) -> None:
        self.send_together([(data.asbytes(), b"")])

    def send_together(self, payloads: list[Payload]) -> None:
        """Send the messages in one system call. Under GCM, only the sealer uses up nonces."""
        with self._sending:
            if self._sealer:
                self.write_all(self._sealer.seal(payloads))
                # GCM does not use the packets' numbers, but a cipher that replaces it does.
                number = self._Packetizer__sequence_number_out + len(payloads)
                self._Packetizer__sequence_number_out = number % 2**32
                if self._sealer.sealed_bytes >= self.REKEY_BYTES:
                    self._trigger_rekey()  # type: ignore[attr-defined]
                return
            for number, payload in enumerate(payloads, 1):
                self._link.has_more = number < len(payloads)
                super().send_message(Message(b"".join(payload)))


class BulkTransport(Transport):
    packetizer: _Packetizer

    def __init__(self, connected: socket.socket, timeout: float, **options: Any) -> None:
        link: Any = _Socket(connected, timeout)
        super().__init__(link, packetizer_class=_Packetizer, **options)

    def send_all(self, channel: Channel, data: bytes) -> None:
        """Send all the data, as many packets at a time as the server has room for."""
        rest = memoryview(data)
        while rest:
            payloads: list[Payload] = []
            with channel.lock:
                while rest and (channel.out_window_size or not payloads):
                    wanted = min(len(rest), _LARGEST_CONTENT)
                    if not (size := channel._wait_for_send_window(wanted)):  # type: ignore[attr-defined]
                        raise EOFError
                    header = _DATA_HEADER.pack(MSG_CHANNEL_DATA, channel.remote_chanid, size)
                    payloads.append((header, rest[:size]))
                    rest = rest[size:]
            # This waits out an exchange of keys, and then calls `_send_message`.
            self._send_user_message(payloads)  # type: ignore[attr-defined]

    def _send_message(self, data: Message | list[Payload]) -> None:
        if isinstance(data, Message):
            self.packetizer.send_message(data)
        else:
            self.packetizer.send_together(data)
