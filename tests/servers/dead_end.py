"""A server or proxy on loopback that fails before it has taken a request over TLS."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from tests.servers.site import free_port

WAYS = (
    "refused connection",
    "unknown name",
    "cut handshake",
    "silent handshake",
    "refusing proxy",
    "cutting proxy",
    "silent proxy",
)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        way = self.server.way
        with suppress(OSError):
            self.request.recv(65536)
            if way.startswith("refusing"):
                self.request.sendall(b"HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n")
            elif way.startswith("silent"):
                self.request.recv(1)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True


@contextmanager
def dead_end(way, monkeypatch):
    """Yield an https URL that fails in one of the `WAYS`, for clients that are made afterwards."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.way, port = way, server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        if way == "refused connection":
            port = free_port()
        elif way == "unknown name":
            _fail_to_resolve(port, monkeypatch)
        elif way.endswith("proxy"):
            monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{port}")
            for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
                monkeypatch.delenv(name, raising=False)
        try:
            yield f"https://127.0.0.1:{port}"
        finally:
            server.shutdown()


def _fail_to_resolve(unknown_port, monkeypatch):
    resolve = socket.getaddrinfo

    def resolve_others(host, port, *arguments, **options):
        if port == unknown_port:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_others)
