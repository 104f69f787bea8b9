"""Google's resumable upload, for content whose length is known only at its end.

The client's own loop wants to seek, and sends a backwards range if the content ends with a part.
"""

from collections.abc import Iterator
from operator import itemgetter

import httpx
from googleapiclient.http import MediaInMemoryUpload

from filemover.backends.base import Upload
from filemover.backends.google.failures import Interrupted, Rejected
from filemover.backends.google.session import Json, Request, Session, decode
from filemover.errors import NotFound, TryLater
from filemover.system.streams import sliced

_BLOCK = 256 * 1024
PART_SIZE = 32 * _BLOCK


def begin(session: Session, metadata: Json, media_type: str, action: str) -> str:
    """Start an upload, and return the URL to send the content to."""
    request = session.files.create(
        body=metadata,
        media_body=MediaInMemoryUpload(b"", resumable=True),
        fields="id",
        supportsAllDrives=True,
    )
    request.headers["x-upload-content-type"] = media_type

    def ask() -> str:
        if url := session.send(request, action).headers.get("location"):
            return str(url)
        raise Interrupted(f"cannot {action}: Drive gave no address to send it to")

    return session.retrying(ask)


def received(session: Session, url: str, action: str) -> int:
    """Return the number of bytes that Drive has of an open upload. Uploads expire in a week."""
    request = Request("PUT", url, {"content-range": "bytes */*", "content-length": "0"})
    try:
        return _range_length(session.retrying(lambda: session.send(request, action))) if url else 0
    except (NotFound, Rejected):
        return 0


def _range_length(reply: httpx.Response) -> int:
    _, _, last_byte = reply.headers.get("range", "").rpartition("-")
    return int(last_byte) + 1 if last_byte.isdecimal() else 0


class Sender:
    def __init__(self, session: Session, url: str, upload: Upload) -> None:
        self._session = session
        self._url = url
        self._upload = upload
        self._action = f"write {upload.path}"
        self._unconfirmed = bytearray()
        self._offset = upload.offset
        self._offset_is_sure = True
        self._finished = False

    def send(self, chunks: Iterator[bytes]) -> None:
        for piece in sliced(chunks, _BLOCK):
            self._unconfirmed += piece
            # The last part must be marked as such, so a part is sent only once more follows.
            while len(self._unconfirmed) > PART_SIZE:
                self._session.retrying(lambda: self._advance(last=False))
        while not self._finished:
            self._session.retrying(lambda: self._advance(last=True))

    def _advance(self, *, last: bool) -> None:
        """Send the next part, and raise unless Drive confirms more bytes than before."""
        before = self._offset
        if self._offset_is_sure:
            self._put_part(last)
        else:
            self._put("*/*", 0)
            if self._offset == before and not self._finished:
                self._put_part(last)
        if self._finished and not last:
            raise TryLater(f"cannot {self._action}: Drive ended the upload early")
        if self._offset == before and not self._finished:
            raise Interrupted(f"cannot {self._action}: Drive keeps none of what is sent")

    def _put_part(self, last: bool) -> None:
        if self._upload.resumable:
            self._upload.remember(self._upload)
        length = len(self._unconfirmed) if last else PART_SIZE
        end = self._offset + length
        span = f"{self._offset}-{end - 1}" if length else "*"
        self._put(f"{span}/{end if last else '*'}", length)

    def _put(self, content_range: str, length: int) -> None:
        headers = {"content-range": f"bytes {content_range}", "content-length": str(length)}
        starts = range(0, length, _BLOCK)
        body = (bytes(self._unconfirmed[start : start + _BLOCK]) for start in starts)
        if self._upload.throttle:
            body = self._upload.throttle.paced(body)
        self._offset_is_sure = False
        try:
            reply = self._session.send(Request("PUT", self._url, headers, body), self._action)
        except (NotFound, Rejected) as error:
            raise TryLater(f"{error.cause}; the upload has to start again") from None
        self._note_progress(reply)

    def _note_progress(self, reply: httpx.Response) -> None:
        if reply.is_success:
            decode(reply, self._action, itemgetter("id"))
            self._finished = True
            return
        received = _range_length(reply)
        if not 0 <= received - self._offset <= len(self._unconfirmed):
            raise TryLater(f"cannot {self._action}: Drive has lost its place in the upload")
        del self._unconfirmed[: received - self._offset]
        self._offset, self._offset_is_sure = received, True
