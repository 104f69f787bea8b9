"""The requests to one bucket, repeated only where they cannot take effect twice."""

import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from filemover.backends.media_types import media_type
from filemover.backends.parts import Body
from filemover.backends.s3.failures import Unsupported, UploadGone, doubt_after, explain, status_of
from filemover.backends.s3.options import S3Options
from filemover.backends.s3.replies import Reply, is_from_ceph, require_success
from filemover.errors import LoginRefused, MoverError, NeedsOperator, Stopping, TryLater

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

Check = Callable[[], None] | None

_PAUSES = (0.1, 0.3, 0.9)
# Other names in that domain may be other people's servers.
_AMAZON = re.compile(r"https://s3(\.[a-z]+(-[a-z]+)+-\d)?\.amazonaws\.com")


class Bucket:
    """A bucket's client, which threads may share. Each `action` completes "cannot …"."""

    def __init__(self, connection: S3Options, client: "S3Client") -> None:
        self.name = connection.bucket
        self.login_refused = False
        self._connection = connection
        self._client = client
        self._timeout = connection.timeout
        self._unsupported: set[tuple[str, ...]] = set()
        self._is_amazon = bool(_AMAZON.fullmatch(client.meta.endpoint_url))
        self._is_ceph = False
        self._has_versions: bool | None = None

    def url(self, key: str) -> str:
        return f"s3://{self.name}/{key}"

    def new_object_options(self, key: str) -> dict[str, Any]:
        connection = self._connection
        options = {
            "ContentType": media_type(key),
            "StorageClass": connection.storage_class,
            "ServerSideEncryption": connection.encryption or (connection.kms_key and "aws:kms"),
            "SSEKMSKeyId": connection.kms_key,
            "ACL": connection.acl,
        }
        return {name: value for name, value in options.items() if value}

    def has_conditional_put(self) -> bool:
        """Return True if `If-None-Match` surely holds: at Amazon, or at Ceph without versions."""
        if self._is_ceph and self._has_versions is None:
            self._has_versions = True
            with suppress(NeedsOperator):
                reply = self.send("get_bucket_versioning", f"look at {self.url('')}")
                self._has_versions = "Status" in reply
        return self._is_amazon or (self._is_ceph and self._has_versions is False)

    def send(
        self, operation: str, action: str, *, once: bool = False, check: Check = None, **params: Any
    ) -> Reply:
        """Send a request, and repeat it after a transient failure. `check` precedes each try.

        With `once`, the request is repeated only if it surely did nothing.
        """
        body: Body | None = params.get("Body")
        started = time.monotonic()
        pauses = iter(_PAUSES)
        while True:
            if check:
                check()
            try:
                return self._request(operation, params)
            except (BotoCoreError, ClientError, ResponseParserError) as error:
                if isinstance(error.__context__, Stopping):  # A throttled body raises it.
                    raise error.__context__ from None
                failure = explain(error, action)
                self.login_refused |= isinstance(failure, LoginRefused)
                cut_short = body is not None and body.is_unfinished
                if once and not cut_short and (doubt := doubt_after(error)):
                    raise doubt(failure.cause) from None
                # After a conflict, S3 wants a multipart upload made anew.
                is_final = operation == "complete_multipart_upload" and status_of(error) == 409
            pause = next(pauses, self._timeout)
            stalled_for = time.monotonic() - (body.last_progress if body else started)
            if is_final or not _is_transient(failure) or stalled_for + pause >= self._timeout:
                raise failure
            time.sleep(random.uniform(pause / 2, pause))

    def _request(self, operation: str, params: dict[str, Any]) -> Reply:
        """Send a request, without its condition if the store lacks it. Callers check too."""
        plain = {name: value for name, value in params.items() if not name.startswith("If")}
        conditions = (operation, *params.keys() - plain.keys())
        if len(plain) == len(params) or conditions in self._unsupported:
            return self._call(operation, plain)
        try:
            return self._call(operation, params)
        except ClientError as error:
            if not isinstance(explain(error, ""), Unsupported):
                raise
        reply = self._call(operation, plain)
        self._unsupported.add(conditions)
        return reply

    def _call(self, operation: str, params: dict[str, Any]) -> Reply:
        if body := params.get("Body"):
            body.seek(0)
        reply: Reply = getattr(self._client, operation)(Bucket=self.name, **params)
        require_success(operation, reply)
        if is_from_ceph(reply):
            self._is_ceph = True
        if reply.get("VersionId"):
            self._has_versions = True
        return reply


def _is_transient(failure: MoverError) -> bool:
    return isinstance(failure, TryLater) and not isinstance(failure, UploadGone)
