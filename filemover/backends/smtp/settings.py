"""`settings.email`: the server that takes notices and mailed files."""

import re
from email.utils import parseaddr
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from filemover.backends.oauth import OAuth
from filemover.options import Options, PositiveDuration, ReadableFile, SecretText

_HOST = r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}"
_WORD = r"[a-z0-9!#$%&'*+=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_WORD}(?:\.{_WORD})*@{_HOST}", re.IGNORECASE | re.ASCII)
_NAME_OR_NUMBER = re.compile(rf"{_HOST}\.?|[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*", re.IGNORECASE)
_PORTS = {"explicit": 587, "implicit": 465, "none": 25}


def check_address(text: str) -> None:
    """Raise ValueError unless `text` is one email address."""
    if text.count("@") > 1:
        raise ValueError("this holds several addresses; give one, or a list where that is allowed")
    if not _ADDRESS.fullmatch(text):
        raise ValueError(f"'{text}' is not an email address; write it like ops@example.com")


class Email(Options):
    """An SMTP server, by default over TLS."""

    host: str
    """The server's name or address."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """By default 587, or 465 with `tls: implicit`, or 25 with `tls: none`."""
    sender: str = Field(alias="from")
    """The address that mail comes from, with or without a name: `Mover <fm@example.com>`."""
    user: str | None = None
    """The account to log in to. With `oauth`, by default the address in `from`."""
    password: SecretText | None = None
    """The account's password."""
    oauth: OAuth | None = None
    """Log in with a token in place of a password, as Microsoft 365 and Gmail want."""
    tls: Literal["explicit", "implicit", "none"] = "explicit"
    """`explicit` asks for TLS before the login, `implicit` starts with it, and `none` sends the
    login and the mail unencrypted."""
    ca_file: ReadableFile | None = None
    """PEM certificates to trust in place of this machine's authorities."""
    timeout: PositiveDuration = 30.0
    """How long to wait for each answer of the server."""

    @field_validator("host")
    @classmethod
    def _check_host(cls, host: str) -> str:
        if not _NAME_OR_NUMBER.fullmatch(host):
            raise ValueError("this is not a host; give just a name or address, without the port")
        return host

    @field_validator("sender")
    @classmethod
    def _check_sender(cls, sender: str) -> str:
        check_address(parseaddr(sender)[1] if "<" in sender and sender.isprintable() else sender)
        return sender

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.oauth and self.password:
            raise ValueError("oauth takes the place of password; remove one of the two")
        if not self.oauth and bool(self.user) != bool(self.password):
            raise ValueError("a login needs both user and password, or oauth; add what is missing")
        if self.oauth and self.tls != "none":
            self.oauth.require_tls()
        if self.ca_file and self.tls == "none":
            raise ValueError("with tls: none, ca_file has no use; remove one of the two")
        return self

    @property
    def address(self) -> str:
        """Return the sender's bare address."""
        return parseaddr(self.sender)[1]

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.host, self.port or _PORTS[self.tls]
