"""The transport for the requests that Google's client builds.

They go out through httpx. The client's own transport, httplib2, holds each reply in memory and
silently sends a request again when the connection drops, even one that publishes a file.
"""

import json
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import httpx
from google.auth.exceptions import RefreshError
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc
from googleapiclient.http import build_http

from filemover.backends.base import StartOver
from filemover.backends.google import failures
from filemover.backends.google.credentials import Credentials
from filemover.backends.google.failures import Interrupted, Postponed, Unclear
from filemover.errors import AmbiguousReply, ReplyLost, TryLater, Unreachable
from filemover.model import Chunks

T = TypeVar("T")
Json = dict[str, Any]

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 64.0

_WORD = re.compile(r"[\w-]+")

_tls_context = cache(httpx.create_ssl_context)


class Request(NamedTuple):
    """The parts of the client's `HttpRequest` that are sent."""

    method: str
    uri: str
    headers: dict[str, str]
    body: str | Iterable[bytes] | None = None


@cache
def _collection(api: str, version: str, name: str, endpoint: str | None) -> Any:
    document = json.loads(get_static_doc(api, version))
    # The `api_endpoint` option would leave uploads on https.
    document["rootUrl"] = endpoint or document["rootUrl"]
    # The client spells the schemas out in docstrings, which for Sheets take over 50 MiB.
    document["schemas"] = {schema: {"type": "object"} for schema in document["schemas"]}
    return getattr(build_from_document(document, http=build_http()), name)()


class Session:
    """One login. Each `action` completes "cannot …" in an error."""

    def __init__(
        self, credentials: Credentials, subject: str | None, endpoint: str | None, timeout: float
    ) -> None:
        service_account = getattr(credentials, "service_account_email", None)
        self.account: str = subject or service_account or "the authorised user"
        self.has_no_storage = bool(service_account and not subject)
        self._credentials = credentials
        self._endpoint = endpoint
        self._timeout = timeout
        self._http = httpx.Client(timeout=timeout, verify=_tls_context())
        self._resource_keys: dict[str, str] = {}

    def note_resource_key(self, file_id: str, key: str | None) -> None:
        """Send this key with each later request that names the file, which may need it."""
        if key:
            self._resource_keys[file_id] = key

    @property
    def has_resource_keys(self) -> bool:
        return bool(self._resource_keys)

    @property
    def files(self) -> Any:
        return _collection("drive", "v3", "files", self._endpoint)

    @property
    def spreadsheets(self) -> Any:
        return _collection("sheets", "v4", "spreadsheets", self._endpoint)

    def call(self, request: Request, action: str, parse: Callable[[Json], T]) -> T:
        """Send a request that is safe to repeat, until `parse` accepts its answer."""
        return self.retrying(lambda: decode(self.send(request, action), action, parse))

    def commit(self, request: Request, action: str, parse: Callable[[Json], T]) -> T:
        """Send a request once. Raises ReplyLost or Postponed."""
        self.retrying(self._log_in)
        try:
            return decode(self.send(request, action), action, parse)
        except Interrupted as error:
            kind = AmbiguousReply if isinstance(error, Unclear) else ReplyLost
            raise kind(error.cause) from None

    @contextmanager
    def stream(self, request: Request, action: str) -> Iterator[httpx.Response]:
        """Send a request that is safe to repeat, and yield the reply with its body unread."""
        # A compressed reply could unpack to pieces of any size.
        request.headers["accept-encoding"] = "identity"
        reply = self.retrying(lambda: self.send(request, action, stream=True))
        with closing(reply), _transport(action, was_sent=True):
            yield reply

    def download(self, request: Request, action: str, chunk_size: int, start: int = 0) -> Chunks:
        if start:
            request.headers["range"] = f"bytes={start}-"
        with self.stream(request, action) as reply:
            if start and not reply.headers.get("content-range", "").startswith(f"bytes {start}-"):
                raise StartOver(f"cannot {action} from where it stopped")
            yield from reply.iter_bytes(chunk_size)

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` after rate limits and 5xx replies, with backoff, until `timeout`."""
        deadline = time.monotonic() + self._timeout
        pause = _FIRST_PAUSE
        while True:
            try:
                return attempt()
            except (Postponed, Interrupted) as error:
                wait = max(random.uniform(pause / 2, pause), error.retry_after)
                if time.monotonic() + wait >= deadline:
                    # The base class keeps an outer call from retrying again.
                    kind = TryLater if isinstance(error, Postponed) else Unreachable
                    raise kind(error.cause, error.remedy) from None
            time.sleep(wait)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def send(self, request: Request, action: str, *, stream: bool = False) -> httpx.Response:
        """Send a request once, and raise for a reply of 400 or above."""
        had_token = self._credentials.valid
        self._log_in()
        headers = dict(request.headers)
        self._credentials.apply(headers)
        if keys := self._keys_for(request):
            headers["x-goog-drive-resource-keys"] = keys
        with _transport(action) as extensions:
            method, url, body = request.method, request.uri, request.body
            built = self._http.build_request(
                method, url, headers=headers, content=body, extensions=extensions
            )
            # To an upload, 308 means "go on".
            reply = self._http.send(built, stream=stream, follow_redirects=method == "GET")
            if not reply.is_error:
                return reply
            with closing(reply):
                reply.read()
        error = failures.from_reply(reply, action, self.account)
        if reply.status_code == 401 and had_token:
            self._credentials.token = None
            raise Postponed(error.cause)
        raise error

    def _keys_for(self, request: Request) -> str:
        """Return the resource keys of the files whose ids are in the request's URL or JSON."""
        if not (known := self._resource_keys):
            return ""
        text = f"{unquote(request.uri)} {request.body if isinstance(request.body, str) else ''}"
        named = known.keys() & _WORD.findall(text)
        return ",".join(f"{file_id}/{known[file_id]}" for file_id in sorted(named))

    def close(self) -> None:
        self._http.close()

    def _log_in(self) -> None:
        if not self._credentials.valid:
            try:
                self._credentials.refresh(self._ask_for_token)
            except RefreshError as error:
                raise failures.from_login_error(error, self.account) from None

    def _ask_for_token(
        self, url: str, method: str, headers: dict[str, str], body: bytes
    ) -> SimpleNamespace:
        action = "log in to Google"
        with _transport(action) as extensions:
            reply = self._http.request(
                method, url, headers=headers, content=body, extensions=extensions
            )
        if reply.is_server_error or reply.status_code == 429:
            raise failures.from_reply(reply, action, self.account)
        decode(reply, action, dict if reply.is_error else itemgetter("access_token"))
        return SimpleNamespace(status=reply.status_code, headers=reply.headers, data=reply.content)


@contextmanager
def _transport(action: str, *, was_sent: bool = False) -> Iterator[Json]:
    """Translate network errors. The yielded extensions note whether a request was sent."""

    def trace(event: str, details: Json) -> None:
        nonlocal was_sent
        if event.endswith("send_request_headers.started"):
            was_sent |= details["request"].method != b"CONNECT"  # That only opens a proxy's tunnel.

    try:
        yield {"trace": trace}
    except httpx.RequestError as error:
        raise failures.from_transport(error, action, was_sent=was_sent) from None


def decode(reply: httpx.Response, action: str, parse: Callable[[Json], T]) -> T:
    """Parse a reply's JSON. A reply that lacks a field which `parse` needs is a failure."""
    try:
        return parse({} if reply.status_code == 204 else {**reply.json()})
    except (ValueError, TypeError, LookupError, AttributeError):
        raise failures.not_google(reply, action) from None
