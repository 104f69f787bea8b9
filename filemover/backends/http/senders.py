"""The clients that deliver to a web server, by PUT or by POST."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from secrets import token_hex
from typing import NamedTuple
from urllib.parse import quote

import httpx

from filemover.backends.base import Envelope, Upload
from filemover.backends.http.client import CHECK_LOGIN, Forbidden, WebClient, answer_of
from filemover.backends.http.source import URL_ITSELF, HttpSource
from filemover.backends.media_types import media_type
from filemover.backends.parts import Body, Part
from filemover.backends.sending import Sender
from filemover.backends.web_failures import NotConnected, shown, translating
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    MoverError,
    NameTaken,
    NeedsOperator,
    ReplyLost,
    TryLater,
    Unreachable,
    with_remedy,
)
from filemover.model import Entry, Finding
from filemover.system.secrets import mask
from filemover.text import names
from filemover.text.templates import Template

_LONGEST_QUOTE = 200
# With these a server says that it has done nothing, and may later.
_DECLINED = (408, 423, 425, 429, 503, 507)
_IF_TAKEN = "have it taken away, or set if_exists: replace"
_IF_REDIRECTED = "set url to the final address, or check the credentials if that is a login page"
_REMEDIES = {
    403: "check the credentials, and that they may write there",
    404: "check url and the destination's path",
    405: "check method, url and the destination's path",
    409: "if the folder is missing, make it on the server",
    413: "have the server's size limit raised, or compress the file",
    415: "check form_field, or set Content-Type under headers",
    501: "check method",
}


class Form(NamedTuple):
    file_field: str
    other_fields: Mapping[str, Template]


class PutSender(HttpSource, Sender):
    """Puts each file at its own address, where it may also be read."""

    method = "PUT"

    def __init__(self, web: WebClient, form: Form | None) -> None:
        super().__init__(web)
        self._form = form

    def send(self, upload: Upload, envelope: Envelope, content: Part) -> None:
        if upload.replace:
            self._request(self._url(upload.path), upload, envelope, content, {})
            return
        if self._is_taken(upload.path):  # nginx, for one, ignores the condition.
            raise NameTaken(f"{upload.path} exists")
        self._request(self._url(upload.path), upload, envelope, content, {"If-None-Match": "*"})

    def _is_taken(self, path: str) -> bool:
        try:
            return self.stat(path) is not None
        except LoginRefused:
            raise
        except Forbidden as refusal:
            if self._shows_free_names(path):
                raise NameTaken(f"{path} seems to exist: {refusal.cause}", _IF_TAKEN) from None
        except NeedsOperator:
            pass
        return False  # Many servers take files that they do not show.

    def _shows_free_names(self, path: str) -> bool:
        """Return True if a made-up name is reported as absent, so that a denial means a file."""
        folder, name = names.split(path)
        with suppress(Forbidden):
            return self.stat(names.join(folder, f"{token_hex(4)}-{name[-50:]}")) is None
        return False

    def _request(
        self, url: httpx.URL, upload: Upload, envelope: Envelope, part: Part, more: dict[str, str]
    ) -> None:
        headers = httpx.Headers({"Idempotency-Key": envelope.identity} | more, encoding="utf-8")
        headers.update(self._web.headers)
        with Body(part, upload.throttle) as body:
            build = partial(self._build, url, headers, upload.path, envelope, body)
            response = self._web.send(build, partial(self._awaiting_reply, url, body))
            with closing(response):
                if not response.is_success:
                    raise self._failure(response, was_sent=not body.is_unfinished)
                if body.is_unfinished:
                    raise TryLater(f"{answer_of(response)} before it has the whole file")
                _start_of_text(response)  # An unread reply would block the connection's reuse.

    @contextmanager
    def _awaiting_reply(self, url: httpx.URL, body: Body) -> Iterator[None]:
        try:
            with translating("send to", url, self._web.timeout):
                yield
        except Unreachable as error:
            if isinstance(error, NotConnected) or body.is_unfinished:
                raise
            raise ReplyLost(error.cause) from None

    def _build(
        self, url: httpx.URL, headers: httpx.Headers, path: str, envelope: Envelope, body: Body
    ) -> httpx.Request:
        body.seek(0)
        name, build = names.split(path)[1], partial(self._web.build_request, self.method, url)
        if not self._form:
            headers.setdefault("Content-Type", media_type(name))
            if self.method == "POST":
                headers.setdefault("Content-Disposition", _disposition(name))
            return build(headers=headers, content=body)
        # A repeated request is then the same to the byte, as an idempotency key demands.
        headers["Content-Type"] = f"multipart/form-data; boundary={envelope.identity}"
        values = {
            key: each.render(envelope.values) for key, each in self._form.other_fields.items()
        }
        fields = {key: names.to_bytes(value) for key, value in values.items()}
        file = (names.printable(name), body, media_type(name))
        return build(headers=headers, data=fields, files={self._form.file_field: file})

    def _failure(self, response: httpx.Response, *, was_sent: bool) -> MoverError:
        status, cause = response.status_code, answer_of(response)
        if response.is_redirect:
            return self._redirected(response)
        if status == 401:
            return LoginRefused(cause, CHECK_LOGIN)
        if text := _start_of_text(response):
            cause += f": {text}"
        if status == 412 and "If-None-Match" in response.request.headers:
            return NameTaken(cause, _IF_TAKEN)
        if status in _DECLINED:
            return TryLater(cause)
        if status >= 500 and status not in _REMEDIES:
            return AmbiguousReply(cause) if was_sent else TryLater(cause)
        return NeedsOperator(cause, _REMEDIES.get(status, "check what the server expects"))

    def _redirected(self, response: httpx.Response) -> MoverError:
        # Applications answer so both before a login and after they have taken a form.
        may_have_it = response.status_code in ((302, 303) if self.method == "POST" else (303,))
        kind = AmbiguousReply if may_have_it else NeedsOperator
        return kind(_redirect_of(response), _IF_REDIRECTED)

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        """Try the address, the certificate and the login, by a request that changes nothing."""
        if writes:
            url, web = self._url(folder or URL_ITSELF), self._web
            build = partial(web.build_request, "HEAD", url, headers=web.headers)
            response = web.send(build, partial(translating, "reach", url, web.timeout))
            response.close()
            if response.status_code == httpx.codes.UNAUTHORIZED:
                raise LoginRefused(answer_of(response), CHECK_LOGIN)
            # Servers add a slash to a folder's address, which a file below it does not need.
            onward = response.next_request
            if onward and (self.method == "POST" or shown(onward.url) != shown(url) + "/"):
                message = with_remedy(_redirect_of(response), _IF_REDIRECTED)
                return [Finding(message, is_error=False)]
        return ()


class PostSender(PutSender):
    """Posts every file to the folder's address, so no name is ever taken."""

    method = "POST"

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        return None

    def send(self, upload: Upload, envelope: Envelope, content: Part) -> None:
        self._request(self._url(envelope.folder or URL_ITSELF), upload, envelope, content, {})


def _redirect_of(response: httpx.Response) -> str:
    target = shown(response.next_request.url) if response.next_request else "nowhere"
    return f"{answer_of(response)}, and a redirect to {target} is no delivery"


def _disposition(name: str) -> str:
    encoded = quote(names.to_bytes(name), safe="")
    if name == encoded:
        return f'attachment; filename="{name}"'
    return f"attachment; filename*=UTF-8''{encoded}"


def _start_of_text(response: httpx.Response) -> str:
    """Return the start of the server's explanation, unless that is a web page."""
    start = b""
    with suppress(httpx.HTTPError):
        start = next(response.iter_raw(4096), b"")
    if not re.search(r"json|text/plain", response.headers.get("Content-Type", "")):
        return ""
    text = start.decode(errors="replace")
    if query := response.url.query.decode():
        text = text.replace(query, "***")
    return names.printable(" ".join(mask(text).split()))[:_LONGEST_QUOTE]
