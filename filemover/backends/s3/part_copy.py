"""A multipart upload whose parts the store copies from one of its objects.

CopyObject would publish the object before it is verified. An open upload cannot be read back, so
each part is proved by its ETag, which is its MD5 unless KMS encrypts it.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from filemover.backends.base import Original, Proof
from filemover.backends.s3.multipart import (
    FIRST_PART,
    LARGEST_PART,
    PARTS_IN_FLIGHT,
    Handle,
    Multipart,
    part_size,
)
from filemover.backends.s3.replies import is_from_amazon
from filemover.errors import TryLater
from filemover.model import CHUNK_SIZE
from filemover.system.streams import blocks, md5_of


class _Span(NamedTuple):
    start: int
    size: int
    md5: str


class PartCopy(Multipart):
    def stage_copy(self, original: Original, etag: str) -> bool:
        """Copy the object with this ETag. Return False if an upload is the better way."""
        # A smaller upload is one request, and needs none of the permissions for parts.
        if original.size <= FIRST_PART or not self._is_safe_and_provable(original):
            return False
        upload_id = self._begin()
        parts: list[Future[str]] = []
        with ThreadPoolExecutor(PARTS_IN_FLIGHT, "s3-part") as threads:
            for number, span in enumerate(_spans(original), 1):
                if len(parts) >= PARTS_IN_FLIGHT:
                    parts[-PARTS_IN_FLIGHT].result()
                original.check_stop()
                source = original.entry.key, etag
                parts.append(threads.submit(self._copy, upload_id, number, span, *source))
        etags = [part.result() for part in parts]
        Handle(original.size, upload_id=upload_id, etags=etags).attach(self._upload)
        self._upload.proof = Proof("server-md5")
        return True

    def _is_safe_and_provable(self, original: Original) -> bool:
        key, options = original.entry.key, self._bucket.new_object_options(self._key)
        source = self._bucket.send("head_object", f"look at {self._bucket.url(key)}", Key=key)
        if not is_from_amazon(source):
            return False  # A part's copy can crash Ceph 16, and a proxy can hide that it is Ceph.
        # The source most likely has the bucket's default encryption.
        uses_kms = "kms" in (source | options).get("ServerSideEncryption", "")
        return not uses_kms and (original.content is not None or original.size <= LARGEST_PART)

    def _copy(self, upload_id: str, number: int, span: _Span, key: str, etag: str) -> str:
        action = f"copy {self._bucket.url(key)}"
        reply = self._bucket.send(
            "upload_part_copy",
            action,
            Key=self._key,
            UploadId=upload_id,
            PartNumber=number,
            CopySource={"Bucket": self._bucket.name, "Key": key},
            CopySourceIfMatch=f'"{etag}"',
            CopySourceRange=f"bytes={span.start}-{span.start + span.size - 1}",
        )
        copied: str = reply.get("CopyPartResult", {}).get("ETag", "")
        if copied.strip('"') != span.md5:
            raise TryLater(f"cannot {action}: the ETag of part {number} is not its MD5")
        return copied


def _spans(original: Original) -> Iterator[_Span]:
    """Yield the parts. Without the content, only the MD5 of the whole is known."""
    if not original.content:
        yield _Span(0, original.size, original.md5)
        return
    chunks_each = math.ceil(part_size(1, original.size) / CHUNK_SIZE)
    step = chunks_each * CHUNK_SIZE
    with closing(original.content()) as content:
        chunks = blocks(content, CHUNK_SIZE)
        for start in range(0, original.size, step):
            size = min(step, original.size - start)
            yield _Span(start, size, md5_of(islice(chunks, chunks_each)))
