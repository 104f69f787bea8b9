"""The answers to what `ssh` asks during a login. No secret is in an argument, variable or file."""

import base64
import os
import re
import socket
import struct
import sys
from contextlib import ExitStack
from pathlib import Path

from filemover.backends.sftp import keys, login_failures
from filemover.backends.sftp.host_keys import ShownKey, Untrusted
from filemover.backends.sftp.ssh import Client
from filemover.errors import LoginRefused

_HELPER = Path(__file__).with_name("helper.sh")
_LONGEST_QUESTION = 64 * 1024
# ssh puts "(user@host) " before a server's own prompts, so none of those can fit this.
_ASKS_FOR_PASSPHRASE = re.compile(r"Enter (?:passphrase for key '(.*)'|PIN for .*): ")
_ASKS_FOR_PASSWORD = re.compile(r"\(.*@\S+\) |(?!Enter |Retype ).*@\S+'s password: ")


class Questions:
    """The socket that `helper.py` connects to. It has no file, so nothing is left after a crash."""

    def __init__(self, client: Client, connected: socket.socket) -> None:
        self._client = client
        self._connected = connected
        self._sockets = ExitStack()
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._sockets.enter_context(self.listener)
        self.listener.bind("")
        self.listener.listen()
        self.host_key: ShownKey | None = None
        self.sent_password = False
        self.unlocked: list[str] = []
        """The key files for which the passphrase was given."""

    def close(self) -> None:
        self._sockets.close()

    def environment(self) -> dict[str, str]:
        return {
            "FILEMOVER_PYTHON": sys.executable,
            "FILEMOVER_SOCKET": self.listener.getsockname()[1:].decode(),
            "SSH_ASKPASS": str(_HELPER),
            "SSH_ASKPASS_REQUIRE": "force",
            # ssh starts the helper through the user's shell, which for a service is nologin.
            "SHELL": "/bin/sh",
        }

    def answer(self, ssh_pid: int) -> None:
        """Answer one question. Raises Untrusted or MoverError. End ssh then, before `close`."""
        # A helper that gets no answer is kept waiting, or ssh would send an empty password.
        helper = self._sockets.enter_context(self.listener.accept()[0])
        if not _is_started_by(helper, ssh_pid):
            helper.close()
            return
        helper.settimeout(self._client.server.timeout)
        question, descriptors, _, _ = socket.recv_fds(helper, _LONGEST_QUESTION, 1)
        for descriptor in descriptors:
            with open(descriptor, "wb", buffering=0) as output:
                match question.decode(errors="replace").split("\0")[1:]:
                    case ["socket", _]:
                        self._hand_over_socket(descriptor)
                    case ["host-key", "HOSTNAME", key_type, key]:
                        output.write(self._known_hosts(key_type, key).encode())
                    case [prompt]:
                        output.write(os.fsencode(self._secret(prompt)) + b"\n")
            helper.send(b".")

    def _hand_over_socket(self, output: int) -> None:
        with self._connected, socket.socket(fileno=os.dup(output)) as ssh:
            self._connected.setblocking(True)
            socket.send_fds(ssh, [b"\0"], [self._connected.fileno()])

    def _known_hosts(self, key_type: str, key: str) -> str:
        """Return the known_hosts lines by which ssh accepts the server, if it may."""
        trust = self._client.trust
        self.host_key = shown = ShownKey.of(key_type, base64.b64decode(key))
        if trust.accepts(shown, str(self._client.server)):
            return f"* {shown.type} {base64.b64encode(shown.content).decode()}\n"
        if key_type != shown.type and trust.authorities:
            return "".join(f"@cert-authority * {each}\n" for each in trust.authorities)
        raise Untrusted(shown)

    def _secret(self, prompt: str) -> str:
        server, credentials = self._client.server, self._client.credentials
        if found := _ASKS_FOR_PASSPHRASE.fullmatch(prompt):
            if not credentials.passphrase:
                raise keys.locked(found[1] or "the token with the key")
            self.unlocked += filter(None, [found[1]])
            return credentials.passphrase
        if not _ASKS_FOR_PASSWORD.match(prompt):
            raise LoginRefused(
                f"ssh asks what filemover cannot answer for {server}: {prompt.strip()}",
                "log in once by hand, for instance to change an expired password",
            )
        # A second question means a wrong or expired password, or a one-time code.
        if credentials.password is None or self.sent_password:
            raise self.refusal()
        self.sent_password = True
        return credentials.password

    def refusal(self, words: str = "") -> LoginRefused:
        credentials = self._client.credentials
        tried = ["key"] if credentials.key_files or credentials.password is None else []
        tried += ["password"] if self.sent_password or not tried else []
        return login_failures.refused(self._client.server, credentials.user, tried, words)


def _is_started_by(helper: socket.socket, ssh_pid: int) -> bool:
    """Return True if the helper is in the session that ssh leads, which no other can join."""
    pid, _, _ = struct.unpack("3i", helper.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        return os.getsid(pid) == ssh_pid
    except OSError:
        return False
