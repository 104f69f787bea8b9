"""Folders on a Windows or Samba share, without a mount."""

import re
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from filemover.backends.base import Connection, Endpoint, Store, Traits
from filemover.backends.servers import Host
from filemover.backends.smb import paths
from filemover.options import SecretText


def _share(text: str) -> str:
    if not re.fullmatch(r'[^\\/:*?"<>|\x00-\x1f]{1,80}', text):
        raise ValueError(
            "give just the share's name, such as backups; "
            "the server goes in host, and folders go in the rule"
        )
    return text


def _user(text: str) -> str:
    # In YAML's double quotes, the backslash of "ACME\bob" has become a control character.
    if not text.isprintable() or "/" in text:
        raise ValueError("this is not an account's name; put its domain in the key domain")
    return text


class SmbConnection(Connection):
    """One share on a Windows or Samba server."""

    traits: ClassVar[Traits] = Traits(
        file_system=True,
        resumes=True,
        renames=True,
        sets_mtime=True,
        ignores_case=True,
        notifies=True,
    )

    host: Host
    """The server's name or address."""
    port: int = Field(default=445, ge=1, le=65535)
    """The server's port."""
    share: Annotated[str, AfterValidator(_share)]
    """The share's name."""
    user: Annotated[str, AfterValidator(_user)] = Field(min_length=1)
    """The account's name."""
    password: SecretText
    """The account's password."""
    domain: str | None = Field(default=None, min_length=1)
    """The account's Windows domain, unless `user` holds it or the account is the server's own."""
    encrypt: bool = True
    """Encrypt all traffic, which needs SMB 3. If this is false, the traffic is still signed."""

    @model_validator(mode="after")
    def _one_domain(self) -> Self:
        if self.domain and re.search(r"[\\@]", self.user):
            raise ValueError("user already holds a domain; remove it there, or remove domain")
        return self

    def connect(self) -> Store:
        # smbprotocol is slow to import, and reading a rules file does not need it.
        from filemover.backends.smb.session import Login, Session
        from filemover.backends.smb.store import SmbStore

        user = f"{self.domain}\\{self.user}" if self.domain else self.user
        login = Login(self.share, user, self.password.reveal(), self.encrypt)
        return SmbStore(Session(self.host, self.port, self.timeout, login))

    def address(self) -> str:
        return f"smb://{self.host}:{self.port}/{self.share}".lower()

    def account_options(self) -> object:
        return self.user.lower(), self.domain  # Any share may differ for each user.

    def endpoint(self) -> Endpoint:
        return Endpoint(self.host, ("smb", self.port, self.share.lower()))

    def normalize(self, folder: str) -> str:
        folder = super().normalize(folder).strip("/")
        if folder.partition("/")[0] == "..":
            raise ValueError("'..' leads out of the share; add a connection to the other share")
        try:
            paths.require_usable(folder)
        except paths.BadName as error:
            raise ValueError(
                f"the folder {error.problem}; give its path from the top of the share"
            ) from None
        return folder
