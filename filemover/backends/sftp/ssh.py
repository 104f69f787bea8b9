"""What both SSH clients do alike: the way to a server, and the search for its trusted key."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol, TypeVar

from paramiko import SSHException

from filemover.backends.proxy import Proxy
from filemover.backends.sftp.host_keys import ShownKey, Trust, Untrusted, key_type
from filemover.backends.sftp.login import Credentials
from filemover.backends.sftp.login_failures import NoCommonHostKey
from filemover.errors import LoginRefused, Unreachable

T = TypeVar("T")

LINK_ERRORS = (OSError, EOFError, SSHException)
"""The errors of a connection that breaks."""
KEEPALIVE_SECONDS = 60
LINGER_SECONDS = 0.5
"""How long a link that is closed may take to pass on what it still holds."""

# Servers penalise connections that end before a login, so the search for a key is not repeated.
_accepted_key_types: dict[str, str] = {}


class Command(Protocol):
    """The input and output of a command on the server."""

    def sendall(self, data: bytes, /) -> None: ...
    def recv(self, size: int, /) -> bytes: ...
    def shutdown(self, how: int, /) -> None: ...
    def close(self) -> None: ...


class Link(ABC):
    """The byte stream of a server's SFTP subsystem. Its methods raise LINK_ERRORS."""

    server_software: str

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def receive(self, size: int) -> bytes: ...

    @abstractmethod
    def start_command(self, command: str) -> Command:
        """Run a command beside SFTP, with no second login."""

    def open_channel(self, first_request: bytes) -> "Link":
        """Start SFTP again, with no second login. That channel ends only when this link does."""
        raise SSHException("this client has only one channel")

    @property
    @abstractmethod
    def is_closed(self) -> bool: ...

    @abstractmethod
    def close(self) -> None:
        """Hang up, at the jump hosts too. Never raises."""


@dataclass(frozen=True)
class Server:
    name: str
    """The server as messages call it."""
    address: str
    host: str
    port: int
    timeout: float
    route: "Client | Proxy | None"

    def __str__(self) -> str:
        return self.name

    def open_socket(self, cleanup: ExitStack) -> socket.socket:
        """Connect to the server, and give `cleanup` all that must be closed."""
        if isinstance(self.route, Client):
            try:
                return self.route.open_tunnel(self.host, self.port, cleanup)
            except LoginRefused as error:
                error.jump_host = error.jump_host or self.route.server.address
                raise
        if self.route:
            connected = self.route.connect(self.host, self.port, self.timeout)
        else:
            try:
                connected = socket.create_connection((self.host, self.port), self.timeout)
            except (OSError, UnicodeError) as error:
                raise Unreachable(
                    f"cannot connect to {self}: {getattr(error, 'strerror', None) or error}",
                    "check `host`, `port` and the firewall",
                ) from None
        cleanup.enter_context(connected).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connected


@dataclass(frozen=True)
class Client(ABC):
    """A way to log in to one server. No credential is sent before it has shown a trusted key."""

    server: Server
    trust: Trust
    credentials: Credentials

    @abstractmethod
    def open_sftp(self, first_request: bytes) -> Link:
        """Log in, start SFTP and send the request. Raises MoverError."""

    @abstractmethod
    def open_tunnel(self, host: str, port: int, cleanup: ExitStack) -> socket.socket:
        """Log in, and return a socket that this server connects to another. Raises MoverError."""

    def _connect_until_trusted(
        self,
        algorithms: Sequence[str],
        connect: Callable[[list[str], ExitStack], tuple[T, ShownKey]],
        cleanup: ExitStack,
    ) -> T:
        """Call `connect` with ever fewer host key algorithms, until it does not raise Untrusted.

        A server shows one key for each connection, and a fingerprint does not tell of which type.
        """
        last_accepted = _accepted_key_types.get(self.server.address)
        untried = sorted(
            algorithms,
            key=lambda each: (not self.trust.may_accept(each), key_type(each) != last_accepted),
        )
        shown: list[ShownKey] = []
        while not shown or any(map(self.trust.may_accept, untried)):
            with ExitStack() as attempt:
                try:
                    connected, key = connect(untried, attempt)
                except Untrusted as untrusted:
                    if untrusted.key in shown:
                        break
                    shown.append(untrusted.key)
                    untried = [each for each in untried if key_type(each) != untrusted.key.type]
                    continue
                except NoCommonHostKey:
                    if shown:
                        break
                    raise
                _accepted_key_types[self.server.address] = key.type
                cleanup.push(attempt.pop_all())
                return connected
        raise self.trust.refusal(str(self.server), shown)
