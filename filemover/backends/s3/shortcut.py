"""Sends tiny objects past botocore's request machinery, which takes longer than a near store does.

It follows the example of a PUT that botocore has made, with botocore's keys and connections. At
the first refusal it stands down, and botocore sends that request again and explains the answer.
"""

import hashlib
import hmac
import threading
import time
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from botocore.awsrequest import AWSPreparedRequest
from botocore.exceptions import ClientError
from botocore.parsers import RestXMLParser

_ALGORITHM = "AWS4-HMAC-SHA256"
_UNSIGNED = "UNSIGNED-PAYLOAD"  # The signed Content-MD5 covers the content.
_COPIED = ("x-amz-storage-class", "x-amz-server-side-encryption", "user-agent")


class _Example(NamedTuple):
    top: str
    """The URL that a key is added to."""
    region: str
    headers: dict[str, str]


class Shortcut:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._example: _Example | None = None
        self._was_refused = False
        self._last = threading.local()
        client.meta.events.register("before-send.s3.PutObject", self._watch)

    def _watch(self, request: AWSPreparedRequest, **_: object) -> None:
        self._last.request = request

    def put(self, params: dict[str, Any]) -> dict[str, Any]:
        """As the client's `put_object`, for the parameters that `S3Store` gives."""
        if self._example and not self._was_refused:
            if reply := self._send(self._example, params):
                return reply
            self._was_refused = True
        params["Body"].seek(0)
        reply = self._client.put_object(**params)
        self._example = self._example or _example_of(self._last.request, params["Key"])
        return dict(reply)

    def _send(self, example: _Example, params: dict[str, Any]) -> dict[str, Any] | None:
        url, content = example.top + quote(params["Key"]), params["Body"].read()
        headers = example.headers | {f"x-amz-meta-{k}": v for k, v in params["Metadata"].items()}
        headers["content-md5"], headers["content-length"] = params["ContentMD5"], str(len(content))
        if "IfNoneMatch" in params:
            headers["if-none-match"] = params["IfNoneMatch"]
        if "IfMatch" in params:
            headers["if-match"] = params["IfMatch"]
        self._sign(url, example.region, headers)
        request = AWSPreparedRequest("PUT", url, headers, content, False)  # type: ignore[arg-type]
        answer = self._client._endpoint.http_session.send(request)
        status = answer.status_code
        if status == 200 and not answer.content:
            etag, version = answer.headers.get("ETag", ""), answer.headers.get("x-amz-version-id")
            return {"ResponseMetadata": {}, "ETag": etag, "VersionId": version}
        if 300 <= status < 500:
            return None
        failure = {"status_code": max(status, 500), "headers": {}, "body": answer.content}
        raise ClientError(RestXMLParser().parse(failure, None), "PutObject")  # type: ignore[arg-type]

    def _sign(self, url: str, region: str, headers: dict[str, str]) -> None:
        keys, address = self._client._get_credentials().get_frozen_credentials(), urlsplit(url)
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers |= {"host": address.netloc, "x-amz-date": moment, "x-amz-content-sha256": _UNSIGNED}
        if keys.token:
            headers["x-amz-security-token"] = keys.token
        names = sorted(headers.keys() - {"user-agent"})
        lines, signed = [f"{name}:{headers[name]}" for name in names], ";".join(names)
        request = "\n".join(["PUT", address.path, "", *lines, "", signed, _UNSIGNED])
        scope = f"{moment[:8]}/{region}/s3/aws4_request"
        text = "\n".join([_ALGORITHM, moment, scope, hashlib.sha256(request.encode()).hexdigest()])
        signature = f"AWS4{keys.secret_key}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"{_ALGORITHM} Credential={keys.access_key}/{scope}, "
            f"SignedHeaders={signed}, Signature={signature.hex()}"
        )


def _example_of(request: Any, key: str) -> _Example | None:
    headers = {
        name.lower(): value.decode() if isinstance(value, bytes) else value
        for name, value in request.headers.items()
    }
    authorization = headers.get("authorization", "")
    if not (authorization.startswith(_ALGORITHM) and request.url.endswith(quote(key))):
        return None
    copied = {name: value for name, value in headers.items() if name.startswith(_COPIED)}
    return _Example(request.url.removesuffix(quote(key)), authorization.split("/")[2], copied)
