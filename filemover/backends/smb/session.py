"""One login to one share, in which every wait has a deadline."""

import logging
import struct
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import smbprotocol.session
from cryptography.exceptions import InvalidTag
from smbprotocol.connection import Connection
from smbprotocol.exceptions import SMBAuthenticationError, SMBException, SMBResponseException
from smbprotocol.header import NtStatus
from smbprotocol.tree import TreeConnect

from filemover.backends.smb import messages
from filemover.backends.smb.channel import CREDIT, Channel
from filemover.backends.smb.link import SPARE, Link
from filemover.backends.smb.messages import Message
from filemover.backends.smb.refusals import SESSION_ENDED, Refusal, explain_login
from filemover.errors import LoginRefused, MoverError, NeedsOperator, ReplyLost, Unreachable
from filemover.model import CHUNK_SIZE

IN_FLIGHT = 4
"""How many reads, and how many writes, may await their replies."""

Request = int
"""The id by which a reply is found."""

_BROKEN = (SMBException, OSError, ValueError, KeyError, InvalidTag, struct.error)
"""What is raised when a session cannot go on."""

# Each failure is reported once, by the engine, and without a traceback.
logging.getLogger("smbprotocol").addHandler(logging.NullHandler())
logging.getLogger("smbprotocol").propagate = False


class Login(NamedTuple):
    share: str
    user: str
    password: str
    encrypt: bool


class _LoginConnection(Connection):  # type: ignore[misc]
    """smbprotocol's connection, without the thread that would keep its socket after the login."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        super().__init__(uuid.uuid4(), host, port, require_signing=True)
        self.timeout = timeout
        self.is_logged_in = False

    @cached_property
    def link(self) -> Link:
        return Link(self.transport._sock, self.timeout)

    def _process_message_thread(self) -> None:
        """Do nothing. `receive` runs the thread's loop for as long as it needs a reply."""

    def receive(self, request: Any, **_: object) -> Any:
        def next_frame(_: float) -> bytes:
            reply = request.response
            if reply is not None and reply["status"].get_value() != NtStatus.STATUS_PENDING:
                return b""
            return bytes(self.link.receive()[:-SPARE])

        self.transport.recv = next_frame
        super()._process_message_thread()
        return super().receive(request, timeout=self.timeout, resolve_symlinks=False)

    def verify_signature(self, header: Any, session_id: int, force: bool = False) -> None:
        # This sees only the replies that are not encrypted. Interim ones are never signed.
        is_due = self.is_logged_in and header["status"].get_value() != NtStatus.STATUS_PENDING
        super().verify_signature(header, session_id, force or is_due)


class Session:
    """Sends requests and returns the bodies of their replies. Raises Refusal or Unreachable."""

    def __init__(self, host: str, port: int, timeout: float, login: Login) -> None:
        self._server = f"{host}:{port}"
        self._first_reason = ""
        self._connection = _LoginConnection(host, port, timeout)
        action = f"log in to the share {login.share} on {self._server} as {login.user}"
        try:
            self._log_in(host, login, action)
        except MoverError:
            self.close()
            raise
        except _BROKEN as error:
            self.close()
            raise self._login_failure(error, action) from None

    def _log_in(self, host: str, login: Login, action: str) -> None:
        connection = self._connection
        connection.connect(timeout=connection.timeout)
        if login.encrypt and not connection.supports_encryption:
            raise NeedsOperator(
                f"cannot {action}: the server offers no encryption",
                "turn on SMB 3 encryption there, or set encrypt: false on a network that you trust",
            )
        session = smbprotocol.session.Session(
            connection, login.user, login.password, require_encryption=login.encrypt
        )
        session.connect()
        connection.is_logged_in = True
        tree = TreeConnect(session, f"\\\\{host}\\{login.share}")
        tree.connect()
        # Reads and writes are in flight together, and a few credits stay free for other requests.
        shares = 2 * IN_FLIGHT + 2
        connection.echo(session.session_id, credit_request=shares * CHUNK_SIZE // CREDIT)
        self._channel = Channel(connection.link, tree)
        limits = (CHUNK_SIZE, connection.max_read_size, connection.max_write_size)
        self.piece: int = min(max(self._channel.credits // shares, 1) * CREDIT, *limits)
        """The most bytes that one read or write may carry."""

    def _login_failure(self, error: Exception, action: str) -> MoverError:
        if isinstance(error, SMBResponseException):
            return explain_login(Refusal(error.status), action)
        if isinstance(error, SMBAuthenticationError) or "as a guest" in str(error):
            cause = f"cannot {action}: the server does not know this account"
            return LoginRefused(cause, "check user, password and domain")
        return Unreachable(
            f"cannot connect to {self._server}: {self._reason(error)}",
            "check host and port, and that the server has SMB 2 or 3",
        )

    def _reason(self, error: BaseException) -> str:
        error = error.__cause__ or error
        if isinstance(error, TimeoutError):
            return f"no answer for {self._connection.timeout:g}s"
        if isinstance(error, InvalidTag | struct.error):
            return "a reply is damaged"
        return getattr(error, "strerror", None) or str(error)

    def _broken(self, error: Exception) -> Unreachable:
        self.close()
        self._first_reason = self._first_reason or self._reason(error)
        return Unreachable(f"the session with {self._server} broke: {self._first_reason}")

    def _send(self, *chain: Message) -> list[Request]:
        try:
            return self._channel.send(chain)
        except _BROKEN as error:
            raise self._broken(error) from None

    def ask(self, message: Message) -> Request:
        return self._send(message)[0]

    def reply(self, request: Request) -> memoryview:
        try:
            status, body = self._channel.reply(request)
        except _BROKEN as error:
            raise self._broken(error) from None
        if status in SESSION_ENDED:
            raise self._broken(Refusal(status))
        if status:
            raise Refusal(status)
        return body

    def call(self, message: Message) -> memoryview:
        return self.reply(self.ask(message))

    def has_reply(self, request: Request) -> bool:
        """Return True if `reply` would not wait."""
        try:
            return self._channel.has_reply(request)
        except _BROKEN as error:
            raise self._broken(error) from None

    def finish(self, *requests: Request) -> None:
        """Wait for replies that no longer matter. If the session breaks, its next use says so."""
        for request in requests:
            with suppress(Refusal, Unreachable):
                self.reply(request)

    def on_path(self, opening: Message, *others: Message, writes: bool = False) -> list[memoryview]:
        """Open a path, send `others` for the handle PREVIOUS, and close it, in one round trip.

        A refusal to close counts only if the chain `writes`, since content may then be lost.
        """
        *requests, closing = self._send(opening, *others, messages.close(messages.PREVIOUS))
        replies = []
        try:
            for request in requests:
                replies.append(self.reply(request))
        finally:
            self.finish(*requests[len(replies) + 1 :])
            try:
                self.reply(closing)
            except Refusal:
                if replies:  # A server may give up the rest of a chain after a refusal.
                    self.release(messages.handle_in(replies[0]))
                if writes and len(replies) == len(requests):
                    raise
        return replies

    def release(self, handle: bytes) -> None:
        """Close a handle whose outcome no longer matters."""
        with suppress(Refusal, Unreachable):
            self.call(messages.close(handle))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Report a break within the block as a change that may have been made."""
        try:
            yield
        except Unreachable as error:
            raise ReplyLost(error.cause, error.remedy) from None

    def close(self) -> None:
        # The server closes a session's files when its connection ends.
        with suppress(OSError):
            self._connection.disconnect(close=False)
