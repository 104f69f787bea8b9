"""Uploads in several parts. The open multipart upload is the staged copy."""

import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, fields
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

from filemover.backends.base import StartOver, Upload
from filemover.backends.parts import Body, Part, Spool
from filemover.backends.s3.bucket import Bucket
from filemover.backends.s3.failures import Denied, Unsupported, UploadGone
from filemover.backends.s3.replies import Reply, confirms_removal
from filemover.errors import NeedsOperator, NotFound, ReplyLost, TryLater, Unreachable

PARTS_IN_FLIGHT = 4
FIRST_PART = 8 * 2**20
LARGEST_PART = 5 * 2**30
MOST_PARTS = 10_000
# An upload that starts more than this many seconds after `begun_at` is not taken for ours.
_BEGUN_WITHIN = 5
# The replies about an upload repeat its key in XML, which has no way to write these.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def part_size(number: int, total: int | None) -> int:
    """Return a part's size. It grows only if `total` is unknown: some stores want equal parts."""
    if total is None:
        size = FIRST_PART << (number - 1) // 1000
    else:
        # Larger parts cost the store less, but a break loses those in flight.
        usual = min(max(total // 32, FIRST_PART), 2 * FIRST_PART)
        size = max(usual, -(-total // MOST_PARTS))
    if number > MOST_PARTS or size > LARGEST_PART:
        raise NeedsOperator("the file is too large for S3's 10,000 parts", "split it")
    return size


@dataclass
class Handle:
    """The note by which any client or a later process can finish or abort an upload."""

    size: int = 0
    upload_id: str = ""
    etags: list[str] = field(default_factory=list)
    """The ETags of the parts, in order."""
    begun_at: float = 0.0
    """The store's time just before the upload was requested, until `upload_id` is known."""
    earlier_ids: list[str] = field(default_factory=list)
    """The other uploads to this key that were open at `begun_at`."""

    @classmethod
    def of(cls, upload: Upload) -> "Handle":
        noted = json.loads(upload.handle or "{}")
        # An older journal may have more.
        return cls(**{each.name: noted[each.name] for each in fields(cls) if each.name in noted})

    def attach(self, upload: Upload) -> None:
        upload.handle = json.dumps({name: value for name, value in vars(self).items() if value})


class Multipart:
    def __init__(self, bucket: Bucket, upload: Upload) -> None:
        self._bucket = bucket
        self._upload = upload
        self._key = upload.path
        self._url = bucket.url(upload.path)
        self._action = f"write {self._url}"

    def stage(self, spool: Spool, first: Part) -> None:
        if _NOT_IN_XML.search(self._key):
            raise NeedsOperator(
                f"the name {self._key!r} has a control character, which a large upload cannot have",
                "rename the file, for example with a rename step",
            )
        upload_id = self._begin()
        etags = self._send_parts(upload_id, spool, first, 1)
        Handle(spool.size, upload_id=upload_id, etags=etags).attach(self._upload)

    def resume(self, chunks: Iterator[bytes]) -> None:
        upload = self._upload
        upload_id, stored = Handle.of(upload).upload_id, self.stored_parts(upload.offset)
        if sum(part["Size"] for part in stored) != upload.offset:
            raise StartOver(f"the upload to {self._url} has lost parts")
        spool, etags = Spool(chunks, upload), [part["ETag"] for part in stored]
        if spool.has_more:
            number = len(stored) + 1
            first = spool.cut(part_size(number, upload.size))
            etags += self._send_parts(upload_id, spool, first, number)
        Handle(spool.size, upload_id=upload_id, etags=etags).attach(upload)

    def stored_parts(self, limit: int) -> list[Reply]:
        """Return the full parts that the store has, up to the first gap or to `limit` bytes."""
        stored: list[Reply] = []
        with suppress(UploadGone, NotFound, Denied, Unsupported):
            for number, part in enumerate(self._parts(Handle.of(self._upload).upload_id), 1):
                limit -= part["Size"]
                expected = number, part_size(number, self._upload.size)
                if limit < 0 or (part["PartNumber"], part["Size"]) != expected:
                    break
                stored.append(part)
        return stored

    def _parts(self, upload_id: str, **params: Any) -> Iterator[Reply]:
        action = f"look at the upload to {self._url}"
        while upload_id:
            page = self._bucket.send(
                "list_parts", action, Key=self._key, UploadId=upload_id, **params
            )
            yield from page.get("Parts", ())
            if not (page.get("IsTruncated") and page.get("Parts")):
                return
            params["PartNumberMarker"] = page["Parts"][-1]["PartNumber"]

    def _begin(self) -> str:
        self._remember(self._note_open_uploads())
        params = {"Key": self._key, **self._bucket.new_object_options(self._key)}
        try:
            reply = self._bucket.send("create_multipart_upload", self._action, once=True, **params)
        except ReplyLost as error:
            raise Unreachable(error.cause) from None  # The final name is not in doubt.
        upload_id: str = reply["UploadId"]
        self._remember(Handle(upload_id=upload_id))
        return upload_id

    def _remember(self, handle: Handle) -> None:
        handle.attach(self._upload)
        self._upload.remember(self._upload)

    def _note_open_uploads(self) -> Handle:
        """Return a handle that finds our upload even if its id never reaches the journal."""
        if not self._upload.blind:
            with suppress(Denied, Unsupported, NotFound):
                uploads, now = self._open_uploads()
                return Handle(begun_at=now, earlier_ids=[each["UploadId"] for each in uploads])
        return Handle()

    def _open_uploads(self) -> tuple[list[Reply], float]:
        """Return the open uploads to this key, and the store's time."""
        # The key sorts before all others that it is a prefix of, so one page is enough.
        reply = self._bucket.send(
            "list_multipart_uploads", f"list the uploads to {self._url}", Prefix=self._key
        )
        date = reply["ResponseMetadata"]["HTTPHeaders"].get("date")
        uploads = [each for each in reply.get("Uploads", ()) if each["Key"] == self._key]
        return uploads, parsedate_to_datetime(date).timestamp() if date else time.time()

    def _send_parts(self, upload_id: str, spool: Spool, part: Part, first: int) -> list[str]:
        etags: list[Future[str]] = []
        in_flight: dict[Future[str], Body] = {}

        def wait_until_at_most(limit: int) -> None:
            while len(in_flight) > limit:
                for finished in wait(in_flight, return_when=FIRST_COMPLETED).done:
                    del in_flight[finished]
                    finished.result()

        with ThreadPoolExecutor(PARTS_IN_FLIGHT, "s3-part") as senders:
            try:
                for number in count(first):
                    wait_until_at_most(PARTS_IN_FLIGHT - 1)
                    if self._upload.resumable:
                        self._upload.remember(self._upload)
                    body = Body(part, self._upload.throttle)
                    part.remove()  # Its space is freed when the body is closed.
                    etags.append(senders.submit(self._send, upload_id, number, part, body))
                    in_flight[etags[-1]] = body
                    if not spool.has_more:
                        break
                    part = spool.cut(part_size(number + 1, self._upload.size))
                wait_until_at_most(0)
            finally:
                # After a failure, this breaks off the other requests.
                for body in in_flight.values():
                    body.close()
        return [etag.result() for etag in etags]

    def _send(self, upload_id: str, number: int, part: Part, body: Body) -> str:
        params: dict[str, Any] = {"Key": self._key, "UploadId": upload_id, "PartNumber": number}
        with body:
            reply = self._bucket.send(
                "upload_part", self._action, Body=body, ContentMD5=part.content_md5, **params
            )
        return str(reply["ETag"])

    def has_parts(self, upload_id: str) -> bool:
        """Return True if the upload is still open and has a part."""
        try:
            return any(self._parts(upload_id, MaxParts=1))
        except (UploadGone, NotFound):
            return False

    def abort(self, handle: Handle) -> None:
        if upload_id := handle.upload_id or self._unjournalled_id(handle):
            action = f"abort the upload to {self._url}"
            with suppress(UploadGone, NotFound):
                reply = self._bucket.send(
                    "abort_multipart_upload", action, Key=self._key, UploadId=upload_id
                )
                if not confirms_removal(reply) and self.has_parts(upload_id):
                    raise TryLater(f"cannot {action}: the reply says OK, but it is still open")

    def _unjournalled_id(self, handle: Handle) -> str | None:
        """Return the id of the one empty upload that was begun just after `begun_at`.

        In any doubt it is left to the lifecycle rule: an upload without parts costs nothing.
        """
        if not handle.begun_at:
            return None
        candidates: list[str] = [
            each["UploadId"]
            for each in self._open_uploads()[0]
            if each["UploadId"] not in handle.earlier_ids
            and each["Initiated"].timestamp() <= handle.begun_at + _BEGUN_WITHIN
            and not self.has_parts(each["UploadId"])
        ]
        return candidates[0] if len(candidates) == 1 else None
