"""Real SOCKS5 and HTTP proxies on loopback."""

from tests.servers import debian
from tests.servers.loopback import Daemon

USER = "gatekeeper"
PASSWORD = "open-sesame"


class _Proxy(Daemon):
    """A proxy for a `with` block. By default it wants a login."""

    scheme = None

    def __init__(self, folder, *, login=True):
        super().__init__(folder)
        self.login = login

    @property
    def address(self):
        """The proxy as messages name it."""
        return f"{self.scheme}://127.0.0.1:{self.port}"

    @property
    def url(self):
        """The value for a connection's `proxy`."""
        return self.url_with(USER, PASSWORD) if self.login else self.address

    def url_with(self, user, password):
        return self.address.replace("://", f"://{user}:{password}@")

    @property
    def log(self):
        """The proxy's output, which names each server and port that it has connected to."""
        return (self.private / "output.log").read_text()


class Microsocks(_Proxy):
    scheme = "socks5"

    def start(self):
        program, environment = debian.program("microsocks", "microsocks")
        login = ["-u", USER, "-P", PASSWORD] if self.login else []
        self.launch([program, "-i", "127.0.0.1", "-p", str(self.port), *login], environment)


class Tinyproxy(_Proxy):
    """`config` has more lines for its file, such as "ConnectPort 443"."""

    scheme = "http"

    def __init__(self, folder, *, login=True, config=()):
        super().__init__(folder, login=login)
        self.config = config

    def start(self):
        program, environment = debian.program("tinyproxy", "tinyproxy-bin")
        lines = [f"Port {self.port}", "Listen 127.0.0.1", "LogLevel Connect", *self.config]
        if self.login:
            lines.append(f"BasicAuth {USER} {PASSWORD}")
        (self.private / "tinyproxy.conf").write_text("\n".join(lines) + "\n")
        self.launch([program, "-d", "-c", self.private / "tinyproxy.conf"], environment)


PROXIES = (Microsocks, Tinyproxy)
