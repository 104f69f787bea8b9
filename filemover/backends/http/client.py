"""Requests to one web server: credentials, redirects, and what its failures mean."""

import logging
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from operator import attrgetter

import httpx

from filemover.backends.retry_after import seconds_to_wait
from filemover.backends.tls import untrusted_error
from filemover.errors import (
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    TryLater,
    Unreachable,
)
from filemover.system.secrets import mask
from filemover.text.units import format_duration

# httpx would log each URL with its query, which may be a key.
logging.getLogger("httpx").setLevel(logging.WARNING)

_MOST_REDIRECTS = 10
_origin = attrgetter("scheme", "host", "port")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_QUERY_OR_LOGIN = re.compile(r"\?\S*|(?<=//)[^/\s]*@")
_BUSY = (429, 503)
_LONGEST_SLEEP = 10.0

_not_before: dict[object, float] = {}
"""When each server that has asked for a pause may be asked again, by any client."""


class Malformed(Unreachable):
    """The server hung up, or its answer is not HTTP."""


def shown(url: httpx.URL) -> str:
    """Return `url` without the parts that may be secret."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


class WebClient:
    def __init__(
        self,
        url: httpx.URL,
        headers: Mapping[str, str],
        login: httpx.Auth | None,
        tls: ssl.SSLContext,
        timeout: float,
    ) -> None:
        for name, value in headers.items():
            if _CONTROL_CHARACTER.search(value.strip()):
                raise NeedsOperator(f"the header {name} has a line break in it", "remove that")
        self.url = url
        self.headers = httpx.Headers(
            {name: value.strip() for name, value in headers.items()}, encoding="utf-8"
        )
        self._login = login
        self._timeout = timeout
        self._client = httpx.Client(
            verify=tls,
            timeout=timeout,
            headers={"Accept-Encoding": "identity", "User-Agent": "filemover"},
        )

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def open(
        self, method: str, url: httpx.URL, etag: str = "", start: int = 0
    ) -> Iterator[httpx.Response]:
        """Yield an unread reply of 200, or of a status that `etag` or `start` asks for."""
        conditions, expected = {}, [200, 203]
        if etag:
            conditions["If-None-Match"] = etag
            expected.append(304)
        if start:
            conditions["Range"] = f"bytes={start}-"
            expected += [206, 416]
        is_origin = True
        for _ in range(_MOST_REDIRECTS + 1):
            # httpx's own redirects would carry every header but Authorization to other hosts.
            is_origin = is_origin and _origin(url) == _origin(self.url)
            headers = httpx.Headers(self.headers if is_origin else None, encoding="utf-8")
            headers.update(conditions)
            with self._translating(url):
                request = self._client.build_request(method, url, headers=headers)
                login = self._login if is_origin else None
                with closing(self._send(request, login)) as response:
                    if method == "HEAD":
                        response.read()  # An unread reply would block the connection's reuse.
                    if response.next_request is None:
                        if response.status_code not in expected:
                            raise _failure(response, is_origin)
                        yield response
                        return
                    old, url = url, response.next_request.url
            if url.scheme not in ("https", old.scheme):
                raise NeedsOperator(
                    f"{shown(old)} redirects to {shown(url)}, which is not protected by TLS",
                    "ask the server's owner for an https address",
                )
        raise NeedsOperator(f"{shown(url)} redirects without end", "check url and from")

    def _send(self, request: httpx.Request, login: httpx.Auth | None) -> httpx.Response:
        """Send a request no sooner than `Retry-After` allows, and again after a short pause."""
        server = _origin(request.url)
        deadline = time.monotonic() + min(self._timeout, _LONGEST_SLEEP)
        while (allowed_at := _not_before.get(server, 0)) <= deadline:
            time.sleep(max(allowed_at - time.monotonic(), 0))
            response = self._client.send(request, auth=login, stream=True)
            if response.status_code not in _BUSY or not (
                pause := seconds_to_wait(response.headers)
            ):
                return response
            response.close()
            _not_before[server] = time.monotonic() + pause
        error = TryLater(f"{request.url.host} is busy, and has asked for a pause with Retry-After")
        error.retry_after = allowed_at - time.monotonic()
        raise error

    @contextmanager
    def _translating(self, url: httpx.URL) -> Iterator[None]:
        action = f"cannot fetch {shown(url)}"
        try:
            yield
        except httpx.TimeoutException:
            raise Unreachable(f"{action}: no answer for {format_duration(self._timeout)}") from None
        except (httpx.InvalidURL, UnicodeError):
            raise NeedsOperator(f"{action}: it leads to no valid address", "check url") from None
        except httpx.HTTPError as error:
            cause: BaseException | None = error
            while cause := cause and (cause.__cause__ or cause.__context__):
                if isinstance(cause, ssl.SSLCertVerificationError):
                    raise untrusted_error(cause, url.host) from None
            reason = mask(_QUERY_OR_LOGIN.sub("", str(error)))[:200]
            if isinstance(error, httpx.ConnectError):
                raise Unreachable(f"{action}: {reason}", "check url") from None
            raise Malformed(f"{action}: {reason}") from None


def _failure(response: httpx.Response, is_origin: bool) -> MoverError:
    status = response.status_code
    phrase = httpx.codes.get_reason_phrase(status)
    cause = f"{shown(response.url)} answers {status} {phrase}".strip()
    if status in (404, 410):
        return NotFound(cause, "check url and from; write the name as it is, without %-escapes")
    if status in (401, 403) and not is_origin:
        remedy = "credentials do not follow a redirect to another server; if it is yours, set url"
        return NeedsOperator(cause, remedy)
    if status == 401:
        return LoginRefused(cause, "check user and password, or headers")
    if status == 403:
        return NeedsOperator(cause, "check the credentials, and that they may read this file")
    if status in (202, 204, 408, 425, 429) or status >= 500:
        return TryLater(cause)
    return NeedsOperator(cause, "check url, from and headers")
