"""Folders on an SFTP server."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from filemover.backends.base import Connection, Endpoint, Traits
from filemover.backends.jump_hosts import Via
from filemover.backends.proxy import ProxyUrl, host_and_port
from filemover.backends.servers import Host, PathEncoding, login_folders
from filemover.backends.sftp import lazy_invoke  # noqa: F401, it must come before paramiko
from filemover.backends.sftp.host_keys import HostKey, Trust, parse_host_key
from filemover.backends.sftp.keys import load_keys
from filemover.backends.sftp.login import Credentials
from filemover.backends.sftp.openssh.client import OpenSshClient
from filemover.backends.sftp.openssh.options import SshOptions, effective_options
from filemover.backends.sftp.paramiko_client import ParamikoClient
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.ssh import Client, Server
from filemover.backends.sftp.store import SftpStore
from filemover.errors import MoverError
from filemover.options import OneOrMore, ReadableFile, SecretText, from_text, scope_of

_HostKey = Annotated[HostKey, from_text(lambda text, _: parse_host_key(text))]


class SftpConnection(Connection):
    """An account on an SFTP server."""

    traits: ClassVar[Traits] = Traits(
        file_system=True,
        coarse_stamps=True,
        resumes=True,
        renames=True,
        sets_mtime=True,
        stages_together=True,
    )

    host: Host
    """The server's name or address."""
    port: int = Field(default=22, ge=1, le=65535)
    """The server's port."""
    user: str = Field(min_length=1)
    """The account's name."""
    password: SecretText | None = None
    """The account's password. It also answers a keyboard-interactive prompt."""
    key_file: OneOrMore[ReadableFile] = ()
    """Private keys, as `ssh-keygen` writes them. They are tried in order, before the password."""
    passphrase: SecretText | None = None
    """Unlocks each `key_file` that is locked."""
    host_key: OneOrMore[_HostKey] = ()
    """The server's fingerprints or public key lines. Any other key is refused."""
    known_hosts: ReadableFile | None = None
    """Where to look up the server's key if there is no `host_key`. By default,
    `~/.ssh/known_hosts` and `/etc/ssh/ssh_known_hosts`."""
    via: Via | None = None
    """The name of another `sftp` connection, which is used as a jump host."""
    proxy: ProxyUrl | None = None
    """The proxy to connect through: `socks5://HOST:PORT` or `http://USER:PASSWORD@HOST:PORT`."""
    client: Literal["paramiko", "openssh"] = "paramiko"
    """`openssh` runs the system's `ssh`, for algorithms, certificates and agents that paramiko
    lacks."""
    ssh_options: SshOptions = Field(default_factory=dict)
    """Options for `client: openssh`, named as in ssh_config, such as `Ciphers: +aes128-cbc`."""
    trust_size: bool = True
    """Set it to false for a server that states wrong sizes. Each file is then read to its end."""
    encoding: PathEncoding = "utf-8"
    """The encoding of file names on the server."""
    md5sum: bool = False
    """Verify a large upload by running `md5sum` on an OpenSSH server, instead of reading it back.
    Set it only for an account with a shell: a `ForceCommand` script would run in its place."""
    # OpenSSH starts to drop connections at ten unfinished logins.
    max_connections: int = Field(default=8, ge=1, le=64)
    """How many sessions one filemover process may have open at once."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.client == "paramiko":
            if not (self.password or self.key_file):
                raise ValueError(
                    "there is nothing to log in with; "
                    "add `key_file` or `password`, or for an agent set `client: openssh`"
                )
            if self.ssh_options:
                raise ValueError("paramiko does not read `ssh_options`; add `client: openssh`")
        if self.passphrase and not (self.key_file or self.ssh_options):
            raise ValueError("`passphrase` unlocks a `key_file`; did you mean `password`?")
        if self.host_key and self.known_hosts:
            raise ValueError("`known_hosts` is not read when there is a `host_key`; remove one")
        if self.via and self.proxy:
            raise ValueError(
                f"the jump host connects to this server; move `proxy` to '{self.via.name}'"
            )
        return self

    @model_validator(mode="after")
    def _client_can_start(self, info: ValidationInfo) -> Self:
        if scope_of(info).needs_secrets:
            try:
                if self.client == "openssh":
                    effective_options(self.ssh_options)
                else:
                    load_keys(self.key_file, self._credentials().passphrase)
            except MoverError as error:
                raise ValueError(f"{error.cause}; {error.remedy}") from None
        return self

    def connect(self) -> SftpStore:
        store = SftpStore(
            self._open_session,
            self.address() if self.md5sum else None,
            trusts_size=self.trust_size,
            max_connections=self.max_connections,
        )
        if not self.login_folder() and (home := store.real_path("")).startswith("/"):
            login_folders[self.address()] = home
        return store

    def _open_session(self) -> Session:
        client = self._client()
        return Session(client.open_sftp, client.server, self.encoding)

    def _client(self, as_jump_host: str = "") -> Client:
        name = host_and_port(self.host, self.port)
        if as_jump_host:
            name = f"the jump host '{as_jump_host}' ({name})"
        route: Client | None = None
        if self.via:
            assert isinstance(self.via.connection, SftpConnection)
            route = self.via.connection._client(self.via.name)
        address = self.address()
        server = Server(name, address, self.host, self.port, self.timeout, route or self.proxy)
        if self.host_key:
            trust = Trust(self.host_key)
        else:
            trust = Trust.from_known_hosts(self.known_hosts, self.host, self.port)
        if self.client == "openssh":
            return OpenSshClient(server, trust, self._credentials(), self.ssh_options, self.md5sum)
        return ParamikoClient(server, trust, self._credentials())

    def _credentials(self) -> Credentials:
        return Credentials(
            self.user,
            self.key_file,
            self.passphrase.reveal() if self.passphrase else None,
            self.password.reveal() if self.password else None,
        )

    def address(self) -> str:
        return f"sftp://{self.user}@{self._way()}"

    def address_without_user(self) -> str:
        return f"sftp://{self._way()}"

    def account_options(self) -> object:
        return self.user

    def _way(self) -> str:
        """Return the host and the way to it. A jump host's user does not change where it leads."""
        way = f"{self.host.lower()}:{self.port}"
        if self.via:
            assert isinstance(self.via.connection, SftpConnection)
            return f"{way} via {self.via.connection._way()}"
        return f"{way} via {self.proxy}" if self.proxy else way

    def login_folder(self) -> str | None:
        return login_folders.get(self.address())

    def endpoint(self) -> Endpoint | None:
        # This machine's resolver cannot tell what a name means to a jump host or a proxy.
        if self.via or self.proxy:
            return None
        return Endpoint(self.host, ("sftp", self.port, self.user))

    def normalize(self, folder: str) -> str:
        # SFTP knows no `~`, and would make a folder of that name.
        first, slash, rest = folder.partition("/")
        return super().normalize(f".{slash}{rest}" if first == "~" else folder)
