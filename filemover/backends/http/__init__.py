"""Web servers: single files to fetch, and addresses to deliver to."""

import hashlib
import re
from typing import Annotated, ClassVar, Literal, Self

import httpx
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from filemover.backends.base import Connection, Traits
from filemover.backends.http.client import WebClient
from filemover.backends.http.senders import Form, PostSender, PutSender
from filemover.backends.http.source import NO_QUERY
from filemover.backends.oauth import OAuth
from filemover.backends.sending import EnvelopeTemplate
from filemover.options import ReadableFile, SecretText
from filemover.system.secrets import hide, mask

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


class HttpConnection(Connection):
    """A web server. As a source, `from` names one file."""

    traits: ClassVar[Traits] = Traits(writable=False, resumes=True, sends=True, sends_parts=True)

    url: str = Field(repr=False)
    """Where the path in `from` or `to` starts. A query in it is sent with every request."""
    headers: dict[str, SecretText] = Field(default_factory=dict)
    """Sent with each request to that server, and to no other."""
    user: str | None = None
    """The name for basic authentication."""
    password: SecretText | None = None
    """The password for basic authentication."""
    oauth: OAuth | None = None
    """Log in with a bearer token from an OAuth provider."""
    ca_file: ReadableFile | None = None
    """PEM certificates to trust in place of this machine's authorities."""
    method: Annotated[Literal["PUT", "POST"], _upper] | None = None
    """`PUT` delivers to the file's name below the path, and `POST` to the path itself. By default
    `PUT`, or `POST` with `form_field`."""
    form_field: str | None = Field(default=None, min_length=1)
    """Send the file as this field of a multipart form, and not as the whole body."""
    form: dict[str, EnvelopeTemplate] = Field(default_factory=dict)
    """The form's other fields. Each value is a template."""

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
        if str(url) != text and mask(text) != text:
            hide(str(url))  # Messages have the URL as a request spells it.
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

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.form and not self.form_field:
            raise ValueError("a form needs form_field, the name of its field for the file")
        if self.oauth and (self.user or "authorization" in map(str.lower, self.headers)):
            raise ValueError("oauth is the login; remove user and any Authorization header")
        if self.oauth and httpx.URL(self.url).scheme == "https":
            self.oauth.require_tls()
        if {"content-length", "transfer-encoding"} & set(map(str.lower, self.headers)):
            raise ValueError("each request gets its own length; remove that from headers")
        return self

    @property
    def is_readable(self) -> bool:
        return self.method == "PUT" or not (self.method or self.form_field)

    def connect(self) -> PutSender:
        password = self.password.reveal() if self.password else ""
        return (PutSender if self.is_readable else PostSender)(
            WebClient(
                httpx.URL(self.url),
                {name: value.reveal() for name, value in self.headers.items()},
                None if self.user is None else httpx.BasicAuth(self.user, password),
                self.oauth,
                self.ca_file,
                self.timeout,
            ),
            Form(self.form_field, self.form) if self.form_field else None,
        )

    def address(self) -> str:
        """Return the server, and a hash of the path, since the journal must not hold a token."""
        url = httpx.URL(self.url)
        rest: list[object] = [url.path.rstrip("/")]
        if not self.is_readable:
            # One URL may take posts for many accounts, which only these tell apart.
            headers = {name: value.text for name, value in self.headers.items()}
            rest += url.query, headers, self.user, self.oauth and self.oauth.client_id, self.form
        digest = hashlib.sha256(ascii(rest).encode()).hexdigest()[:12]
        return f"{url.scheme}://{url.netloc.decode()}/… ({digest})"

    def account_options(self) -> object:
        login = self.headers, self.user, self.password, self.oauth
        return httpx.URL(self.url).query, self.form_field, login

    def normalize(self, folder: str) -> str:
        if "?" in folder:
            raise ValueError("; ".join(NO_QUERY))
        return super().normalize(folder)
