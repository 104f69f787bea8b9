"""FTP and FTPS servers."""

import re
from typing import ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from filemover.backends.base import Connection, Traits
from filemover.backends.ftp.login import log_in
from filemover.backends.ftp.session import Session
from filemover.backends.ftp.store import FtpStore
from filemover.backends.tls import verifying_context
from filemover.options import Encoding, ReadableFile, SecretText

_NAME_OR_ADDRESS = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|(?:[0-9a-fA-F]*:){2,}[\w.%]*")


class FtpConnection(Connection):
    """An FTP server, by default over TLS."""

    traits: ClassVar[Traits] = Traits(file_system=True)

    host: str
    """The server's name or address."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """21, or 990 with `tls: implicit`."""
    user: str = "anonymous"
    """The account to log in to."""
    password: SecretText | None = None
    """The account's password. An anonymous login needs none."""
    tls: Literal["explicit", "implicit", "none"] = "explicit"
    """`explicit` asks for TLS before the login, `implicit` starts with it, and `none` sends the
    password and the files unencrypted."""
    ca_file: ReadableFile | None = None
    """PEM certificates to trust in place of this machine's authorities."""
    encoding: Encoding = "utf-8"
    """How the server spells file names."""

    @field_validator("host")
    @classmethod
    def _is_bare(cls, host: str) -> str:
        if not _NAME_OR_ADDRESS.fullmatch(host):
            raise ValueError("give just a name or address, without ftp://, user, port or folder")
        return host

    @field_validator("ca_file")
    @classmethod
    def _has_a_use(cls, ca_file: object, info: ValidationInfo) -> object:
        if ca_file and info.data.get("tls") == "none":
            raise ValueError("with tls: none no certificate is checked; remove one of the two")
        return ca_file

    @field_validator("encoding")
    @classmethod
    def _extends_ascii(cls, encoding: str) -> str:
        if "/a".encode(encoding) != b"/a":
            raise ValueError(f"FTP cannot carry names in {encoding}; try utf-8, latin-1 or cp1252")
        return encoding

    def connect(self) -> FtpStore:
        return FtpStore(self._open_session)

    def address(self) -> str:
        return f"ftp://{self.user}@{self.host.lower()}:{self._port()}"

    def _port(self) -> int:
        return self.port or (990 if self.tls == "implicit" else 21)

    def _open_session(self) -> Session:
        password = self.password.reveal() if self.password else ""
        context = None if self.tls == "none" else verifying_context(self.ca_file)
        session = Session(self.host, self._port(), self.timeout, self.encoding, context)
        log_in(session, self.user, password, implicit_tls=self.tls == "implicit")
        return session
