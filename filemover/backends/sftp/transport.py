"""paramiko's transport, made to log in as OpenSSH does, and to keep what explains a failure."""

import logging
import socket
import threading
from collections.abc import Sequence
from typing import Any

from paramiko import Message, PKey
from paramiko.common import MSG_SERVICE_ACCEPT, cMSG_SERVICE_REQUEST

from filemover.backends.sftp.bulk import BulkTransport
from filemover.backends.sftp.login_failures import no_common_algorithm
from filemover.backends.sftp.sealing import Payload
from filemover.errors import NeedsOperator

_FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
_WEAK = {
    "ciphers": ["aes128-cbc", "aes192-cbc", "aes256-cbc", "3des-cbc"],
    "macs": ["hmac-md5", "hmac-md5-96", "hmac-sha1-96"],
}
_RSA_SIGNATURES = ("rsa-sha2-512", "rsa-sha2-256")
_LOGIN_SERVICE = "ssh-userauth"

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class ClientTransport(BulkTransport):
    server_extensions: dict[str, bytes]

    def __init__(self, connected: socket.socket, timeout: float) -> None:
        super().__init__(connected, timeout, disabled_algorithms=_WEAK)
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

    def _send_message(self, data: Message | list[Payload]) -> None:
        # paramiko asks for the service before each attempt, and many servers hang up at the second.
        # Its ServiceRequestingTransport does not, but can wait for ever, and fails at prompts.
        if isinstance(data, Message) and data.asbytes().startswith(cMSG_SERVICE_REQUEST):
            accepted = Message(Message().add_string(_LOGIN_SERVICE).asbytes())
            self.auth_handler._parse_service_accept(accepted)  # type: ignore[union-attr]
        else:
            super()._send_message(data)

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
