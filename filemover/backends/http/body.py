"""The checks that a reply's body is the file, and all of it."""

import base64
import hashlib
import re

import httpx

from filemover.backends.web_failures import shown
from filemover.errors import TryLater
from filemover.model import Chunks

_DIGEST_HEADERS = ("Content-Digest", "Repr-Digest", "Digest", "X-Goog-Hash")
_DIGEST = re.compile(r"(?<![\w-])(md5|sha-256|sha-512)=:?([\w+/]+=*)", re.IGNORECASE)


def length(response: httpx.Response) -> int | None:
    """Return the length of the whole file, even in a reply with only a range."""
    if response.status_code == httpx.codes.PARTIAL_CONTENT:
        whole = response.headers.get("Content-Range", "").rpartition("/")[2]
        return int(whole) if whole.isdecimal() else None
    text = response.headers.get("Content-Length", "")
    if response.request.method == "HEAD" and _is_unpacked(response):
        return None
    return int(text) if text.isdecimal() and "Transfer-Encoding" not in response.headers else None


def _is_unpacked(response: httpx.Response) -> bool:
    """Return True if Google Cloud Storage has unpacked the object, but describes it as stored."""
    stored: str = response.headers.get("X-Goog-Stored-Content-Encoding", "identity")
    sent: str = response.headers.get("Content-Encoding", "identity")
    return stored.lower() not in ("identity", sent.lower())


def marks_its_end(response: httpx.Response) -> bool:
    """Return True if a broken connection can be told from the end of the file."""
    chunked = "Transfer-Encoding" in response.headers
    return chunked or length(response) is not None or has_digest(response)


def has_digest(response: httpx.Response) -> bool:
    return bool(_digests(response))


def is_rest(response: httpx.Response, start: int) -> bool:
    """Return True if the reply has the file from `start` on, and no digest of the whole."""
    is_range = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
    is_partial = response.status_code == httpx.codes.PARTIAL_CONTENT
    return is_partial and is_range and not has_digest(response)


def checked(response: httpx.Response, chunk_size: int) -> Chunks:
    """Yield the raw body and check its digests. httpx itself checks the length."""
    hashes = [(hashlib.new(name), expected) for name, expected in _digests(response)]
    for chunk in response.iter_raw(chunk_size):
        for running, _ in hashes:
            running.update(chunk)
        yield chunk
    for running, expected in hashes:
        in_base64 = base64.b64encode(running.digest()).decode().rstrip("=")
        if expected.rstrip("=") != in_base64 and expected.lower() != running.hexdigest():
            raise TryLater(f"{shown(response.url)} arrived with another {running.name} than stated")


def _digests(response: httpx.Response) -> set[tuple[str, str]]:
    if _is_unpacked(response):
        return set()
    stated = [response.headers.get(name, "") for name in _DIGEST_HEADERS]
    stated.append("md5=" + response.headers.get("Content-MD5", ""))
    found = _DIGEST.findall(",".join(stated))
    return {(name.lower().replace("-", ""), value) for name, value in found}
