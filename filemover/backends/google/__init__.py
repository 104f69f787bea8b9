"""The options, credentials, requests and errors that Drive and Sheets share."""

import re
from abc import ABC
from contextlib import suppress
from typing import Annotated

from pydantic import HttpUrl, ValidationError

from filemover.backends.base import Connection
from filemover.backends.google.credentials import load_credentials
from filemover.backends.google.session import Session
from filemover.options import ReadableFile, from_text

_ID = re.compile(r"(?:https://\S*?(?:/folders/|/d/|[?&]id=))?([\w-]+)(?:[/?#&]\S*)?", re.ASCII)


def _id(text: str) -> str:
    found = _ID.fullmatch(text.strip())
    if not found or (found.start(1) == 0 and "/" in text):
        raise ValueError(f"'{text}' is not an id; paste the address that the browser shows for it")
    return found.group(1)


def _endpoint(text: str) -> str:
    with suppress(ValidationError):
        url = HttpUrl(text)
        if not (url.username or url.password or url.query or url.fragment):
            return str(url).rstrip("/") + "/"
    raise ValueError("this is not a server's address; write it like https://host:8443")


GoogleId = Annotated[str, from_text(lambda text, _: _id(text))]


class GoogleConnection(Connection, ABC):
    credentials_file: ReadableFile
    """The JSON key of a service account, or the JSON credentials of an authorised user."""
    endpoint_url: Annotated[str, from_text(lambda text, _: _endpoint(text))] | None = None
    """Send every request here and not to Google. Tokens are asked of `token` below it."""

    def open_session(self, scope: str, subject: str | None = None) -> Session:
        token_url = self.endpoint_url and self.endpoint_url + "token"
        credentials = load_credentials(self.credentials_file, scope, subject, token_url)
        return Session(credentials, subject, self.endpoint_url, self.timeout)
