"""The sockets under a session: ftplib with what it lacks, and data connections."""

import ftplib
import select
import socket
import ssl
import struct
import time
from contextlib import suppress

from filemover.backends.proxy import Proxy

# The control connection is silent during a transfer, and firewalls forget silent connections.
_KEEPALIVE_SECONDS = 30
_STEADY_SECONDS = 600
_ABORT_SECONDS = 2
_NO_PASV = ("425", "500", "501", "502", "522", "550")


def connect(host: str, port: int, timeout: float, proxy: Proxy | None = None) -> socket.socket:
    if proxy:
        link = proxy.connect(host, port, timeout)
    else:
        link = socket.create_connection((host, port), timeout)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_SECONDS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


class Control(ftplib.FTP):
    """A control connection in Latin-1, which keeps every byte. The caller may encrypt it."""

    sock: socket.socket

    def __init__(self, timeout: float) -> None:
        super().__init__(encoding="latin-1")
        self._reply_timeout = timeout
        self._deadline = 0.0
        self._tls_session: ssl.SSLSession | None = None
        self._steady_until = 0.0
        self._knows_pasv = True

    def attach(self, link: socket.socket) -> None:
        self.sock, self.af = link, link.family
        self.file = link.makefile("r", encoding=self.encoding, newline="\n")

    def tls_session(self, link: ssl.SSLSocket) -> ssl.SSLSession | None:
        """Return the TLS session. Python 3.11 leaks memory at each lookup, so it is cached."""
        if time.monotonic() > self._steady_until:
            before, self._tls_session = self._tls_session, link.session
            if before and before == self._tls_session:
                self._steady_until = time.monotonic() + _STEADY_SECONDS
        return self._tls_session

    def passive_port(self) -> int:
        """Return the port for a data connection. Behind a proxy, the server may be on IPv6."""
        if self.af == socket.AF_INET and self._knows_pasv:
            try:
                return self.makepasv()[1]
            except (ftplib.error_perm, ftplib.error_temp) as refusal:
                if not str(refusal).startswith(_NO_PASV):
                    raise
        port = ftplib.parse229(self.sendcmd("EPSV"), self.sock.getpeername())[1]
        self._knows_pasv = False
        return port

    def await_any_reply(self) -> None:
        """Wait briefly for a reply, which shows that the server has ended a broken-off upload."""
        with suppress(OSError, EOFError, ftplib.Error):
            self.sock.settimeout(min(self._reply_timeout, _ABORT_SECONDS))
            self.getresp()

    def getmultiline(self) -> str:
        self._deadline = time.monotonic() + self._reply_timeout
        return super().getmultiline()

    def getline(self) -> str:
        # The socket's own timeout would not end a reply that goes on line after line.
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return super().getline()


def send(data: socket.socket, chunk: bytes) -> None:
    """Send the whole chunk. The timeout of `sendall` would expire even while data flows."""
    rest = memoryview(chunk)
    while rest:
        rest = rest[data.send(rest) :]


def finish(data: socket.socket) -> None:
    """Signal the end of the data, without waiting: some servers never answer TLS's shutdown."""
    if isinstance(data, ssl.SSLSocket):
        writable = select.poll()
        writable.register(data, select.POLLOUT)
        if not writable.poll(1000 * (data.gettimeout() or 0)):
            raise TimeoutError
        data.setblocking(False)
        with suppress(OSError):
            data.unwrap()
    with suppress(OSError):
        data.shutdown(socket.SHUT_WR)


def reset(data: socket.socket) -> None:
    """Close a data connection as broken. A plain close would mean "end of file"."""
    with suppress(OSError):
        data.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    data.close()
