"""The SSH client that runs `ssh`."""

import select
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from filemover.backends.proxy import host_and_port
from filemover.backends.sftp import login_failures
from filemover.backends.sftp.host_keys import ShownKey
from filemover.backends.sftp.openssh import diagnosis, options
from filemover.backends.sftp.openssh.process import Ssh, socket_folder
from filemover.backends.sftp.openssh.questions import Questions
from filemover.backends.sftp.ssh import Client, Command, Link

_LONGEST_LOG = 1024 * 1024


@dataclass(frozen=True)
class OpenSshClient(Client):
    ssh_options: Mapping[str, str]
    runs_commands: bool

    def open_sftp(self, first_request: bytes) -> Link:
        with ExitStack() as cleanup:
            sharing: list[str] = []
            if self.runs_commands:
                # A command joins the session through a socket in a private folder.
                sharing = ["-S", f"{cleanup.enter_context(socket_folder()).replace('%', '%%')}/ssh"]
            purpose = [*(["-M", *sharing] if sharing else []), "-s", "--", self.server.host, "sftp"]
            ssh, log = self._log_in(purpose, first_request, None, cleanup)
            # Without ProxyCommand, an ssh that found the session gone would connect by itself.
            joining = [*options.SSH, *sharing, "-oProxyCommand=false", "--", self.server.host]
            return _Link(ssh, log.server_software, joining, self.server.timeout, cleanup.pop_all())

    def open_tunnel(self, host: str, port: int, cleanup: ExitStack) -> socket.socket:
        target = host_and_port(host, port)
        ssh, _ = self._log_in(["-W", target, "--", self.server.host], b"", target, cleanup)
        return ssh.socket

    def _log_in(
        self, purpose: Sequence[str], first_request: bytes, target: str | None, cleanup: ExitStack
    ) -> tuple[Ssh, diagnosis.Log]:
        def connect(
            algorithms: list[str], attempt: ExitStack
        ) -> tuple[tuple[Ssh, diagnosis.Log], ShownKey]:
            arguments = [
                *options.SSH,
                f"-oHostKeyAlgorithms={','.join(algorithms)}",
                *options.login_arguments(self.credentials, self.ssh_options),
                *("-p", str(self.server.port), *purpose),
            ]
            connected = self.server.open_socket(attempt)
            with closing(Questions(self, connected)) as questions, ExitStack() as on_failure:
                ssh = Ssh(arguments, questions.environment(), self.server.timeout)
                on_failure.callback(ssh.close)
                with suppress(OSError):  # If ssh has ended already, its log says why.
                    ssh.sendall(first_request)
                log = self._await_first_byte(ssh, questions, target)
                assert questions.host_key
                ssh.begin_use()
                attempt.push(on_failure.pop_all())
                return (ssh, log), questions.host_key

        algorithms = options.effective_options(self.ssh_options)["hostkeyalgorithms"]
        return self._connect_until_trusted(algorithms, connect, cleanup)

    def _await_first_byte(
        self, ssh: Ssh, questions: Questions, target: str | None
    ) -> diagnosis.Log:
        """Answer ssh's questions until the far end speaks. Raises Untrusted or MoverError."""
        poller = select.poll()
        for each in (ssh.log, questions.listener, ssh.socket):
            poller.register(each, select.POLLIN)
        output = b""
        deadline = time.monotonic() + self.server.timeout
        while (left := deadline - time.monotonic()) > 0:
            ready = dict(poller.poll(min(left, 3600) * 1000))
            if ssh.log.fileno() in ready and (piece := ssh.log.recv(_LONGEST_LOG)):
                output = (output + piece)[-_LONGEST_LOG:]
            elif questions.listener.fileno() in ready:
                with suppress(OSError):
                    questions.answer(ssh.pid)
                deadline = time.monotonic() + self.server.timeout
            elif ssh.socket.fileno() in ready:  # What came before ssh ended says more than its log.
                with suppress(ConnectionError):
                    if ssh.socket.recv(1, socket.MSG_PEEK):
                        return diagnosis.Log(output)
                poller.unregister(ssh.socket)
            elif ready:
                ours = options.effective_options(self.ssh_options)
                raise diagnosis.explain(diagnosis.Log(output), self, questions, ours, target)
        phase = diagnosis.Log(output).phase(questions, target)
        raise login_failures.too_slow(self.server, phase, self.server.timeout)


class _Link(Link):
    def __init__(
        self, ssh: Ssh, software: str, joining: Sequence[str], timeout: float, cleanup: ExitStack
    ) -> None:
        self.server_software = software
        self._ssh = ssh
        self._joining = joining
        self._timeout = timeout
        self._cleanup = cleanup

    def send(self, data: bytes) -> None:
        self._ssh.sendall(data)

    def receive(self, size: int) -> bytes:
        return self._ssh.recv(size)

    def start_command(self, command: str) -> Command:
        ssh = Ssh([*self._joining, command], {"SHELL": "/bin/sh"}, self._timeout)
        ssh.begin_use()
        return ssh

    @property
    def is_closed(self) -> bool:
        return self._ssh.has_ended

    def close(self) -> None:
        self._cleanup.close()
