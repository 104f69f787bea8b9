"""Folders on an SFTP server."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, ValidationInfo, model_validator

from filemover.backends.base import Connection, Endpoint, Traits
from filemover.backends.servers import Host, PathEncoding, login_folders
from filemover.backends.sftp import login
from filemover.backends.sftp.host_keys import HostKey, Trust, parse_host_key
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.ssh import Server
from filemover.backends.sftp.store import SftpStore
from filemover.errors import MoverError
from filemover.options import OneOrMore, ReadableFile, SecretText, from_text, scope_of

_HostKey = Annotated[HostKey, from_text(lambda text, _: parse_host_key(text))]


class SftpConnection(Connection):
    """An account on an SFTP server."""

    traits: ClassVar[Traits] = Traits(
        file_system=True, coarse_stamps=True, resumes=True, renames=True, sets_mtime=True
    )

    host: Host
    """The server's name or address."""
    port: int = Field(default=22, ge=1, le=65535)
    """The server's port."""
    user: str = Field(min_length=1)
    """The account's name."""
    password: SecretText | None = None
    """The account's password. It also answers a keyboard-interactive prompt."""
    key_file: ReadableFile | None = None
    """A private key, as `ssh-keygen` writes it. It is tried before the password."""
    passphrase: SecretText | None = None
    """Unlocks `key_file`."""
    host_key: OneOrMore[_HostKey] = ()
    """The server's fingerprints or public key lines. Any other key is refused."""
    known_hosts: ReadableFile | None = None
    """Where to look up the server's key if there is no `host_key`. By default,
    `~/.ssh/known_hosts` and `/etc/ssh/ssh_known_hosts`."""
    encoding: PathEncoding = "utf-8"
    """The encoding of file names on the server."""
    md5sum: bool = False
    """Verify a large upload by running `md5sum` on an OpenSSH server, instead of reading it back.
    Set it only for an account with a shell: a `ForceCommand` script would run in its place."""
    # OpenSSH starts to drop connections at ten unfinished logins.
    max_connections: int = Field(default=8, ge=1, le=64)
    """How many sessions one filemover process may have open at once."""

    @model_validator(mode="after")
    def _can_log_in(self, info: ValidationInfo) -> Self:
        if not (self.password or self.key_file):
            raise ValueError("there is nothing to log in with; add `key_file` or `password`")
        if self.passphrase and not self.key_file:
            raise ValueError("`passphrase` unlocks a `key_file`; did you mean `password`?")
        if self.host_key and self.known_hosts:
            raise ValueError("`known_hosts` is not read when there is a `host_key`; remove one")
        if self.key_file and scope_of(info).needs_secrets:
            try:
                login.load_key(self.key_file, self.passphrase)
            except MoverError as error:
                raise ValueError(f"{error.cause}; {error.remedy}") from None
        return self

    def connect(self) -> SftpStore:
        store = SftpStore(self._open_session, self.address() if self.md5sum else None)
        if not self.login_folder() and (home := store.real_path("")).startswith("/"):
            login_folders[self.address()] = home
        return store

    def _open_session(self) -> Session:
        credentials = login.Credentials(
            self.user,
            login.load_key(self.key_file, self.passphrase) if self.key_file else None,
            self.password.reveal() if self.password else None,
        )
        if self.host_key:
            trust = Trust(self.host_key)
        else:
            trust = Trust.from_known_hosts(self.known_hosts, self.host, self.port)
        server = Server(self.host, self.port, self.timeout)
        return Session(server.open_sftp(trust, credentials), str(server), self.encoding)

    def address(self) -> str:
        return f"sftp://{self.user}@{self.host.lower()}:{self.port}"

    def login_folder(self) -> str | None:
        return login_folders.get(self.address())

    def endpoint(self) -> Endpoint:
        return Endpoint(self.host, ("sftp", self.port, self.user))

    def normalize(self, folder: str) -> str:
        # SFTP knows no `~`, and would make a folder of that name.
        first, slash, rest = folder.partition("/")
        return super().normalize(f".{slash}{rest}" if first == "~" else folder)
