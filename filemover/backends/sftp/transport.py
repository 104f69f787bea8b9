"""paramiko's transport, made to log in as OpenSSH does, and to keep what explains a failure."""

import errno
import logging
import socket
import threading
import time
from collections.abc import Sequence
from typing import Any

from paramiko import Channel, Message, PKey, Transport
from paramiko.common import MSG_SERVICE_ACCEPT, cMSG_SERVICE_REQUEST

from filemover.backends.sftp.login_failures import no_common_algorithm
from filemover.errors import NeedsOperator

_FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
_WEAK = {
    "ciphers": ["aes128-cbc", "aes192-cbc", "aes256-cbc", "3des-cbc"],
    "macs": ["hmac-md5", "hmac-md5-96", "hmac-sha1-96"],
}
_RSA_SIGNATURES = ("rsa-sha2-512", "rsa-sha2-256")
_LOGIN_SERVICE = "ssh-userauth"
# paramiko puts this much in one packet for OpenSSH.
_PAYLOAD = 32 * 1024 - 64

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class _Socket:
    """A socket for paramiko, which would make a call for each packet, and retry it for ever."""

    def __init__(self, connected: socket.socket, timeout: float) -> None:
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


class ClientTransport(Transport):
    server_extensions: dict[str, bytes]

    def __init__(self, connected: socket.socket, timeout: float) -> None:
        self._link = _Socket(connected, timeout)
        super().__init__(self._link, disabled_algorithms=_WEAK)  # type: ignore[arg-type]
        # These outlast the client's own deadline, which can tell a silence from a refusal.
        self.banner_timeout = self.handshake_timeout = self.auth_timeout = 2 * timeout
        self.clear_to_send_timeout = timeout
        options = self.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FAST_CIPHERS)
        self.last_words = ""
        """The reason that the server has given for hanging up."""
        self._offers: dict[str, Any] = {}
        self._may_log_in = threading.Event()
        handlers = self._handler_table  # type: ignore[attr-defined]
        handlers[MSG_SERVICE_ACCEPT] = lambda _: self._may_log_in.set()

    def close(self) -> None:
        super().close()
        # After a failed handshake, its timer's thread would wait out its time.
        self.packetizer.complete_handshake()

    def start_login(self) -> None:
        """Ask for the login service, once for all attempts. Raises EOFError or OSError."""
        request = Message()
        request.add_byte(cMSG_SERVICE_REQUEST).add_string(_LOGIN_SERVICE)
        self.packetizer.send_message(request)
        while not self._may_log_in.wait(0.1):
            if not self.is_active():
                raise EOFError

    def _send_message(self, data: Message) -> None:
        # paramiko asks for the service before each attempt, and many servers hang up at the second.
        # Its ServiceRequestingTransport does not, but can wait for ever, and fails at prompts.
        if not self.authenticated and data.asbytes().startswith(cMSG_SERVICE_REQUEST):
            accepted = Message(Message().add_string(_LOGIN_SERVICE).asbytes())
            self.auth_handler._parse_service_accept(accepted)  # type: ignore[union-attr]
        else:
            self.packetizer.send_message(data)

    def _parse_disconnect(self, message: Message) -> None:
        message.get_int()
        self.last_words = message.get_string().decode(errors="replace").strip()

    def _really_parse_kex_init(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        self._offers |= super()._really_parse_kex_init(*arguments, **options)  # type: ignore[misc]
        return dict(self._offers)

    def no_common_algorithm(self, server: str) -> NeedsOperator | None:
        """Return the first kind of algorithm on which the handshake has failed, if any."""
        for option, offer, ours in (
            ("KexAlgorithms", "kex_algo_list", self.preferred_kex),
            ("HostKeyAlgorithms", "server_key_algo_list", self.preferred_keys),
            ("Ciphers", "client_encrypt_algo_list", self.preferred_ciphers),
            ("MACs", "client_mac_algo_list", self.preferred_macs),
        ):
            if (theirs := self._offers.get(offer)) and not set(theirs) & set(ours):
                return no_common_algorithm(server, option, theirs, ours, is_openssh=False)
        return None

    def can_sign_with(self, key: PKey) -> bool:
        theirs = self._signatures()
        return key.get_name() != "ssh-rsa" or not theirs or bool({*theirs} & {*_RSA_SIGNATURES})

    def may_want_sha1(self, key: PKey) -> bool:
        """Return True for an RSA key and a server too old to say which signatures it takes."""
        return key.get_name() == "ssh-rsa" and not self._signatures()

    def no_common_signature(self, server: str) -> NeedsOperator:
        theirs = sorted(self._signatures(), key=lambda each: each != "ssh-rsa")
        option = "PubkeyAcceptedAlgorithms"
        return no_common_algorithm(server, option, theirs, _RSA_SIGNATURES, is_openssh=False)

    def _signatures(self) -> Sequence[str]:
        listed = self.server_extensions.get("server-sig-algs", b"")
        return listed.decode(errors="replace").replace(",", " ").split()

    def send_all(self, channel: Channel, data: bytes) -> None:
        """Send all the data, in fewer system calls than the channel's own `sendall`."""
        position = 0
        try:
            while position < len(data):
                # Nothing is held if paramiko might next wait for the server to make room.
                has_more = min(len(data) - position, channel.out_window_size) > _PAYLOAD
                self._link.has_more = threading.get_ident() if has_more else None
                if not (sent := channel.send(data[position : position + _PAYLOAD])):
                    raise EOFError
                position += sent
        finally:
            self._link.has_more = None
