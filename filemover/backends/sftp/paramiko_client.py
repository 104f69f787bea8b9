"""The default SSH client, paramiko, with a deadline on every wait."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from paramiko import Channel, ChannelException, SSHException, Transport

from filemover.backends.proxy import host_and_port
from filemover.backends.sftp import login_failures
from filemover.backends.sftp.bulk import ReadAhead
from filemover.backends.sftp.host_keys import ShownKey, Untrusted
from filemover.backends.sftp.keys import load_keys
from filemover.backends.sftp.login import log_in
from filemover.backends.sftp.ssh import KEEPALIVE_SECONDS, LINGER_SECONDS, LINK_ERRORS, Client, Link
from filemover.backends.sftp.transport import ClientTransport
from filemover.errors import LoginRefused
from filemover.model import CHUNK_SIZE

# The window exceeds all that is asked for at once, so the server never waits for room to reply.
_WINDOW = 16 * 1024 * 1024
_LARGEST_PACKET = 128 * 1024
_ORIGIN = ("127.0.0.1", 65535)


class ParamikoClient(Client):
    def open_sftp(self, first_request: bytes) -> Link:
        timeout = self.server.timeout
        with ExitStack() as cleanup:
            transport = self._log_in(cleanup)
            with self._phase(transport, "the start of SFTP"):
                channel = transport.open_session(_WINDOW, _LARGEST_PACKET, 2 * timeout)
                try:
                    channel.invoke_subsystem("sftp")
                except SSHException:
                    if not channel.closed or not transport.is_active():
                        raise
                    raise login_failures.no_sftp(self.server, self.credentials.user) from None
            channel.settimeout(timeout)
            with suppress(*LINK_ERRORS):  # If the subsystem has ended, its output says more.
                transport.send_all(channel, first_request)
            return _Link(transport, channel, timeout, cleanup.pop_all())

    def open_tunnel(self, host: str, port: int, cleanup: ExitStack) -> socket.socket:
        transport, target = self._log_in(cleanup), host_and_port(host, port)
        with self._phase(transport, f"the connection to {target}"):
            try:
                channel = transport.open_channel(
                    "direct-tcpip",
                    (host, port),
                    _ORIGIN,
                    _WINDOW,
                    _LARGEST_PACKET,
                    2 * self.server.timeout,
                )
            except ChannelException as error:
                raise login_failures.no_tunnel(self.server, target, error.text.lower()) from None
        return _as_socket(transport, channel, cleanup)

    def _log_in(self, cleanup: ExitStack) -> ClientTransport:
        keys = load_keys(self.credentials.key_files, self.credentials.passphrase)
        algorithms = Transport._preferred_keys  # type: ignore[attr-defined]
        transport = self._connect_until_trusted(algorithms, self._shake_hands, cleanup)
        with self._phase(transport, "the login"):
            log_in(transport, str(self.server), self.credentials, keys)
        transport.set_keepalive(KEEPALIVE_SECONDS)
        return transport

    def _shake_hands(
        self, algorithms: list[str], cleanup: ExitStack
    ) -> tuple[ClientTransport, ShownKey]:
        transport = ClientTransport(self.server.open_socket(cleanup), self.server.timeout)
        cleanup.callback(transport.close)
        transport.get_security_options().key_types = algorithms
        with self._phase(transport, "the SSH handshake"):
            try:
                transport.start_client()
            except SSHException as error:
                raise transport.no_common_algorithm(str(self.server)) or error from None
            key = transport.get_remote_server_key()
        shown = ShownKey(key.get_name(), key.asbytes())
        if not self.trust.accepts(shown, str(self.server)):
            raise Untrusted(shown)
        return transport, shown

    @contextmanager
    def _phase(self, transport: ClientTransport, name: str) -> Iterator[None]:
        """Explain a break in the block, and close the transport to wake one that takes too long."""
        timeout = self.server.timeout
        deadline = time.monotonic() + timeout
        with _closing_after(timeout, transport):
            try:
                yield
            except (LoginRefused, *LINK_ERRORS) as error:
                if time.monotonic() >= deadline:
                    raise login_failures.too_slow(self.server, name, timeout) from None
                if isinstance(error, LoginRefused):
                    raise
                if isinstance(error, OSError | EOFError):
                    # A send can fail before the server's last words have been read.
                    transport.join(LINGER_SECONDS)
                words = transport.last_words or str(error)
                raise login_failures.broke_off(self.server, name, words) from None


class _Link(Link):
    def __init__(
        self, transport: ClientTransport, channel: Channel, timeout: float, cleanup: ExitStack
    ) -> None:
        self.server_software = transport.remote_version
        self._transport = transport
        self._channel = channel
        # For each read, paramiko moves all that is left in the channel's buffer.
        self._received = ReadAhead(partial(channel.recv, CHUNK_SIZE))
        self._timeout = timeout
        self._cleanup = cleanup
        self._is_given_up = False

    def send(self, data: bytes) -> None:
        if self._is_given_up:
            raise EOFError
        self._transport.send_all(self._channel, data)

    def receive(self, size: int) -> bytes:
        return self._received.read(size)

    def start_command(self, command: str) -> Channel:
        channel = self._transport.open_session(timeout=self._timeout)
        channel.settimeout(self._timeout)
        # paramiko would wait for ever for the server to accept the command.
        with _closing_after(self._timeout, channel):
            channel.exec_command(command)
        return channel

    def open_channel(self, first_request: bytes) -> Link:
        channel = self._transport.open_session(timeout=self._timeout)
        channel.settimeout(self._timeout)
        with _closing_after(self._timeout, channel):
            channel.invoke_subsystem("sftp")
        link = _Link(self._transport, channel, self._timeout, ExitStack())
        link.send(first_request)
        return link

    @property
    def is_closed(self) -> bool:
        return self._is_given_up or self._channel.closed

    def close(self) -> None:
        self._is_given_up = True
        self._cleanup.close()


def _as_socket(transport: ClientTransport, channel: Channel, cleanup: ExitStack) -> socket.socket:
    """Join a channel to a real socket, which either client can use."""
    near, far = socket.socketpair()

    def copy(receive: Callable[[int], bytes], send: Callable[[bytes], None]) -> None:
        with suppress(*LINK_ERRORS):
            while data := receive(CHUNK_SIZE // 4):
                send(data)

    def download() -> None:
        copy(channel.recv, far.sendall)
        with suppress(OSError):
            far.shutdown(socket.SHUT_RDWR)

    def upload() -> None:
        with far:
            copy(far.recv, partial(transport.send_all, channel))
            transport.close()
            downloading.join()

    downloading = threading.Thread(target=download, daemon=True)
    uploading = threading.Thread(target=upload, daemon=True)
    downloading.start()
    uploading.start()
    cleanup.callback(uploading.join, LINGER_SECONDS)
    return cleanup.enter_context(near)


@contextmanager
def _closing_after(seconds: float, link: Transport | Channel) -> Iterator[None]:
    timer = threading.Timer(seconds, link.close)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
