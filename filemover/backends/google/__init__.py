"""The options, credentials, requests and errors that Drive and Sheets share."""

import re
from abc import ABC
from contextlib import suppress
from typing import Annotated, NamedTuple

from pydantic import HttpUrl, ValidationError

from filemover.backends.base import Connection
from filemover.backends.google.credentials import load_credentials
from filemover.backends.google.session import Session
from filemover.options import ReadableFile, from_text

_ID = re.compile(r"(?:https://\S*?(?:/folders/|/d/|[?&]id=))?([\w-]+)(?:[/?#&]\S*)?", re.ASCII)
_PUBLISHED = re.compile(r"/d/e/|^\s*2PACX-")
_RESOURCE_KEY = re.compile(r"[?&]resourcekey=([\w-]+)", re.ASCII | re.IGNORECASE)


class Link(NamedTuple):
    """A file's id, and the key that the link to an older file needs."""

    id: str
    resource_key: str | None


def _link(text: str) -> Link:
    if _PUBLISHED.search(text):
        raise ValueError(
            "this is the address of a copy that is published to the web, and it has no id; "
            "paste the address that the browser shows while you edit it, or use an http connection"
        )
    found = _ID.fullmatch(text.strip())
    if not found or (found.start(1) == 0 and "/" in text):
        raise ValueError(f"'{text}' is not an id; paste the address that the browser shows for it")
    key = _RESOURCE_KEY.search(text)
    return Link(found[1], key[1] if key else None)


def _endpoint(text: str) -> str:
    with suppress(ValidationError):
        url = HttpUrl(text)
        if not (url.username or url.password or url.query or url.fragment):
            return str(url).rstrip("/") + "/"
    raise ValueError("this is not a server's address; write it like https://host:8443")


GoogleLink = Annotated[Link, from_text(lambda text, _: _link(text))]


class GoogleConnection(Connection, ABC):
    credentials_file: ReadableFile
    """The JSON key of a service account, or the JSON credentials of an authorised user."""
    endpoint_url: Annotated[str, from_text(lambda text, _: _endpoint(text))] | None = None
    """Send every request here and not to Google. Tokens are asked of `token` below it."""

    def open_session(self, scope: str, link: Link, subject: str | None = None) -> Session:
        token_url = self.endpoint_url and self.endpoint_url + "token"
        credentials = load_credentials(self.credentials_file, scope, subject, token_url)
        session = Session(credentials, subject, self.endpoint_url, self.timeout)
        session.note_resource_key(*link)
        return session
