"""An SFTP session, in which many requests can share one round trip.

paramiko's own client drops the status of pipelined writes, and needs names to be UTF-8.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from filemover.backends.sftp import packets
from filemover.backends.sftp.packets import Attributes, Packet, Refusal, Reply, Request, Status
from filemover.backends.sftp.ssh import LINK_ERRORS, Link, Server
from filemover.errors import NeedsOperator, ReplyLost, Unreachable

T = TypeVar("T")

_SIZE_ALL_SERVERS_TAKE = 32 * 1024
_LARGEST_REQUEST = 255 * 1024
_LARGEST_REPLY = 4 * 1024 * 1024
_HIGHEST_NUMBER = 2**32 - 1


class Session:
    """A session whose `ask` numbers a request. Await that number once, or `forget` it.

    Those methods raise Refusal, or Unreachable, after which the session stays closed.
    """

    def __init__(self, open_link: Callable[[bytes], Link], server: Server, encoding: str) -> None:
        self.link = open_link(packets.pack(Request.INIT, packets.VERSION))
        self.server = server
        self.round_trip = math.inf
        """The shortest time that a reply has taken."""
        self._encoding = encoding
        self._last_number = 0
        self._unsent: list[bytes] = []
        self._replies: dict[int, Packet | None] = {}
        self._error_if_broken = Unreachable
        self.extensions = self._handshake()
        self.read_size, self.write_size = self._limits()
        # Other servers borrow OpenSSH's extensions, and other subsystems run behind its sshd.
        is_sshd = "OpenSSH" in self.link.server_software
        self.is_openssh = is_sshd and packets.LIMITS in self.extensions

    def open_beside(self) -> "Session":
        """Start SFTP on a further channel of this connection. Raises MoverError or LINK_ERRORS."""
        return Session(self.link.open_channel, self.server, self._encoding)

    def _handshake(self) -> dict[bytes, bytes]:
        try:
            packet = self._receive()
            if (packet.kind, packet.number) != (Reply.VERSION, packets.VERSION):
                raise packets.Malformed
            return packet.extensions()
        except packets.Malformed:
            self.close()
            raise NeedsOperator(
                f"{self.server} does not answer in SFTP version 3",
                "if the account's login scripts print text, have them print nothing",
            ) from None

    def _limits(self) -> tuple[int, int]:
        if packets.LIMITS in self.extensions:
            with suppress(Refusal, ValueError):
                _, read, write, *_ = self.numbers(self.ask(Request.EXTENDED, packets.LIMITS))
                if read and write:
                    return min(read, _LARGEST_REQUEST), min(write, _LARGEST_REQUEST)
        return _SIZE_ALL_SERVERS_TAKE, _SIZE_ALL_SERVERS_TAKE

    def ask(self, kind: Request, *fields: int | bytes | str) -> int:
        """Queue a request, to go out with the others at the next wait. Text is a path."""
        encoded = [self.encode(each) if isinstance(each, str) else each for each in fields]
        number = self._last_number = self._last_number % _HIGHEST_NUMBER + 1
        self._unsent.append(packets.pack(kind, number, *encoded))
        self._replies[number] = None
        return number

    def ask_to_open(self, path: str, flags: int, mode: int | None = None) -> int:
        return self.ask(Request.OPEN, path, flags, *packets.attribute_fields(mode))

    def forget(self, *numbers: int | None) -> None:
        """Send what is queued, and drop these replies. Never raises."""
        for number in filter(None, numbers):
            self._replies.pop(number, None)
        with suppress(Unreachable):
            self.flush()

    def done(self, number: int) -> None:
        self._await(number, Reply.STATUS, lambda packet: None)

    def handle(self, number: int) -> bytes:
        return self._await(number, Reply.HANDLE, Packet.string)

    def attributes(self, number: int) -> Attributes:
        return self._await(number, Reply.ATTRIBUTES, Packet.attributes)

    def numbers(self, number: int) -> list[int]:
        return self._await(number, Reply.EXTENDED, Packet.numbers)

    def extended(self, number: int) -> bytes:
        return self._await(number, Reply.EXTENDED, Packet.rest)

    def data(self, number: int) -> bytes:
        """Await the reply to a READ. It is empty at the end of the file."""
        return self._await(number, Reply.DATA, Packet.string, at_end=b"")

    def names(self, number: int) -> list[tuple[bytes, bytes, Attributes]]:
        """Await a list of names. It is empty at the end of the folder."""
        return self._await(number, Reply.NAME, Packet.names, at_end=[])

    def decode(self, name: bytes) -> str:
        return name.decode(self._encoding, "surrogateescape")

    def encode(self, path: str) -> bytes:
        try:
            return (path or ".").encode(self._encoding, "surrogateescape")
        except UnicodeEncodeError:
            raise NeedsOperator(
                f"the name {path} cannot be written in {self._encoding}",
                "rename the file, or change the connection's `encoding`",
            ) from None

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Raise ReplyLost for a break during the block, whose requests change a final name."""
        if self.is_closed:
            raise self._broken("is closed")
        self._error_if_broken = ReplyLost
        try:
            yield
        finally:
            self._error_if_broken = Unreachable

    @property
    def is_closed(self) -> bool:
        return self.link.is_closed

    def close(self) -> None:
        self.link.close()

    def _await(
        self, number: int, kind: Reply, parse: Callable[[Packet], T], at_end: T | None = None
    ) -> T:
        is_sent_now = self._unsent and number == self._last_number
        started = time.monotonic()
        self.flush()
        try:
            while (packet := self._replies[number]) is None:
                arrived = self._receive()
                if arrived.number in self._replies:
                    self._replies[arrived.number] = arrived
            del self._replies[number]
            if is_sent_now:
                self.round_trip = min(self.round_trip, time.monotonic() - started)
            if packet.kind == Reply.STATUS and (refusal := packet.refusal()).status != Status.OK:
                if refusal.status in (Status.NO_CONNECTION, Status.CONNECTION_LOST):
                    raise self._broken(f"broke behind a gateway: {refusal}")
                if refusal.status == Status.EOF and at_end is not None:
                    return at_end
                raise refusal
            if packet.kind != kind:
                raise packets.Malformed
            return parse(packet)
        except packets.Malformed:
            raise self._broken("carried a reply that is not SFTP") from None

    def flush(self) -> None:
        data = b"".join(self._unsent)
        self._unsent.clear()
        with self._watching_link():
            self.link.send(data)

    def _receive(self) -> Packet:
        with self._watching_link():
            length = int.from_bytes(self._read(4))
            if length > _LARGEST_REPLY:
                raise packets.Malformed
            return Packet(self._read(length))

    def _read(self, length: int) -> bytes:
        pieces = []
        while length:
            if not (piece := self.link.receive(length)):
                raise EOFError
            pieces.append(piece)
            length -= len(piece)
        return b"".join(pieces)

    @contextmanager
    def _watching_link(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise self._broken(f"made no progress for {self.server.timeout:g}s") from None
        except LINK_ERRORS:
            raise self._broken("was lost") from None

    def _broken(self, how: str) -> Unreachable:
        self.close()
        return self._error_if_broken(f"the connection to {self.server} {how}")
