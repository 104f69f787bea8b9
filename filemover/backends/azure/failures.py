"""The meanings and remedies of failed requests."""

import ssl
from collections.abc import Iterator
from typing import Any

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from urllib3.exceptions import ConnectTimeoutError

from filemover.errors import (
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    TryLater,
    Unreachable,
)


class Denied(NeedsOperator):
    """The login is valid, but lacks a permission."""


class ConditionFailed(NeedsOperator):
    """The blob is not as the request's `If-Match` or `If-None-Match` demands."""


class BlocksGone(TryLater):
    """Some of the blocks to be committed are not there."""


class Archived(NeedsOperator):
    """The blob is in the archive tier, where only its properties can be read."""


class ServerError(TryLater):
    """The service has failed, and the request may or may not have taken effect."""


class ServerBusy(ServerError):
    """The service has turned the request away."""


class NotConnected(Unreachable):
    """No connection could be made, so the request was never sent."""


_LOGIN = "check account, and key or sas, which may have expired; then this machine's clock"
_ALLOW = "give the SAS the permissions rwdl, or the identity the role Storage Blob Data Contributor"
_MEANINGS: dict[str, tuple[type[MoverError], str]] = {
    code: (kind, remedy)
    for codes, kind, remedy in (
        ("AuthenticationFailed InvalidAuthenticationInfo 401", LoginRefused, _LOGIN),
        ("AuthorizationFailure", LoginRefused, f"{_LOGIN}, and the account's firewall"),
        ("KeyBasedAuthenticationNotPermitted", LoginRefused, "remove key, and use an identity"),
        ("AuthorizationSourceIPMismatch", LoginRefused, "get a SAS for this machine's address"),
        ("AccountIsDisabled", LoginRefused, "ask the account's owner about it"),
        ("403", Denied, _ALLOW),
        # Like a wrong key, this concerns the whole connection, and is no denial of one request.
        ("ContainerNotFound", LoginRefused, "correct container, or create the container"),
        ("BlobNotFound", NotFound, ""),
        ("ConditionNotMet BlobAlreadyExists", ConditionFailed, ""),
        ("InvalidBlockList", BlocksGone, "see that no other program writes to this name"),
        (
            "InvalidBlobOrBlock BlockCountExceedsLimit",
            NeedsOperator,
            "an unfinished upload has that name; write a blob there and delete it, or wait a week",
        ),
        ("InvalidBlobType", NeedsOperator, "remove the page or append blob of that name"),
        ("BlobArchived BlobBeingRehydrated", Archived, "move that blob out of the archive tier"),
        ("SnapshotsPresent", NeedsOperator, "delete its snapshots, or stop removing it"),
        (
            "BlobImmutableDueToPolicy BlobImmutableDueToLegalHold",
            NeedsOperator,
            "the container keeps its blobs unchanged; do not replace or remove them",
        ),
        ("LeaseIdMissing", TryLater, "another program has a lease on it"),
        ("Md5Mismatch 408 429", TryLater, ""),
        ("ServerBusy", ServerBusy, ""),
    )
    for code in codes.split()
}


def require_azure(reply: Any) -> None:
    """Refuse a success that comes from something else, such as a proxy's login page."""
    response = reply.http_response
    if response.status_code < 300 and "x-ms-request-id" not in response.headers:
        raise NeedsOperator(
            "the server's reply is not Azure's", "check endpoint_url, and any proxy"
        )


def explain(error: Exception, action: str, timeout: float) -> MoverError:
    """Translate an error of Azure's library. `action` completes "cannot …"."""
    if isinstance(error, HttpResponseError) and (error.status_code or 0) >= 300:
        return _explain_reply(error, action)
    if isinstance(error, ClientAuthenticationError):
        return LoginRefused(
            f"cannot {action}: none of Azure's own logins works here",
            "give key or sas, or set up a managed identity or the AZURE_CLIENT_ID variables",
        )
    # The outer errors quote the URL, which may hold a SAS.
    chain = list(_chain(error))
    root = chain[-1]
    if isinstance(root, ssl.SSLCertVerificationError):
        return LoginRefused(
            f"cannot {action}: the certificate is not trusted: {root.verify_message}",
            "check endpoint_url, or name its CA's file in REQUESTS_CA_BUNDLE",
        )
    # urllib3 gives this kind to each failure to connect, not only to time-outs.
    kind = NotConnected if any(isinstance(it, ConnectTimeoutError) for it in chain) else Unreachable
    if isinstance(root, TimeoutError):
        return kind(f"cannot {action}: no answer for {timeout:g}s", "check the network")
    reason = getattr(root, "strerror", None) or str(root).partition("\n")[0]
    return kind(f"cannot {action}: {reason}", "check the network, account and endpoint_url")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    # A MoverError in the chain belongs to an earlier request.
    while error and not isinstance(error, MoverError):
        yield error
        error = getattr(error, "inner_exception", None) or error.__cause__ or error.__context__


def _explain_reply(error: HttpResponseError, action: str) -> MoverError:
    status = error.status_code or 0
    code = error.response.headers.get("x-ms-error-code", "")  # type: ignore[union-attr]
    cause = f"cannot {action}: {code or f'HTTP status {status}'}"
    if meaning := _MEANINGS.get(code) or _MEANINGS.get(str(status)):
        kind, remedy = meaning
        return kind(cause, remedy)
    if status >= 500:
        return ServerError(cause)
    return NeedsOperator(cause, "check account, endpoint_url and tier")
