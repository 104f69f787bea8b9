"""The meanings of failed requests, for the operator and for retries."""

import traceback

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    ReplyLost,
    TryLater,
    Unreachable,
)


class Denied(NeedsOperator):
    """The keys are valid, but lack a permission."""


class ConditionFailed(NeedsOperator):
    """The object is not as the request's `If-Match` or `If-None-Match` demands."""


class WrongBucket(NeedsOperator):
    """The bucket does not exist, or not in that region."""


class Unsupported(NeedsOperator):
    """The store lacks something that the request uses."""


class UploadGone(TryLater):
    """The multipart upload has been completed or aborted."""


_KEYS = "check access_key and secret_key, or the AWS profile or role"
_REGION = "set region to the bucket's own, and check endpoint_url"
_KMS = "check kms_key, and allow kms:GenerateDataKey and kms:Decrypt on that key"
_MEANINGS: dict[str, tuple[type[MoverError], str]] = {
    code: (kind, remedy)
    for codes, kind, remedy in (
        ("InvalidAccessKeyId SignatureDoesNotMatch InvalidClientTokenId", LoginRefused, _KEYS),
        ("ExpiredToken InvalidToken TokenRefreshRequired", LoginRefused, "renew the session"),
        ("AccountProblem UserSuspended", LoginRefused, "ask the store's owner about the account"),
        ("RequestTimeTooSkewed", NeedsOperator, "set this machine's clock"),
        ("NoSuchBucket InvalidBucketName", WrongBucket, "correct bucket, or create the bucket"),
        ("301 307 PermanentRedirect TemporaryRedirect InvalidRegion", WrongBucket, _REGION),
        ("AuthorizationHeaderMalformed IllegalLocationConstraintException", WrongBucket, _REGION),
        (
            "InvalidObjectState",
            NeedsOperator,
            "it is archived, as in Glacier; restore it first (aws s3api restore-object)",
        ),
        ("InvalidStorageClass", NeedsOperator, "set storage_class to one that this store has"),
        ("AccessControlListNotSupported", NeedsOperator, "remove acl, which this bucket refuses"),
        ("KMS", NeedsOperator, _KMS),
        ("QuotaExceeded 507", TryLater, "free some space or raise the quota"),
        ("NoSuchKey 404", NotFound, ""),
        ("NoSuchUpload", UploadGone, "let the bucket's lifecycle rule allow uploads more time"),
        ("PreconditionFailed 412", ConditionFailed, ""),
        ("NotImplemented 501", Unsupported, ""),
    )
    for code in codes.split()
}
_PERMISSIONS = {
    "ListObjectsV2": "s3:ListBucket",
    "GetBucketVersioning": "s3:GetBucketVersioning",
    "HeadObject": "s3:GetObject and s3:ListBucket",
    "GetObject": "s3:GetObject and s3:ListBucket",
    "PutObject": "s3:PutObject",
    "CreateMultipartUpload": "s3:PutObject",
    "UploadPart": "s3:PutObject",
    "UploadPartCopy": "s3:GetObject and s3:PutObject",
    "CompleteMultipartUpload": "s3:PutObject",
    "AbortMultipartUpload": "s3:AbortMultipartUpload",
    "ListParts": "s3:ListMultipartUploadParts",
    "ListMultipartUploads": "s3:ListBucketMultipartUploads",
    "DeleteObject": "s3:DeleteObject",
}
# With these codes the store says that it did nothing. Any other 503 leaves that open.
_DID_NOTHING = {
    "SlowDown",
    "KMS.ThrottlingException",
    "RequestTimeout",
    "IncompleteBody",
    "BadDigest",
}
# An error that arose within one of these functions came before the request's first byte.
_BEFORE_SENDING = {
    ("urllib3.connection", "connect"),
    ("botocore.credentials", "get_frozen_credentials"),
}
_NO_KEYS = (
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.CredentialRetrievalError,
    boto.ProfileNotFound,
    boto.SSOError,
    boto.TokenRetrievalError,
)
_BAD_SETUP = (boto.ConfigParseError, boto.InvalidConfigError, boto.EndpointResolutionError)


def status_of(error: Exception) -> int:
    """Return the reply's HTTP status, or 0 if there was no reply."""
    if isinstance(error, boto.ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return 0


def _code(error: boto.ClientError) -> str:
    return error.response.get("Error", {}).get("Code") or str(status_of(error))


def _did_nothing(error: boto.ClientError) -> bool:
    return _code(error) in _DID_NOTHING or status_of(error) in (408, 409, 429)


def _meaning(error: boto.ClientError) -> tuple[type[MoverError], str] | None:
    return _MEANINGS.get(_code(error).partition(".")[0]) or _MEANINGS.get(str(status_of(error)))


def doubt_after(error: Exception) -> type[ReplyLost] | None:
    """Return the error to raise if the failed request may still have taken effect."""
    if _was_never_sent(error):
        return None
    if isinstance(error, boto.ClientError):
        is_open = status_of(error) >= 500 and not (_did_nothing(error) or _meaning(error))
        return AmbiguousReply if is_open else None
    if isinstance(error, ResponseParserError):
        return AmbiguousReply
    return ReplyLost if isinstance(explain(error, ""), Unreachable) else None


def _was_never_sent(error: BaseException | None) -> bool:
    """Return True if the error arose before the request's first byte. Its type does not tell.

    botocore gives a cut handshake the type of a cut reply, and it says that it could not connect
    to a proxy that took the request and then hung up.
    """
    # A MoverError in the chain belongs to an earlier request.
    while error and not isinstance(error, MoverError):
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if (frame.f_globals.get("__name__"), frame.f_code.co_name) in _BEFORE_SENDING:
                return True
        error = error.__cause__ or error.__context__
    return False


def explain(error: Exception, action: str) -> MoverError:
    """Translate a botocore error. `action` completes "cannot …"."""
    if isinstance(error, boto.ClientError):
        return _explain_reply(error, action)
    cause = f"cannot {action}: {error}"
    if isinstance(error, _NO_KEYS):
        return LoginRefused(cause, "give access_key and secret_key, or a working AWS profile")
    if isinstance(error, _BAD_SETUP):
        return NeedsOperator(cause, "check the connection and the AWS configuration files")
    if isinstance(error, boto.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return LoginRefused(cause, "check endpoint_url, or name its CA's file in AWS_CA_BUNDLE")
    if isinstance(error, ResponseParserError):
        return Unreachable(cause, "if it lasts, check any proxy, and endpoint_url")
    if _was_never_sent(error):
        return Unreachable(cause, "check the network, region and endpoint_url")
    return Unreachable(cause)


def _explain_reply(error: boto.ClientError, action: str) -> MoverError:
    code, status = _code(error), status_of(error)
    message = error.response.get("Error", {}).get("Message")
    cause = f"cannot {action}: {code}" + (f" ({message})" if message else "")
    if _did_nothing(error):
        return TryLater(cause)
    if meaning := _meaning(error):
        kind, remedy = meaning
        return kind(cause, remedy)
    if status == 500 or code == "ServiceUnavailable":
        return TryLater(cause)  # It may concern just this object, so other work goes on.
    if status > 500:
        return Unreachable(cause)
    if status == 401 or error.operation_name not in _PERMISSIONS:
        # The other operations are those by which botocore gets a role's keys.
        return LoginRefused(cause, _KEYS)
    if status == 403:
        needed = _PERMISSIONS[error.operation_name]
        keys = "acl, encryption or requester_pays" if needed == "s3:PutObject" else "requester_pays"
        return Denied(cause, f"allow {needed} for these keys, or set {keys} if the bucket needs it")
    return NeedsOperator(cause, "check endpoint_url, region, storage_class, acl and the encryption")
