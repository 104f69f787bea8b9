"""The checks that tell a real success from an empty 200 or a proxy's, which boto3 accepts."""

import re
from typing import Any

from botocore.parsers import ResponseParserError

Reply = dict[str, Any]

_REQUIRED = {
    "put_object": ("ETag",),
    "upload_part": ("ETag",),
    "complete_multipart_upload": ("ETag",),
    "create_multipart_upload": ("UploadId",),
    "head_object": ("ETag", "ContentLength", "LastModified"),
    "get_object": ("ETag", "LastModified"),
    "list_parts": ("IsTruncated",),
}
# These operations return their ETag in a header, which a web page can have too.
_WITHOUT_BODY = ("put_object", "upload_part")
_CEPH_REQUEST_ID = re.compile(r"tx[0-9a-f]{21}-[0-9a-f]{10}-")


class Malformed(ResponseParserError):
    """The status says success, but the reply is not what S3 gives for one."""


def is_from_ceph(reply: Reply) -> bool:
    return bool(_CEPH_REQUEST_ID.match(reply["ResponseMetadata"].get("RequestId", "")))


def is_from_amazon(reply: Reply) -> bool:
    server = reply["ResponseMetadata"].get("HTTPHeaders", {}).get("server")
    return server == "AmazonS3" and not is_from_ceph(reply)


def require_success(operation: str, reply: Reply) -> None:
    """Raise Malformed unless the reply has what only a real success has."""
    required = _REQUIRED.get(operation, ())
    if operation == "complete_multipart_upload" and is_from_ceph(reply):
        required = ("Bucket", "Key")  # Ceph 16 leaves the ETag of its result empty.
    missing = [name for name in required if reply.get(name, "") in ("", '""')]
    if missing:
        if "Body" in reply:
            reply["Body"].close()
        raise Malformed(f"the reply has no {missing[0]}")
    headers = reply["ResponseMetadata"].get("HTTPHeaders", {})
    is_page = "html" in headers.get("content-type", "") and headers.get("content-length") != "0"
    if is_page and operation in _WITHOUT_BODY:
        raise Malformed("the reply is a web page")


def confirms_removal(reply: Reply) -> bool:
    """Return True for S3's own 204. Some stores answer 200, but so does a proxy's page."""
    return bool(reply["ResponseMetadata"].get("HTTPStatusCode") == 204)
