"""The `proxy` option, and sockets that lead through a SOCKS5 or HTTP proxy."""

import re
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self
from urllib.parse import unquote

from filemover.errors import LoginRefused, MoverError, NeedsOperator, Unreachable
from filemover.options import Scope, from_text
from filemover.system.secrets import Secret, Vault, has_reference, hide

# A reference has a colon of its own, and a password may hold any character.
_URL = re.compile(
    r"(\w+)://(?:((?:\$\{[^}]*\}|[^:])*)(?::(.*))?@)?((?:\$\{[^}]*\}|[^@/])+)/?", re.DOTALL
)
_ADDRESS = re.compile(r"(?:([\w.-]+)|\[([0-9a-fA-F:.]+)\])(?::([0-9]{1,5}))?")
_USUAL_PORTS = {"socks5": 1080, "http": 80}
_FORM = "write it like socks5://HOST:PORT or http://USER:${secret:proxy.password}@HOST:PORT"
_LONGEST_CREDENTIAL = 255
_LONGEST_HEAD = 64 * 1024
_HTTP_LOGIN_NEEDED = (401, 407)
# These are the SOCKS5 code for "not allowed by the rules", and the HTTP codes that proxies use.
_FORBIDDEN = (2, 403, 405)


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Url(NamedTuple):
    scheme: str
    host: str
    port: int
    user: str
    """The user and the password are as written, so they may be references."""
    password: str

    @classmethod
    def parse(cls, text: str, vault: Vault) -> Self:
        """Split a proxy's URL. No message quotes it, since it may hold a password."""
        found = _URL.fullmatch((text if "://" in text else vault.expand(text)).strip())
        address = found and _ADDRESS.fullmatch(vault.expand(found[4]))
        if not (found and address and 0 < int(address[3] or 1) <= 65535):
            raise NeedsOperator("this is not a proxy's address", _FORM)
        scheme = found[1].lower().replace("socks5h", "socks5")
        if scheme not in _USUAL_PORTS:
            raise NeedsOperator(f"{scheme}:// proxies are not supported", _FORM)
        port = int(address[3] or _USUAL_PORTS[scheme])
        return cls(scheme, (address[1] or address[2]).lower(), port, found[2] or "", found[3] or "")

    def credentials(self, vault: Vault) -> tuple[str, str]:
        user, password = (
            vault.expand(each) if has_reference(each) else unquote(each)
            for each in (self.user, self.password)
        )
        hide(password)
        if any(len(each) > _LONGEST_CREDENTIAL or not each.isascii() for each in (user, password)):
            raise NeedsOperator(
                "a proxy's user and password must each be up to 255 ASCII characters",
                "have the proxy's owner change them",
            )
        if bool(user) != bool(password) or ":" in user:
            raise NeedsOperator("a proxy's login is a user and a password", _FORM)
        return user, password


@dataclass(frozen=True)
class Proxy(Secret):
    """A proxy's URL. It is a secret, so its password is read anew at each use."""

    address: str
    """The URL without user and password."""

    def __str__(self) -> str:
        return self.address

    def connect(self, host: str, port: int, timeout: float) -> socket.socket:
        """Return a socket to a server, whose name the proxy resolves. Raises MoverError."""
        from python_socks import ProxyError, ProxyType
        from python_socks.sync import Proxy as Client

        url = _Url.parse(self.text, self.vault)
        user, password = url.credentials(self.vault)
        try:
            connected = socket.create_connection((url.host, url.port), timeout)
        except (OSError, UnicodeError) as error:
            raise Unreachable(
                f"cannot connect to the proxy {self}: {getattr(error, 'strerror', None) or error}",
                "check `proxy` and the firewall",
            ) from None
        client = Client(
            ProxyType[url.scheme.upper()],
            url.host,
            url.port,
            user or None,
            password or None,
            forward=_Handshake(connected, is_http=url.scheme == "http"),  # type: ignore[arg-type]
        )
        server = host_and_port(host, port)
        with ExitStack() as on_failure:
            on_failure.enter_context(connected)
            try:
                client.connect(host.encode("idna").decode(), port, timeout)
            except TimeoutError:
                raise Unreachable(
                    f"the proxy {self} did not connect to {server} within {timeout:g}s",
                    "check the proxy's scheme and port, and that it can reach the server",
                ) from None
            except (ProxyError, OSError, UnicodeError) as error:
                raise self._failure(error, server, has_login=bool(user)) from None
            on_failure.pop_all()
        return connected

    def _failure(self, error: Exception, server: str, *, has_login: bool) -> MoverError:
        code = getattr(error, "error_code", None)
        # python-socks gives a refused SOCKS5 login no code.
        if code in _HTTP_LOGIN_NEEDED or (not code and "authentication" in str(error)):
            if has_login:
                return LoginRefused(
                    f"the proxy {self} refused its user and password", "correct them in `proxy`"
                )
            return LoginRefused(f"the proxy {self} wants a user and a password", _FORM)
        if code in _FORBIDDEN:
            return NeedsOperator(
                f"the proxy {self} does not allow connections to {server}: {error}",
                "ask the proxy's owner to allow that host and port",
            )
        if code:
            return Unreachable(
                f"the proxy {self} cannot connect to {server}: {error}",
                "check `host` and `port`, and that the proxy can reach them",
            )
        return Unreachable(
            f"the proxy {self} hung up, or does not speak that protocol",
            "check the scheme and the port in `proxy`",
        )


@dataclass
class _Handshake:
    """The socket as python-socks sees it, so that it reads an HTTP reply whole and no further.

    SSH and FTP servers speak first, and their greeting can arrive together with that reply.
    """

    connected: socket.socket
    is_http: bool

    def __getattr__(self, name: str) -> object:
        return getattr(self.connected, name)

    def connect(self, **_: object) -> Self:
        return self

    def recv(self, size: int) -> bytes:
        if not self.is_http:
            return self.connected.recv(size)
        head = bytearray()
        while not head.endswith((b"\n\r\n", b"\n\n")):
            head += (byte := self.connected.recv(1))
            if not byte or len(head) > _LONGEST_HEAD or not b"HTTP/".startswith(head[:5]):
                raise ConnectionError
        return bytes(head.splitlines()[0])


def _parse(text: str, scope: Scope) -> Proxy:
    try:
        url = _Url.parse(text, scope.vault)
    except MoverError:
        if scope.needs_secrets or not has_reference(text):
            raise
        return Proxy(text, scope.vault, "unresolved")
    if scope.needs_secrets:
        url.credentials(scope.vault)
    return Proxy(text, scope.vault, f"{url.scheme}://{host_and_port(url.host, url.port)}")


ProxyUrl = Annotated[Proxy, from_text(_parse)]
