"""The meanings of Google's errors, each with its remedy."""

from typing import Any

import httpx
from google.auth.exceptions import RefreshError

from filemover.backends.retry_after import seconds_to_wait
from filemover.errors import (
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    TryLater,
    Unreachable,
)


class Postponed(TryLater):
    """Google did not carry the request out, but may if it is asked again."""


class Interrupted(Unreachable):
    """A 5xx or a broken connection: the request may have been carried out."""


class Unclear(Interrupted):
    """An answer came, but it is a 5xx or lacks what Google would have sent."""


class Rejected(NeedsOperator):
    """A 400: the request itself is wrong, or holds something that has expired."""


class TooLarge(NeedsOperator):
    """The document is over Google's limit for an export."""


class NotMember(NeedsOperator):
    """The request names a shared drive of which the account is no member."""


class Exists(NeedsOperator):
    """A 409: the pre-generated id has been used."""


_ENABLE = "enable that API in the credentials' Google Cloud project"
_AUTHORISE = "authorise the user again, with the scope https://www.googleapis.com/auth/drive"
_RATE_LIMITS = {"rateLimitExceeded", "userRateLimitExceeded"}
_REMEDIES = {
    "storageQuotaExceeded": "free some space; a service account has none of its own, "
    "so use a shared drive or impersonate",
    "accessNotConfigured": _ENABLE,
    "SERVICE_DISABLED": _ENABLE,
    "insufficientPermissions": _AUTHORISE,
    "ACCESS_TOKEN_SCOPE_INSUFFICIENT": _AUTHORISE,
    "dailyLimitExceeded": "raise the Google Cloud project's quota",
    "exportSizeLimitExceeded": "Google exports up to 10 MB; split it, or choose a smaller format",
    "cannotDownloadAbusiveFile": "Google has flagged it as malware or spam; look at it in Drive",
    "downloadQuotaExceeded": "too many people have downloaded it lately; it is tried again, and "
    "Google usually allows it within a day, or else have its owner make a copy",
    "cannotDownloadFile": "its owner has forbidden downloads; have that allowed",
    "cannotExportFile": "its owner has forbidden downloads; have that allowed",
    "teamDriveMembershipRequired": "add the account to the shared drive",
    "teamDriveFileLimitExceeded": "remove files from the shared drive, and empty its trash",
}
_KINDS = {
    "exportSizeLimitExceeded": TooLarge,
    "downloadQuotaExceeded": TryLater,
    "teamDriveMembershipRequired": NotMember,
}
_LOGIN_REMEDIES = {
    "unauthorized_client": "to impersonate, grant the service account domain-wide delegation for "
    "https://www.googleapis.com/auth/drive",
    "invalid_grant": "check that the key or token is not revoked, that any user to impersonate "
    "exists, and that this machine's clock is right",
}


def from_reply(reply: httpx.Response, action: str, account: str) -> MoverError:
    """Classify a reply of 400 or above. `action` completes "cannot …"."""
    status = reply.status_code
    error = _error_in(reply)
    reasons = [each.get("reason") for each in (*error.get("errors", ()), *error.get("details", ()))]
    message = " ".join(str(error.get("message", reply.reason_phrase)).split()).rstrip(".")
    cause = f"cannot {action}: {message} ({status})"
    if status == 429 or _RATE_LIMITS.intersection(reasons):
        remedy = "if it lasts, lower max_connections; uploads stop at 750 GB a day"
        postponed = Postponed(cause, remedy)
        postponed.retry_after = seconds_to_wait(reply.headers)
        return postponed
    if status >= 500 or status == 408:
        return Unclear(cause)
    for reason in reasons:
        if reason in _REMEDIES:
            return _KINDS.get(reason, NeedsOperator)(cause, _REMEDIES[reason])
    if status == 401:
        return LoginRefused(cause, "renew credentials_file")
    if status == 403:
        return NeedsOperator(cause, f"give {account} a role that allows it")
    kinds = {400: Rejected, 404: NotFound, 409: Exists, 410: NotFound}
    return kinds.get(status, NeedsOperator)(cause)


def _error_in(reply: httpx.Response) -> dict[str, Any]:
    try:
        return dict(reply.json()["error"])
    except (ValueError, KeyError, TypeError):
        return {}  # Google's front ends, and proxies, answer in HTML.


def from_login_error(error: RefreshError, account: str) -> LoginRefused:
    details = error.args[-1] if isinstance(error.args[-1], dict) else {}
    remedy = _LOGIN_REMEDIES.get(str(details.get("error")), "renew credentials_file")
    reason = " ".join(str(error.args[0]).split())[:200].rstrip(".")
    return LoginRefused(f"Google refused the login of {account}: {reason}", remedy)


def not_google(reply: httpx.Response, action: str) -> Unclear:
    return Unclear(
        f"cannot {action}: {reply.url.host} does not answer as Google ({reply.status_code})",
        "check any proxy, and endpoint_url",
    )


def from_transport(error: httpx.RequestError, action: str, *, was_sent: bool) -> Unreachable:
    cause = f"cannot {action}: {error.request.url.host}: {str(error) or 'no answer'}"
    if not was_sent:
        return Unreachable(cause, "check the network, any proxy, and endpoint_url")
    return Interrupted(cause)
