"""Gets access tokens, and keeps each in memory until shortly before it expires."""

import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import httpx

from filemover.backends.retry_after import seconds_to_wait
from filemover.backends.tls import verifying_context
from filemover.backends.web_failures import shown, translating
from filemover.errors import LoginRefused, MoverError, NeedsOperator, Unreachable
from filemover.system.secrets import hide, mask
from filemover.text.names import printable

_USUAL_LIFETIME = 300.0
_TOKEN = re.compile(r"[!-~]+")
_REMEDIES = {
    "invalid_client": "check client_id and client_secret, which may have expired; "
    "some providers want basic_auth: true",
    "invalid_grant": "the refresh_token has expired or was revoked; get a new one",
    "invalid_scope": "correct scope",
}


class Grant(NamedTuple):
    url: str
    form: tuple[tuple[str, str], ...]
    basic_auth: bool


@dataclass
class _Tokens:
    access: str = ""
    good_until: float = 0.0
    refresh: str = ""
    """The provider's latest refresh token, as some accept each only once."""
    lock: threading.Lock = field(default_factory=threading.Lock)


_known: dict[Grant, _Tokens] = {}


def forget(access_token: str) -> None:
    for tokens in list(_known.values()):
        if tokens.access == access_token:
            tokens.good_until = 0.0


def get(grant: Grant, timeout: float, ca_file: Path | None) -> str:
    tokens = _known.setdefault(grant, _Tokens())
    with tokens.lock:
        if time.time() >= tokens.good_until:
            form = dict(grant.form)
            if tokens.refresh and "refresh_token" in form:
                form["refresh_token"] = tokens.refresh
            reply = _ask(grant, form, timeout, ca_file)
            stated = str(reply.get("expires_in"))
            lifetime = int(stated) if stated.isdecimal() else _USUAL_LIFETIME
            tokens.access = hide(reply["access_token"])
            tokens.good_until = time.time() + 0.8 * lifetime
            tokens.refresh = hide(str(reply.get("refresh_token") or tokens.refresh))
        return tokens.access


def _ask(
    grant: Grant, form: dict[str, str], timeout: float, ca_file: Path | None
) -> dict[str, Any]:
    login = None
    if grant.basic_auth:
        login = quote_plus(form.pop("client_id")), quote_plus(form.pop("client_secret", ""))
    # The provider is often a public one, even where the server has a private authority.
    tls = verifying_context(ca_file)
    if ca_file:
        tls.load_default_certs()
    with translating("get a token from", grant.url, timeout, key="token_url"):
        headers = {"Accept": "application/json", "User-Agent": "filemover"}
        response = httpx.post(
            grant.url, data=form, auth=login, headers=headers, timeout=timeout, verify=tls
        )
    try:
        reply = dict(response.json())
    except (ValueError, TypeError):
        reply = {}
    token = reply.get("access_token")
    if response.is_success and isinstance(token, str) and _TOKEN.fullmatch(token):
        return reply
    raise _failure(response, reply)


def _failure(response: httpx.Response, reply: dict[str, Any]) -> MoverError:
    cause = f"{shown(response.url)} gives no token: {response.status_code}"
    if response.is_server_error or response.status_code == 429:
        error = Unreachable(cause)
        error.retry_after = seconds_to_wait(response.headers)
        return error
    if not (reply.get("error") or response.status_code == 401):
        return NeedsOperator(cause, "check token_url")
    code = str(reply.get("error", ""))
    # Microsoft adds lines with ids that differ each time.
    detail = re.split(r"[\r\n]| Trace ID:", mask(str(reply.get("error_description", ""))))[0]
    cause += printable(mask(f" {code}")[:60] + (f" ({detail[:200]})" if detail else ""))
    return LoginRefused(cause, _REMEDIES.get(code or "invalid_client", "check the keys of oauth"))
