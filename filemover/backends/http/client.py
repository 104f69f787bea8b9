"""Requests to one web server: credentials, pauses, redirects, and what its answers mean."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path

import httpx

from filemover.backends.oauth import OAuth
from filemover.backends.retry_after import seconds_to_wait
from filemover.backends.tls import verifying_context
from filemover.backends.web_failures import shown, translating
from filemover.errors import LoginRefused, MoverError, NeedsOperator, NotFound, TryLater

_MOST_REDIRECTS = 10
_origin = attrgetter("scheme", "host", "port")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_BUSY = (429, 503)
_LONGEST_SLEEP = 10.0

CHECK_LOGIN = "check user and password, headers, or the rights of the oauth client"

_Build = Callable[[], httpx.Request]
_Guard = Callable[[], AbstractContextManager[None]]

_not_before: dict[object, float] = {}
"""When each server that has asked for a pause may be asked again, by any client."""


class Forbidden(NeedsOperator):
    """The server has answered 403."""


class WebClient:
    def __init__(
        self,
        url: httpx.URL,
        headers: Mapping[str, str],
        login: httpx.Auth | None,
        oauth: OAuth | None,
        ca_file: Path | None,
        timeout: float,
    ) -> None:
        for name, value in headers.items():
            if _CONTROL_CHARACTER.search(value.strip()):
                raise NeedsOperator(f"the header {name} has a line break in it", "remove that")
        self.url = url
        self.headers = httpx.Headers(
            {name: value.strip() for name, value in headers.items()}, encoding="utf-8"
        )
        self.timeout = timeout
        self._login = login
        self._oauth = oauth
        self._ca_file = ca_file
        self._client = httpx.Client(
            verify=verifying_context(ca_file),
            timeout=timeout,
            headers={"Accept-Encoding": "identity", "User-Agent": "filemover"},
        )
        self.build_request = self._client.build_request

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
            build = partial(self.build_request, method, url, headers=headers)
            guard = partial(translating, "fetch", url, self.timeout)
            with guard(), closing(self.send(build, guard, logs_in=is_origin)) as response:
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

    def send(self, build: _Build, guard: _Guard, *, logs_in: bool = True) -> httpx.Response:
        """Return the unread reply. A request is repeated only if the server has declined it.

        `guard` surrounds each request to this server, and not those for a token.
        """
        send = partial(self._send_when_allowed, build, guard)
        if not (logs_in and self._oauth):
            return send(self._login if logs_in else None)
        token = self._oauth.access_token(self.timeout, self._ca_file)
        response = send(_Bearer(token))
        if response.status_code != httpx.codes.UNAUTHORIZED:
            return response
        response.close()
        self._oauth.forget(token)  # It may have been revoked before its time.
        return send(_Bearer(self._oauth.access_token(self.timeout, self._ca_file)))

    def _send_when_allowed(
        self, build: _Build, guard: _Guard, login: httpx.Auth | None
    ) -> httpx.Response:
        """Send a request no sooner than `Retry-After` allows, and again after a short pause."""
        deadline = time.monotonic() + min(self.timeout, _LONGEST_SLEEP)
        while True:
            request = build()
            allowed_at = _not_before.get(server := _origin(request.url), 0)
            if allowed_at > deadline:
                error = TryLater(f"{request.url.host} is busy, and asks for a pause by Retry-After")
                error.retry_after = allowed_at - time.monotonic()
                raise error
            if (left := allowed_at - time.monotonic()) > 0:
                time.sleep(left)
            with guard():
                response = self._client.send(request, auth=login, stream=True)
            pause = seconds_to_wait(response.headers)
            if not (pause and response.status_code in _BUSY):
                return response
            response.close()
            _not_before[server] = time.monotonic() + pause


class _Bearer(httpx.Auth):
    def __init__(self, token: str) -> None:
        self._token = token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request


def answer_of(response: httpx.Response) -> str:
    status = response.status_code
    return f"{shown(response.url)} answers {status} {httpx.codes.get_reason_phrase(status)}".strip()


def _failure(response: httpx.Response, is_origin: bool) -> MoverError:
    status, cause = response.status_code, answer_of(response)
    if status in (404, 410):
        return NotFound(cause, "check url and from; write the name as it is, without %-escapes")
    if status in (401, 403) and not is_origin:
        remedy = "credentials do not follow a redirect to another server; if it is yours, set url"
        return NeedsOperator(cause, remedy)
    if status == 401:
        return LoginRefused(cause, CHECK_LOGIN)
    if status == 403:
        return Forbidden(cause, "check the credentials, and that they may read this file")
    if status in (202, 204, 408, 425, 429) or (status >= 500 and status != 501):
        return TryLater(cause)
    return NeedsOperator(cause, "check url, from and headers")
