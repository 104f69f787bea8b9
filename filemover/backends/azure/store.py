"""A container as a store. Blobs appear whole, so nothing ever has a temporary name."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from azure.core import MatchConditions
from azure.storage.blob import BlobProperties

from filemover.backends.azure.blocks import Blocks
from filemover.backends.azure.container import IN_FLIGHT, Container
from filemover.backends.azure.failures import (
    BlocksGone,
    ConditionFailed,
    Denied,
    NotConnected,
    ServerBusy,
    ServerError,
    require_azure,
)
from filemover.backends.azure.paths import problem_in, require_usable
from filemover.backends.base import Proof, RangeSource, Store, Upload
from filemover.backends.parts import held_in_memory
from filemover.errors import (
    AmbiguousReply,
    NameTaken,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import Chunks, Entry, Finding, Subfolder
from filemover.system.streams import sliced
from filemover.text import names

_MANY = 16
_CHUNKS_IN_A_RANGE = 4
_LEAST_WORTH_A_LISTING = 8
_LISTED_FOR_ONE_STAT = 10
_LONGEST_PAGE = 5000


def _entry(path: str, blob: BlobProperties) -> Entry:
    # Azure stores a blob's Content-MD5 unchecked, so that is no `md5`. Listings omit the quotes.
    return Entry(path, path, blob.size, blob.last_modified.timestamp(), blob.etag.strip('"'))


def _is_folder(blob: BlobProperties) -> bool:
    """Return True for a folder of a hierarchical namespace, or for a blob that marks a folder."""
    is_marked = (blob.metadata or {}).get("hdi_isfolder") == "true"
    return not blob.size and (is_marked or blob.name.endswith("/"))


def _is_one_of_many_small(upload: Upload) -> bool:
    """Return True if it pays to halve the requests, although a crash can then leave a doubt."""
    is_small = upload.size is not None and upload.size < upload.memory
    return is_small and upload.batch_size >= _MANY and not upload.throttle


def _if_match(stamp: str) -> dict[str, Any]:
    return {"etag": f'"{stamp}"', "match_condition": MatchConditions.IfNotModified}


class AzureStore(RangeSource, Store):
    def __init__(self, container: Container) -> None:
        self._container = container

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        prefix, client, token = folder and folder + "/", self._container.client, None
        lister = client.list_blobs if recursive else client.walk_blobs

        def next_page(token: str | None) -> tuple[Sequence[Any], str | None]:
            pages: Any = lister(prefix, include=["metadata"]).by_page(token)
            return tuple(next(pages)), pages.continuation_token

        while True:
            action = f"list {self._container.label(prefix)}"
            page, token = self._container.send(action, partial(next_page, token))
            for each in page:
                if not isinstance(each, BlobProperties):
                    if subfolder := each.name[:-1]:
                        yield Subfolder(subfolder)
                elif not _is_folder(each):
                    yield _entry(each.name, each)
            if not token:
                return

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        require_usable(path)
        container = self._container
        try:
            request = container.blob(path).get_blob_properties
            blob = container.send(f"look at {container.label(path)}", request)
        except NotFound:
            return None
        if _is_folder(blob):
            raise NameTaken(f"{container.label(path)} is a folder", "move it away")
        return _entry(path, blob)

    def free_names(self, paths: Sequence[str]) -> set[str]:
        usable = [path for path in paths if not problem_in(path)]
        if len(usable) < _LEAST_WORTH_A_LISTING:
            return set()
        prefix = os.path.commonprefix(usable)  # noqa: RUF071, a listing's prefix is no path
        limit = min(_LISTED_FOR_ONE_STAT * len(usable), _LONGEST_PAGE)

        def request() -> set[str]:
            listing = self._container.client.list_blob_names(
                name_starts_with=prefix, results_per_page=limit
            )
            pages: Any = listing.by_page()
            taken = set(next(pages))
            return set() if pages.continuation_token else set(usable) - taken

        return self._container.send(f"list {self._container.label(prefix)}", request)

    def read_from(self, entry: Entry, start: int) -> Chunks:
        require_usable(entry.path)
        label, size = self._container.label(entry.path), entry.size or 0
        step = _CHUNKS_IN_A_RANGE * self.chunk_size
        try:
            if start >= size:  # Azure refuses an empty range.
                request = self._container.blob(entry.path).get_blob_properties
                self._container.send(f"read {label}", partial(request, **_if_match(entry.stamp)))
            elif size - start <= step:
                yield from sliced([self._read_range(entry, start, size - start)], self.chunk_size)
            else:
                yield from sliced(self._read_ranges(entry, start, size, step), self.chunk_size)
        except ConditionFailed:
            raise SourceChanged(f"{label} has changed") from None

    def _read_ranges(self, entry: Entry, start: int, end: int, step: int) -> Chunks:
        ranges: deque[Future[bytes]] = deque()
        with ThreadPoolExecutor(IN_FLIGHT, "azure-range") as readers:
            for offset in range(start, end, step):
                length = min(step, end - offset)
                ranges.append(readers.submit(self._read_range, entry, offset, length))
                if len(ranges) == IN_FLIGHT:
                    yield ranges.popleft().result()
            while ranges:
                yield ranges.popleft().result()

    def _read_range(self, entry: Entry, offset: int, length: int) -> bytes:
        blob, action = self._container.blob(entry.path), f"read {self._container.label(entry.path)}"
        data = b""

        def take_body(response: Any) -> None:
            # Left to itself, the library waits out `timeout` again and again for a stalled body.
            nonlocal data
            require_azure(response)
            if response.http_response.status_code == 200:
                raise NeedsOperator(f"cannot {action}: its range was ignored", "check any proxy")
            if response.http_response.status_code == 206:
                data = response.http_response.internal_response.raw.read(decode_content=False)

        options = {"raw_response_hook": take_body, "decompress": False, **_if_match(entry.stamp)}
        self._container.send(action, partial(blob.download_blob, offset, length, **options))
        if len(data) != length:
            raise TryLater(f"cannot {action}: the store sent {len(data)} of {length} bytes")
        return data

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        require_usable(upload.path)
        if _is_one_of_many_small(upload):
            upload.deferred = held_in_memory(chunks)
        else:
            Blocks(self._container, upload).stage(chunks)
        upload.proof = Proof("content-md5")
        if upload.in_place:
            self.publish(upload)

    def resume_point(self, upload: Upload, limit: int) -> int:
        return sum(Blocks(self._container, upload).stored(limit))

    def staged(self, upload: Upload) -> Entry | None:
        if part := upload.deferred:
            size = None if part.was_sent else part.size
        else:
            size = Blocks(self._container, upload).staged_size()
        return None if size is None else Entry(upload.path, upload.path, size, 0, "")

    def publish(self, upload: Upload) -> None:
        blocks = Blocks(self._container, upload)
        if upload.deferred:  # If `staged` still found it, it could be delivered twice.
            upload.deferred = upload.deferred._replace(was_sent=True)
        try:
            self._commit(blocks, upload)
        except NotConnected:
            raise
        except ServerError as error:
            if upload.deferred and isinstance(error, ServerBusy):
                raise
            raise AmbiguousReply(error.cause) from None  # A recovery can use the blocks again.
        except Unreachable as error:
            raise ReplyLost(error.cause, error.remedy) from None
        except (ConditionFailed, BlocksGone) as error:
            # Without a proof this is a recovery, and the earlier request may have just landed.
            if upload.proof is None and blocks.staged_size() is None and blocks.is_committed():
                return
            if isinstance(error, ConditionFailed):
                raise NameTaken(f"{self._container.label(upload.path)} exists") from None
            if upload.proof is None:
                raise AmbiguousReply(error.cause) from None
            raise

    def _commit(self, blocks: Blocks, upload: Upload) -> None:
        if upload.replaces_stamp:
            with suppress(ConditionFailed, NotFound):  # If the old blob is gone, the name is free.
                return blocks.commit(**_if_match(upload.replaces_stamp))
        elif upload.replace:
            return blocks.commit()
        return blocks.commit(match_condition=MatchConditions.IfMissing)

    def is_published(self, upload: Upload) -> bool:
        return not upload.in_place and Blocks(self._container, upload).is_committed()

    def discard(self, upload: Upload) -> None:
        """Leave the blocks, since Azure has no abort. The next commit or a week drops them."""
        upload.deferred = None

    def delete(self, entry: Entry) -> None:
        require_usable(entry.path)
        label = self._container.label(entry.path)
        request = partial(self._container.blob(entry.path).delete_blob, **_if_match(entry.stamp))
        try:
            self._container.send_once(f"remove {label}", request)
        except ConditionFailed:
            if self.stat(entry.path) is None:
                raise NotFound(f"{label} is gone") from None
            raise SourceChanged(f"{label} has changed") from None

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Sequence[Finding]:
        # The trial upload would take any refusal for a lack of rights, and advise fewer checks.
        with suppress(Denied):
            self.stat(names.join(folder, "filemover-check"))
        return ()

    def close(self) -> None:
        self._container.client.close()
