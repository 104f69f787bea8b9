"""FTP and FTPS servers."""

from functools import partial
from typing import ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from filemover.backends.base import Connection, Endpoint, Traits
from filemover.backends.ftp.login import log_in
from filemover.backends.ftp.session import Session
from filemover.backends.ftp.store import FtpStore
from filemover.backends.servers import Host, PathEncoding, login_folders
from filemover.backends.tls import verifying_context
from filemover.options import ReadableFile, SecretText


class FtpConnection(Connection):
    """An FTP server, by default over TLS."""

    traits: ClassVar[Traits] = Traits(
        file_system=True,
        coarse_stamps=True,
        local_times=True,
        resumes=True,
        renames=True,
        sets_mtime=True,
    )

    host: Host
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
    encoding: PathEncoding = "utf-8"
    """How the server spells file names."""

    @field_validator("ca_file")
    @classmethod
    def _has_a_use(cls, ca_file: object, info: ValidationInfo) -> object:
        if ca_file and info.data.get("tls") == "none":
            raise ValueError("with tls: none no certificate is checked; remove one of the two")
        return ca_file

    def connect(self) -> FtpStore:
        return FtpStore(self._open_session)

    def address(self) -> str:
        return f"ftp://{self.user}@{self.host.lower()}:{self._port()}"

    def login_folder(self) -> str | None:
        return login_folders.get(self.address())

    def endpoint(self) -> Endpoint:
        return Endpoint(self.host, ("ftp", self._port(), self.user))

    def _port(self) -> int:
        return self.port or (990 if self.tls == "implicit" else 21)

    def _open_session(self) -> Session:
        password = self.password.reveal() if self.password else ""
        context = None if self.tls == "none" else verifying_context(self.ca_file)
        session = Session(self.host, self._port(), self.timeout, self.encoding, context)
        implicit = self.tls == "implicit"
        session.log_in = partial(log_in, session, self.user, password, implicit_tls=implicit)
        session.log_in()
        if (home := session.position.login_folder).startswith("/"):
            login_folders[self.address()] = home
        return session
