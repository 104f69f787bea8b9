"""A bucket as a store. Objects appear whole, so nothing ever has a temporary name."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from botocore.exceptions import BotoCoreError
from urllib3.exceptions import HTTPError

from filemover.backends.base import Original, Proof, RangeSource, StartOver, Store, Upload
from filemover.backends.parts import Body, Part, Spool, held_in_memory
from filemover.backends.s3.bucket import Bucket
from filemover.backends.s3.failures import ConditionFailed, Denied, UploadGone, WrongBucket, explain
from filemover.backends.s3.multipart import Handle, Multipart, part_size
from filemover.backends.s3.part_copy import PartCopy
from filemover.backends.s3.replies import Reply, confirms_removal
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    MoverError,
    NameTaken,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import Chunks, Entry, Finding, Subfolder
from filemover.text import names

_LONGEST_KEY = 1024
_LEAST_WORTH_A_LISTING = 8
_TINY = 64 * 1024
_MD5_NOTE = "md5"


def _entry(key: str, size: int, described: Reply) -> Entry:
    etag = described["ETag"].strip('"')
    # A listing may give fractions of a second, which a HEAD never does.
    mtime = int(described["LastModified"].timestamp())
    # An ETag may only look like an MD5, and metadata may be wrong. If they agree, it is the MD5.
    md5 = etag if described.get("Metadata", {}).get(_MD5_NOTE) == etag else None
    return Entry(key, key, size, mtime, f"{size}:{mtime}:{etag}", md5)


def _etag(stamp: str) -> str:
    return stamp.split(":", 2)[-1]


def _version(entry: Entry) -> dict[str, Any]:
    return {"Key": entry.key, "IfMatch": f'"{_etag(entry.stamp)}"'}


def _marks_folder(listed: Reply) -> bool:
    return not listed.get("Size") and listed.get("Key", "").endswith("/")


def _is_listing(page: Reply) -> bool:
    if "IsTruncated" not in page or (page["IsTruncated"] and not page.get("NextContinuationToken")):
        return False
    objects = (each for each in page.get("Contents", ()) if not _marks_folder(each))
    return all(each.keys() >= {"Key", "Size", "ETag", "LastModified"} for each in objects)


def _key_problem(key: str) -> str | None:
    try:
        return "is over 1,024 bytes long" if len(key.encode()) > _LONGEST_KEY else None
    except UnicodeEncodeError:
        return "is not UTF-8"


def _fits_in_memory(upload: Upload) -> bool:
    limit = 0 if upload.throttle else min(upload.memory, _TINY)
    return upload.size is not None and upload.size < limit


def _drop_deferred(upload: Upload) -> None:
    upload.deferred.remove()
    upload.deferred = None


class S3Store(RangeSource, Store):
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        prefix = folder and folder + "/"
        action = f"list {self._bucket.url(prefix)}"
        params: dict[str, Any] = {} if recursive else {"Delimiter": "/"}
        while True:
            page = self._bucket.send("list_objects_v2", action, Prefix=prefix, **params)
            if not _is_listing(page):
                raise NeedsOperator(
                    f"cannot {action}: the reply is not a whole listing",
                    "check that endpoint_url names an S3 server, without the bucket",
                )
            for each in page.get("Contents", ()):
                if not _marks_folder(each):
                    yield _entry(each["Key"], each["Size"], each)
            for each in page.get("CommonPrefixes", ()):
                if subfolder := each["Prefix"][:-1]:
                    yield Subfolder(subfolder)
            if not page["IsTruncated"]:
                return
            params["ContinuationToken"] = page["NextContinuationToken"]

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        if _key_problem(path):
            return None
        try:
            reply = self._describe(path)
        except NotFound:
            return None
        return _entry(path, reply["ContentLength"], reply)

    def free_names(self, paths: Sequence[str]) -> set[str]:
        keys = [path for path in paths if not _key_problem(path)]
        if len(keys) < _LEAST_WORTH_A_LISTING:
            return set()
        first, prefix = min(keys), os.path.commonprefix(keys)  # noqa: RUF071, keys are no paths
        action = f"list {self._bucket.url(prefix)}"
        # One page covers the keys up to its last, or all keys if it is the only page.
        span: dict[str, Any] = {"StartAfter": first[:-1], "MaxKeys": 2 * len(keys)}
        page = self._bucket.send("list_objects_v2", action, Prefix=prefix, **span)
        taken = {each["Key"] for each in page.get("Contents", ())}
        is_whole, last = page.get("IsTruncated") is False, max(taken, default="")
        return {key for key in keys if key not in taken and (is_whole or key < last)}

    def _describe(self, key: str) -> Reply:
        action = f"look at {self._bucket.url(key)}"
        try:
            return self._bucket.send("head_object", action, Key=key)
        except NotFound:
            raise
        except NeedsOperator:
            # The refusal of a HEAD has no body, so it takes a GET to learn the cause.
            reply = self._bucket.send("get_object", action, Key=key)
            reply["Body"].close()
            return reply

    def read_from(self, entry: Entry, start: int) -> Chunks:
        url = self._bucket.url(entry.key)
        span: dict[str, Any] = {"Range": f"bytes={start}-"} if start else {}
        try:
            reply = self._bucket.send("get_object", f"read {url}", **_version(entry), **span)
        except ConditionFailed:
            raise SourceChanged(f"{url} has changed") from None
        with closing(reply["Body"]) as body:
            if reply["ETag"].strip('"') != _etag(entry.stamp):
                raise SourceChanged(f"{url} has changed")
            if start and not reply.get("ContentRange", "").startswith(f"bytes {start}-"):
                raise StartOver(f"the store does not send a range of {url}")
            received = start
            try:
                for chunk in body.iter_chunks(self.chunk_size):
                    received += len(chunk)
                    yield chunk
            except (BotoCoreError, HTTPError) as error:
                raise explain(error, f"read {url}") from None
        if received < (entry.size or 0):
            sent = f"{received} of its {entry.size} bytes"
            raise TryLater(f"cannot read {url}: the store sent {sent}")

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        if problem := _key_problem(upload.path):
            raise NeedsOperator(
                f"the name {upload.path!r} {problem}, which S3 does not allow",
                "rename the file, for example with a rename step",
            )
        if upload.offset:
            Multipart(self._bucket, upload).resume(chunks)
        elif _fits_in_memory(upload):
            upload.deferred = held_in_memory(chunks)
        else:
            limit = part_size(1, upload.size)
            spool = Spool(chunks, upload)
            first = spool.cut(limit)
            if spool.has_more:
                Multipart(self._bucket, upload).stage(spool, first)
            else:
                upload.deferred = first
        if upload.in_place:
            self.publish(upload)
        upload.proof = Proof("content-md5")

    def stage_copy(self, upload: Upload, original: Original) -> bool:
        return PartCopy(self._bucket, upload).stage_copy(original, _etag(original.entry.stamp))

    def resume_point(self, upload: Upload, limit: int) -> int:
        return sum(part["Size"] for part in Multipart(self._bucket, upload).stored_parts(limit))

    def staged(self, upload: Upload) -> Entry | None:
        if part := upload.deferred:
            return None if part.was_sent else Entry(upload.path, upload.path, part.size, 0, "")
        handle = Handle.of(upload)
        if handle.etags and Multipart(self._bucket, upload).has_parts(handle.upload_id):
            return Entry(upload.path, upload.path, handle.size, 0, "")
        return None

    def publish(self, upload: Upload) -> None:
        try:
            if upload.deferred:
                self._put(upload, upload.deferred)
            elif (handle := Handle.of(upload)).etags:
                self._complete(upload, handle)
            else:
                raise NotFound(f"nothing is staged for {self._bucket.url(upload.path)}")
        except ConditionFailed:
            raise NameTaken(f"{self._bucket.url(upload.path)} exists") from None

    def _put(self, upload: Upload, part: Part) -> None:
        options = self._bucket.new_object_options(upload.path) | {"Metadata": {_MD5_NOTE: part.md5}}
        try:
            with Body(part, upload.throttle) as body:
                self._write(upload, "put_object", Body=body, ContentMD5=part.content_md5, **options)
        except AmbiguousReply:
            upload.deferred = part._replace(was_sent=True)  # The engine may have it sent again.
            raise
        except ReplyLost:
            _drop_deferred(upload)  # If `staged` still found it, it would be delivered twice.
            raise
        _drop_deferred(upload)

    def _complete(self, upload: Upload, handle: Handle) -> None:
        parts = [{"PartNumber": n, "ETag": etag} for n, etag in enumerate(handle.etags, 1)]
        try:
            self._write(
                upload,
                "complete_multipart_upload",
                UploadId=handle.upload_id,
                MultipartUpload={"Parts": parts},
            )
        except UploadGone as error:
            # An earlier request, whose reply was lost, may have completed it only now.
            raise ReplyLost(error.cause) from None

    def _write(self, upload: Upload, operation: str, **params: Any) -> None:
        action = f"write {self._bucket.url(upload.path)}"
        if upload.replaces_stamp:
            with suppress(NotFound):  # If the old file is gone, the name must be free.
                self._replace(upload, operation, action, params)
                return
        check = None
        if upload.replaces_stamp or not upload.replace:
            params["IfNoneMatch"] = "*"
            if not (operation == "put_object" and self._bucket.has_conditional_put()):
                check = partial(self._require_free, upload.path)
        self._bucket.send(operation, action, once=True, check=check, Key=upload.path, **params)

    def _replace(self, upload: Upload, operation: str, action: str, params: dict[str, Any]) -> None:
        """Write over the version that the engine has seen, and over no other."""
        check = partial(self._require_version, upload.path, upload.replaces_stamp)
        send = partial(self._bucket.send, operation, action, once=True, check=check, **params)
        etag = _etag(upload.replaces_stamp)
        try:
            send(Key=upload.path, IfMatch=f'"{etag}"')
        except ConditionFailed:
            send(Key=upload.path, IfMatch=etag)  # Ceph 16 wants a PUT's ETag without quotes.

    def _require_version(self, key: str, stamp: str) -> None:
        found = self.stat(key)
        if found is None:
            raise NotFound(f"{self._bucket.url(key)} is gone")
        if found.stamp != stamp:
            raise ConditionFailed(key)

    def _require_free(self, key: str) -> None:
        """Raise if the key is in use. Some stores ignore a condition without saying so."""
        if self.stat(key):
            raise ConditionFailed(key)

    def discard(self, upload: Upload) -> None:
        if upload.deferred:
            _drop_deferred(upload)
        else:
            Multipart(self._bucket, upload).abort(Handle.of(upload))

    def delete(self, entry: Entry) -> None:
        url = self._bucket.url(entry.key)
        check = partial(self._require_version, entry.key, entry.stamp)
        try:
            reply = self._bucket.send(
                "delete_object", f"remove {url}", once=True, check=check, **_version(entry)
            )
        except ConditionFailed:
            raise SourceChanged(f"{url} has changed") from None
        left = None if confirms_removal(reply) else self.stat(entry.key)
        if left and left.stamp == entry.stamp:
            raise TryLater(f"cannot remove {url}: the reply says OK, but it is still there")

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        """Probe the permissions that a large upload needs and a small trial upload does not."""
        key = names.join(folder, ".filemover-check")
        no_upload: dict[str, Any] = {"Key": key, "UploadId": "none"}
        probes = (
            ("list_parts", "resume a large upload", no_upload),
            ("abort_multipart_upload", "clear away a failed upload", no_upload),
            ("list_multipart_uploads", "find an upload after a crash", {"Prefix": key}),
        )
        findings = []
        for operation, purpose, params in probes if writes else ():
            try:
                self._bucket.send(operation, f"{purpose} in {self._bucket.url(folder)}", **params)
            except Denied as error:
                findings.append(Finding(f"{error.cause}; {error.remedy}", is_error=False))
            except (LoginRefused, Unreachable, WrongBucket):
                raise  # With keys that may only write, no other request would show these.
            except MoverError:
                continue  # The usual answer is that there is no such upload.
        return findings
