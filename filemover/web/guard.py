"""The checks that every request passes before any page or API call sees it.

They are in one place, so that a new route is closed until it is listed in `_OPEN`.
"""

import asyncio
import hmac
from urllib.parse import parse_qs, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from filemover.app.logins import LINK_PATH
from filemover.rules.console import Console
from filemover.web.errors import Refusal, error_response, log_if_unexpected
from filemover.web.peer import is_own_host
from filemover.web.site import Site
from filemover.web.visit import Visit

_LARGEST_BODY = 64 * 1024
_LONGEST_URL = 4096
_BODY_SECONDS = 20
_OPEN = ("/login", LINK_PATH)
_READING = ("GET", "HEAD")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Guard:
    def __init__(self, application: ASGIApp, site: Site, settings: Console) -> None:
        self._application = application
        self._site = site
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(Request(scope, receive), self._site, self._settings)
        visit.request.state.visit = visit
        has_answered = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                message["headers"] = [*message["headers"], *_headers(visit)]
            await send(message)

        try:
            await self._pass_on(visit, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            log_if_unexpected(error)
            if has_answered:
                raise  # The connection is cut, so that half a download does not look whole.
            await error_response(visit, error)(scope, receive, send_with_headers)

    async def _pass_on(self, visit: Visit, send: Send) -> None:
        request = visit.request
        self._check_address(visit)
        _check_size(request)
        is_open = visit.path in _OPEN or _is_static(visit)
        if not _is_static(visit):
            await run_in_threadpool(visit.identify)
        if not (is_open or visit.account):
            await _way_to_login(visit)(request.scope, request.receive, send)
            return
        body = await _read_body(request)
        if request.method not in _READING:
            if not (is_open or visit.may_act or visit.path == "/logout"):
                raise Refusal(403, "a viewer may look, but not act", "ask an operator")
            self._check_origin(visit)
            if not visit.is_api:
                _check_csrf_token(visit, body)
        await self._application(request.scope, _replaying(body, request.receive), send)

    def _check_address(self, visit: Visit) -> None:
        if not visit.peer.is_protected:
            raise Refusal(403, "this console answers only through its proxy", "use its public URL")
        if not is_own_host(visit.request.headers.get("Host", ""), self._settings):
            remedy = "put the address that you have opened into settings.console.public_url"
            raise Refusal(400, "the console does not know itself by this host name", remedy)

    def _check_origin(self, visit: Visit) -> None:
        headers = visit.request.headers
        own = f"{'https' if visit.peer.uses_tls else 'http'}://{headers['Host']}"
        if headers.get("Origin") not in (None, own, self._settings.public_url):
            remedy = "if that is this console's address, put it into settings.console.public_url"
            raise Refusal(403, "this request comes from a page at another address", remedy)


def _is_static(visit: Visit) -> bool:
    return visit.path.startswith("/static/")


def _headers(visit: Visit) -> list[tuple[bytes, bytes]]:
    headers = _HEADERS | {"cache-control": "no-cache" if _is_static(visit) else "no-store"}
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def _check_size(request: Request) -> None:
    url = request.scope["raw_path"] + request.scope["query_string"]
    if len(url) > _LONGEST_URL:
        raise Refusal(414, f"the address has over {_LONGEST_URL} characters", "shorten it")
    if b"%00" in url:
        raise Refusal(400, "the address holds a NUL character", "remove it")
    if int(request.headers.get("Content-Length", 0)) > _LARGEST_BODY:
        raise _too_large()


def _too_large() -> Refusal:
    return Refusal(413, f"the request has over {_LARGEST_BODY // 1024} KiB", "send less")


async def _read_body(request: Request) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > _LARGEST_BODY:
                    raise _too_large()
    except TimeoutError:
        raise Refusal(408, "the request has not arrived in time", "send it again") from None
    return body


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that hands out the body again, which the guard has consumed."""
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _way_to_login(visit: Visit) -> RedirectResponse:
    """Return the redirection to the login page, or raise where that page would not help."""
    request = visit.request
    if visit.is_api:
        remedy = "send Authorization: Bearer TOKEN, with a token from filemover token add"
        cause = "the token is missing, unknown or expired"
        raise Refusal(401, cause, remedy, {"WWW-Authenticate": "Bearer"})
    if name := visit.peer.proxy_user:
        remedy = "an administrator can add you with filemover user add"
        raise Refusal(403, f"the proxy has logged in '{name}', who is not a user here", remedy)
    wanted = b"?".join(filter(None, (request.scope["raw_path"], request.scope["query_string"])))
    is_page = request.method == "GET" and wanted != b"/"
    return RedirectResponse("/login" + f"?{urlencode({'next': wanted})}" * is_page, 303)


def _check_csrf_token(visit: Visit, body: bytes) -> None:
    sent = parse_qs(body.decode("latin-1")).get("csrf", [""])[0]
    if not hmac.compare_digest(sent.encode(), visit.csrf_token.encode()):
        remedy = "nothing was done; go back, reload the page and try again"
        raise Refusal(403, "this form is too old, or is not from this console", remedy)
