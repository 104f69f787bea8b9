"""Single files on web servers."""

import re
from typing import ClassVar

import httpx
from pydantic import Field, ValidationInfo, field_validator

from filemover.backends.base import Connection, Traits
from filemover.backends.http.client import WebClient
from filemover.backends.http.source import NO_QUERY, HttpSource
from filemover.backends.tls import verifying_context
from filemover.options import ReadableFile, SecretText

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class HttpConnection(Connection):
    """A web server, as a source. `from` names one file."""

    traits: ClassVar[Traits] = Traits(writable=False, resumes=True)

    url: str = Field(repr=False)
    """Where the path in `from` starts. A query in it is sent with every request."""
    headers: dict[str, SecretText] = Field(default_factory=dict)
    """Sent with each request to that server, and to no other."""
    user: str | None = None
    """The name for basic authentication."""
    password: SecretText | None = None
    """The password for basic authentication."""
    ca_file: ReadableFile | None = None
    """PEM certificates to trust in place of this machine's authorities."""

    @field_validator("url")
    @classmethod
    def _is_web_address(cls, text: str) -> str:
        try:
            url = httpx.URL(text)
            url.host.encode("idna")
        except (httpx.InvalidURL, UnicodeError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError("this is not a web address; write it like https://example.com/files")
        if url.userinfo:
            raise ValueError("move the name and password out of the URL, to user and password")
        return text

    @field_validator("headers")
    @classmethod
    def _are_header_names(cls, headers: dict[str, object]) -> dict[str, object]:
        if not all(map(_HEADER_NAME.fullmatch, headers)):
            raise ValueError("a header's name has no spaces or colons; write it like X-Api-Key")
        return headers

    @field_validator("password")
    @classmethod
    def _has_a_user(cls, password: object, info: ValidationInfo) -> object:
        if password and info.data.get("user") is None:
            raise ValueError("a password needs a user; a token goes under headers")
        return password

    def connect(self) -> HttpSource:
        password = self.password.reveal() if self.password else ""
        return HttpSource(
            WebClient(
                httpx.URL(self.url),
                {name: value.reveal() for name, value in self.headers.items()},
                None if self.user is None else httpx.BasicAuth(self.user, password),
                verifying_context(self.ca_file),
                self.timeout,
            )
        )

    def address(self) -> str:
        return str(httpx.URL(self.url).copy_with(query=None, fragment=None)).rstrip("/")

    def normalize(self, folder: str) -> str:
        if "?" in folder:
            raise ValueError("; ".join(NO_QUERY))
        return super().normalize(folder)
