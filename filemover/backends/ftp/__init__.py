"""FTP and FTPS servers."""

import ssl
from functools import partial
from typing import ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from filemover.backends.base import Connection, Endpoint, Traits
from filemover.backends.ftp.login import log_in
from filemover.backends.ftp.session import Session
from filemover.backends.ftp.store import FtpStore
from filemover.backends.proxy import ProxyUrl
from filemover.backends.servers import Host, PathEncoding, login_folders
from filemover.backends.tls import load_client_certificate, verifying_context
from filemover.errors import MoverError, with_remedy
from filemover.options import ReadableFile, SecretText, scope_of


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
    """By default 21, or 990 with `tls: implicit`."""
    user: str = "anonymous"
    """The account to log in to."""
    password: SecretText | None = None
    """The account's password. An anonymous login needs none."""
    tls: Literal["explicit", "implicit", "none"] = "explicit"
    """`explicit` asks for TLS before the login, `implicit` starts with it, and `none` sends the
    password and the files unencrypted."""
    ca_file: ReadableFile | None = None
    """PEM certificates to trust in place of this machine's authorities. The server's own
    certificate is accepted whatever host it names."""
    client_certificate: ReadableFile | None = None
    """A PEM certificate to show to a server that asks for one."""
    client_key: ReadableFile | None = None
    """The PEM key of `client_certificate`, unless that file holds it."""
    passphrase: SecretText | None = None
    """The passphrase of that key."""
    proxy: ProxyUrl | None = None
    """A `socks5://` or `http://` proxy for all connections, with `USER:PASSWORD@` if needed."""
    trust_size: bool = True
    """`false` takes whatever a download holds, for a server that misstates sizes."""
    encoding: PathEncoding = "utf-8"
    """How the server spells file names."""

    @field_validator("ca_file", "client_certificate")
    @classmethod
    def _has_a_use(cls, file: object, info: ValidationInfo) -> object:
        if file and info.data.get("tls") == "none":
            raise ValueError("with tls: none no certificate is checked; remove one of the two")
        return file

    @model_validator(mode="after")
    def _has_a_certificate(self, info: ValidationInfo) -> Self:
        if self.client_key and not self.client_certificate:
            raise ValueError("client_key needs a client_certificate")
        if self.passphrase and not self.client_certificate:
            raise ValueError("passphrase unlocks a client_key; did you mean password?")
        if self.client_certificate and scope_of(info).needs_secrets:
            try:
                self._tls_context()
            except MoverError as error:
                raise ValueError(with_remedy(error.cause, error.remedy)) from None
        return self

    def connect(self) -> FtpStore:
        return FtpStore(self._open_session)

    def address(self) -> str:
        address = f"ftp://{self.user}@{self.host.lower()}:{self._port()}"
        return f"{address} via {self.proxy}" if self.proxy else address

    def address_without_user(self) -> str:
        return self.address().replace(f"{self.user}@", "", 1)

    def account_options(self) -> object:
        return self.user

    def login_folder(self) -> str | None:
        return login_folders.get(self.address())

    def endpoint(self) -> Endpoint | None:
        # A proxy resolves the name itself, so this machine cannot tell where it leads.
        return None if self.proxy else Endpoint(self.host, ("ftp", self._port(), self.user))

    def _port(self) -> int:
        return self.port or (990 if self.tls == "implicit" else 21)

    def _tls_context(self) -> ssl.SSLContext | None:
        if self.tls == "none":
            return None
        context = verifying_context(self.ca_file)
        if self.client_certificate:
            passphrase = self.passphrase.reveal() if self.passphrase else None
            load_client_certificate(context, self.client_certificate, self.client_key, passphrase)
        return context

    def _open_session(self) -> Session:
        password = self.password.reveal() if self.password else ""
        session = Session(
            self.host, self._port(), self.timeout, self.encoding, self._tls_context(), self.proxy
        )
        session.trusts_size = self.trust_size
        implicit = self.tls == "implicit"
        session.log_in = partial(log_in, session, self.user, password, implicit_tls=implicit)
        session.log_in()
        if (home := session.position.login_folder).startswith("/"):
            login_folders[self.address()] = home
        return session
