"""The SSH channel to a trusted server's SFTP subsystem, with a deadline on every wait."""

import errno
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import cast

from paramiko import Channel, PKey, SSHException, Transport
from paramiko.ssh_exception import IncompatiblePeer

from filemover.backends.sftp.host_keys import Trust
from filemover.backends.sftp.login import Credentials
from filemover.errors import LoginRefused, NeedsOperator, Unreachable

LINK_ERRORS = (OSError, EOFError, SSHException)
"""The errors that paramiko raises when a connection breaks."""

_FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
# The window exceeds all that is asked for at once, so the server never waits for room to reply.
_WINDOW = 16 * 1024 * 1024
_LARGEST_PACKET = 128 * 1024
# paramiko puts this much in one packet for OpenSSH.
_PAYLOAD = 32 * 1024 - 64
_KEEPALIVE_SECONDS = 60

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False

# Servers penalise connections that end before a login, so the search for a key is not repeated.
_accepted_key_types: dict["Server", str] = {}


class _Socket:
    """A socket for paramiko, which would make a call for each packet, and retry it for ever."""

    def __init__(self, connected: socket.socket, timeout: float) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connected
        self._timeout = timeout
        self._held: list[bytes] = []
        self.has_more: int | None = None
        """The thread whose next packet follows at once. Any other packet flushes those held."""
        self.recv = connected.recv

    def __getattr__(self, name: str) -> object:
        return getattr(self._socket, name)

    def send(self, data: bytes) -> int:
        self._held.append(data)
        if self.has_more != threading.get_ident():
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


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    timeout: float

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def open_sftp(self, trust: Trust, credentials: Credentials) -> Channel:
        transport = self._trusted_transport(trust)
        with self._phase(transport, "the login"):
            credentials.log_in(transport, str(self))
        transport.set_keepalive(_KEEPALIVE_SECONDS)
        with self._phase(transport, "the start of SFTP"):
            channel = transport.open_session(_WINDOW, _LARGEST_PACKET, 2 * self.timeout)
            try:
                channel.invoke_subsystem("sftp")
            except SSHException:
                if not channel.closed or not transport.is_active():
                    raise
                raise NeedsOperator(
                    f"{self} does not offer SFTP to {credentials.user}",
                    "ask the server's owner to enable it",
                ) from None
        channel.settimeout(self.timeout)
        return channel

    def _trusted_transport(self, trust: Trust) -> Transport:
        """Connect until the server shows a trusted key. It shows one key for each connection."""
        shown: list[PKey] = []
        while True:
            transport = self._connect()
            untried = self._choose_algorithms(transport, trust, shown)
            with self._phase(transport, "the SSH handshake"):
                try:
                    transport.start_client()
                except IncompatiblePeer as error:
                    if shown:
                        break
                    raise NeedsOperator(
                        f"cannot agree on encryption with {self}: {error}",
                        "the server must offer more than DSA and SHA-1; ask its owner to update it",
                    ) from None
                key = transport.get_remote_server_key()
                if trust.accepts(key):
                    _accepted_key_types[self] = key.get_name()
                    return transport
            transport.close()
            shown.append(key)
            if not any(map(trust.may_accept, untried - {key.get_name()})):
                break
        raise trust.refusal(str(self), shown)

    def _choose_algorithms(self, transport: Transport, trust: Trust, shown: list[PKey]) -> set[str]:
        """Offer the key types not shown yet, the likeliest first, and return them."""

        def rank(algorithm: str) -> tuple[bool, bool]:
            key_type = _key_type(algorithm)
            return not trust.may_accept(key_type), key_type != _accepted_key_types.get(self)

        options = transport.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FAST_CIPHERS)
        tried = {key.get_name() for key in shown}
        untried = [each for each in options.key_types if _key_type(each) not in tried]
        options.key_types = sorted(untried, key=rank)
        return set(map(_key_type, untried))

    def _connect(self) -> Transport:
        try:
            connected = socket.create_connection((self.host, self.port), self.timeout)
        except (OSError, UnicodeError) as error:
            raise Unreachable(
                f"cannot connect to {self}: {getattr(error, 'strerror', None) or error}",
                "check `host`, `port` and the firewall",
            ) from None
        transport = Transport(_Socket(connected, self.timeout))  # type: ignore[arg-type]
        # These outlast the deadline of `_phase`, which can tell a silence from a refusal.
        transport.banner_timeout = transport.handshake_timeout = 2 * self.timeout
        transport.auth_timeout = 2 * self.timeout
        transport.clear_to_send_timeout = self.timeout
        return transport

    @contextmanager
    def _phase(self, transport: Transport, name: str) -> Iterator[None]:
        """Close the transport if the block fails, or to wake a block that takes too long."""
        deadline = time.monotonic() + self.timeout
        with ExitStack() as on_failure, _closing_after(self.timeout, transport):
            on_failure.callback(transport.close)
            try:
                yield
            except (LoginRefused, *LINK_ERRORS) as error:
                if time.monotonic() >= deadline:
                    raise Unreachable(
                        f"{self} did not finish {name} within {self.timeout:g}s",
                        "check that it is an SFTP server, or raise `timeout`",
                    ) from None
                if isinstance(error, LoginRefused):
                    raise
                raise Unreachable(
                    f"{self} broke off {name}: {str(error) or 'it hung up'}",
                    "check that it is an SFTP server, and allows `max_connections` sessions",
                ) from None
            on_failure.pop_all()


def send(channel: Channel, data: bytes) -> None:
    """Send all the data, in fewer system calls than `sendall`. Raises one of LINK_ERRORS."""
    link, position = cast("_Socket", channel.get_transport().sock), 0
    try:
        while position < len(data):
            # Nothing is held if paramiko might next wait for the server to make room.
            has_more = min(len(data) - position, channel.out_window_size) > _PAYLOAD
            link.has_more = threading.get_ident() if has_more else None
            if not (sent := channel.send(data[position : position + _PAYLOAD])):
                raise EOFError
            position += sent
    finally:
        link.has_more = None


def start_command(transport: Transport, command: str, timeout: float) -> Channel:
    """Start a command on the server. Raises one of LINK_ERRORS."""
    channel = transport.open_session(timeout=timeout)
    channel.settimeout(timeout)
    # paramiko would wait for ever for the server to accept the command.
    with _closing_after(timeout, channel):
        channel.exec_command(command)
    return channel


@contextmanager
def _closing_after(seconds: float, link: Transport | Channel) -> Iterator[None]:
    timer = threading.Timer(seconds, link.close)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _key_type(algorithm: str) -> str:
    return "ssh-rsa" if algorithm.startswith("rsa-") else algorithm
