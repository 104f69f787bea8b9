"""Commands and transfers on one control connection."""

import ftplib
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from filemover.backends.ftp import wire
from filemover.backends.ftp.position import Position, folder_in
from filemover.backends.ftp.replies import IF_FULL, Refused, says_too_many_sessions
from filemover.backends.proxy import Proxy
from filemover.backends.tls import refuses_client, untrusted_error
from filemover.errors import LoginRefused, NeedsOperator, ReplyLost, TooManySessions, Unreachable
from filemover.model import CHUNK_SIZE, Chunks
from filemover.system.secrets import mask
from filemover.text.units import format_duration

_CLOSING = "421"
_COMPLETE = ("226", "250")


class Unsendable(NeedsOperator):
    """A name that cannot be sent in an FTP command."""


class Session:
    """A control connection. It stays usable after Refused, and is closed after Unreachable."""

    def __init__(
        self,
        host: str,
        port: int,
        timeout: float,
        encoding: str,
        tls: ssl.SSLContext | None,
        proxy: Proxy | None,
    ) -> None:
        self.host, self.port, self.encoding, self.tls = host, port, encoding, tls
        self.position = Position()
        self.log_in: Callable[[], None] = lambda: None
        """Connect and log in. Where PWD is denied, only that leads back to the login folder."""
        self.features: set[str] = set()
        self.knows_mdtm = True
        """True until the server rejects MDTM. Old servers have it, but no FEAT to say so."""
        self.refuses_mlsd = False
        """True once LIST has worked where MLSD was offered and then refused."""
        self.trusts_size = True
        self.shows_modes = True
        """True until a listing has a line without a mode."""
        self.final_reply = ""
        """The reply that ended the last transfer."""
        self.abandoned = False
        """True if the session was closed to abort a transfer, and the server is healthy."""
        self._timeout = timeout
        self._proxy = proxy
        self._control = wire.Control(timeout)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def connect(self) -> None:
        with self._exchange("check host and port"):
            self._control.attach(wire.connect(self.host, self.port, self._timeout, self._proxy))

    def encrypt(self) -> None:
        assert self.tls
        with self._exchange("check port and tls"):
            secured = self.tls.wrap_socket(self._control.sock, server_hostname=self.host)
            self._control.attach(secured)

    def await_greeting(self) -> None:
        with self._exchange("check port and tls; a server that wants tls: implicit stays silent"):
            if self._control.getresp().startswith("1"):  # "Ready in a moment."
                self._control.getresp()

    def close(self) -> None:
        with suppress(OSError):
            self._control.close()

    def encode(self, text: str) -> str:
        """Return `text` as it is sent, with one character for each byte."""
        if any(character in text for character in "\r\n\0"):
            raise Unsendable(f"FTP cannot carry the line break in {text!r}", "rename the file")
        try:
            return text.encode(self.encoding, "surrogateescape").decode("latin-1")
        except UnicodeEncodeError:
            raise Unsendable(
                f"{text!r} cannot be spelled in {self.encoding}",
                "rename the file, or correct the connection's encoding",
            ) from None

    def decode(self, text: str) -> str:
        return text.encode("latin-1").decode(self.encoding, "surrogateescape")

    def shown(self, path: str) -> str:
        return self.position.absolute(path) or "the login folder"

    def ask(self, command: str, path: str | None = None, *, changes: bool = False) -> str:
        """Return a command's positive reply. If it `changes` something, silence is ReplyLost."""
        return self._ask(command, "" if path is None else self._arguments(path)[0], changes)

    def enter(self, folder: str) -> None:
        """Change the working folder. No other method depends on which folder that is."""
        if self.position.is_in(folder):
            return
        if self.position.absolute(folder):
            self.ask("CWD", folder)
            self.position.note_entered(folder)
        else:
            self._return_to_login_folder()

    def rename(self, old: str, new: str) -> None:
        # No command may come between RNFR and RNTO.
        old, new = self._arguments(old, new)
        self._ask("RNFR", old)
        self._ask("RNTO", new, changes=True)

    def _arguments(self, *paths: str) -> list[str]:
        arguments = [self.position.argument(path) for path in paths]
        if None in arguments:
            self._return_to_login_folder()
            return self._arguments(*paths)
        return list(filter(None, arguments))

    def _return_to_login_folder(self) -> None:
        name = self.position.login_folder
        with suppress(Refused):
            # A PWD that says the same everywhere could not confirm the return.
            if name and folder_in(self._ask("PWD")) != name:
                self._ask("CWD", name)
                if folder_in(self._ask("PWD")) == name:
                    self.position.note_entered("")
                    return
        self._require_open()
        self.close()
        self._control = wire.Control(self._timeout)
        self.log_in()

    def _ask(self, command: str, argument: str = "", changes: bool = False) -> str:
        line = self.encode(command) + (argument and " " + self.encode(argument))
        self._require_open()
        with self._exchange(argument=argument, changes=changes):
            return self.decode(self._control.sendcmd(line))

    def download(
        self, command: str, path: str | None = None, start: int = 0, chunk_size: int = CHUNK_SIZE
    ) -> Chunks:
        with self._transfer(command, path, start) as data:
            with self._exchange(), data.makefile("rb") as stream:
                yield from iter(lambda: stream.read(chunk_size), b"")
            self._complete(data)

    def upload(self, path: str, chunks: Iterable[bytes], start: int = 0, *, changes: bool) -> None:
        with self._transfer("STOR", path, start, changes=changes) as data:
            for chunk in chunks:
                with self._exchange(changes=changes):
                    self._send(data, chunk)
            self._complete(data, changes=changes)

    def _send(self, data: socket.socket, chunk: bytes) -> None:
        try:
            wire.send(data, chunk)
        except (ConnectionError, ssl.SSLError):
            self._control.getresp()  # Raises the server's reason, such as a full disk.
            raise

    def _complete(self, data: socket.socket, *, changes: bool = False) -> None:
        with self._exchange(changes=changes):
            wire.finish(data)
            reply = self._control.getresp()
            if not reply.startswith(_COMPLETE):
                raise ftplib.error_reply(reply)
        self.final_reply = self.decode(reply)
        # This is how vsftpd refuses a listing.
        if reply.endswith("(but failed to open directory)."):
            raise Refused("550 Failed to open directory.")

    @contextmanager
    def _transfer(
        self, command: str, path: str | None, start: int, *, changes: bool = False
    ) -> Iterator[socket.socket]:
        argument = "" if path is None else self._arguments(path)[0]
        self._require_open()
        self.final_reply = ""
        with self._exchange("let the server's passive ports through the firewall"):
            # The address that the server names is often a private one, behind NAT.
            host = self.host if self._proxy else self._control.sock.getpeername()[0]
            data = wire.connect(host, self._control.passive_port(), self._timeout, self._proxy)
        try:
            if start:
                self.ask(f"REST {start}")
            reply = self._ask(command, argument, changes)
            with self._exchange(changes=changes):
                if not reply.startswith("1"):
                    self._control.getresp()  # Some servers send a 200 ahead of the 150.
                data = self._secured(data)
            yield data
        except Refused:
            wire.reset(data)
            raise
        except BaseException:
            # Servers differ in how many replies follow a broken-off transfer.
            wire.reset(data)
            self.abandoned = self._control.file is not None
            if self.abandoned and command == "STOR":
                # Pure-FTPd strands a file that is deleted while it still grows.
                self._control.await_any_reply()
            self.close()
            raise
        data.close()

    def _secured(self, data: socket.socket) -> socket.socket:
        control = self._control.sock
        if not isinstance(control, ssl.SSLSocket):
            return data
        # Resuming the session proves to the server that both connections have one client.
        session = self._control.tls_session(control)
        return control.context.wrap_socket(data, server_hostname=self.host, session=session)

    def _require_open(self) -> None:
        if self._control.file is None:
            raise Unreachable(f"the session with {self} has ended")

    @contextmanager
    def _exchange(
        self, remedy: str = "", *, argument: str = "", changes: bool = False
    ) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, ftplib.Error) as error:
            is_reply = isinstance(error, ftplib.error_temp | ftplib.error_perm)
            if is_reply and str(error)[:3].isdecimal() and not str(error).startswith(_CLOSING):
                raise Refused(self.decode(str(error)), argument) from None
            self.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise untrusted_error(error, self.host) from None
            if isinstance(error, ssl.SSLError) and refuses_client(error):
                raise LoginRefused(
                    f"{self} refused the client certificate, or the lack of one ({error.reason})",
                    "set client_certificate to one that the server's owner accepts",
                ) from None
            kind = ReplyLost if changes else Unreachable
            if is_reply and not changes and says_too_many_sessions(str(error)):
                kind, remedy = TooManySessions, IF_FULL
            raise kind(f"no FTP connection to {self}: {self._reason(error)}", remedy) from None

    def _reason(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer for {format_duration(self._timeout)}"
        if isinstance(error, ssl.SSLError):
            return f"TLS failed ({error.reason or error.strerror})"
        if isinstance(error, OSError):
            return error.strerror or str(error)
        if isinstance(error, EOFError):
            return "the server hung up"
        return f"the server says {mask(str(error))[:200]!r}"
