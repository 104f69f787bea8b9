"""Uploads in blocks. A name's uncommitted blocks are the staged copy, which no reader can see."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from azure.storage.blob import BlobBlock, ContentSettings, StandardBlobTier

from filemover.backends.azure.container import IN_FLIGHT, Container
from filemover.backends.azure.failures import Archived
from filemover.backends.base import StartOver, Upload
from filemover.backends.media_types import media_type
from filemover.backends.parts import Body, Part, Spool, held_in_memory
from filemover.errors import NeedsOperator, NotFound
from filemover.model import CHUNK_SIZE

_USUAL_BLOCK = 8 * 2**20
_LARGEST_BLOCK = 4000 * 2**20
_MOST_BLOCKS = 50_000
_UPLOAD_NOTE = "filemover_upload"


def block_size(number: int, total: int | None) -> int:
    """Return the size of a block. If `total` is unknown, blocks grow so that any file fits."""
    if total is None:
        size = min(_USUAL_BLOCK << number // 5000, _LARGEST_BLOCK)
    else:
        size = max(_USUAL_BLOCK, -(-total // _MOST_BLOCKS))
    if number >= _MOST_BLOCKS or size > _LARGEST_BLOCK:
        raise NeedsOperator("the file is too large for Azure's 50,000 blocks", "split it")
    return size


class Blocks:
    """The blocks of one upload. Once all are sent, its `handle` has their size and number."""

    def __init__(self, container: Container, upload: Upload) -> None:
        self._container = container
        self._upload = upload
        self._blob = container.blob(upload.path)
        self._label = container.label(upload.path)
        self._mark = hashlib.sha256(upload.token.encode()).hexdigest()[:30]

    def _id(self, number: int) -> str:
        # All the ids at a name must have one length. This is the length that AzCopy's have.
        return f"{self._mark}{number:06}"

    def stage(self, chunks: Iterator[bytes]) -> None:
        upload = self._upload
        sizes = self.stored(upload.offset) if upload.offset else []
        if sum(sizes) != upload.offset:
            raise StartOver(f"the upload to {self._label} has lost blocks")
        if upload.size is not None and upload.size <= CHUNK_SIZE:
            part = held_in_memory(chunks)
            size, number = part.size, self._send_only(part)
        else:
            spool = Spool(chunks, upload)
            number = self._send_all(spool, len(sizes))
            size = spool.size
        if not number:
            # Azure refuses an empty block. This one is never committed, but shows what is staged.
            self._send_only(held_in_memory(iter([b"\0"])))
        upload.handle = f"{size} {number}"

    def _send_only(self, part: Part) -> int:
        if part.size:
            self._send(0, part, Body(part, self._upload.throttle))
        return int(part.size > 0)

    def _send_all(self, spool: Spool, first: int) -> int:
        """Send the rest of the content, and return how many blocks the upload then has."""
        upload = self._upload
        in_flight: deque[tuple[Future[None], Body]] = deque()

        def wait_until_at_most(limit: int) -> None:
            while len(in_flight) > limit:
                in_flight[0][0].result()
                in_flight.popleft()

        with ThreadPoolExecutor(IN_FLIGHT, "azure-block") as senders:
            try:
                for number in count(first):
                    if not spool.has_more:
                        break
                    part = spool.cut(block_size(number, upload.size))
                    wait_until_at_most(IN_FLIGHT - 1)
                    if upload.resumable:
                        upload.remember(upload)
                    body = Body(part, upload.throttle)
                    part.remove()  # Its space is freed when the body is closed.
                    in_flight.append((senders.submit(self._send, number, part, body), body))
                wait_until_at_most(0)
            finally:
                # After a failure, this breaks off the other requests.
                for _, body in in_flight:
                    body.close()
        return number

    def _send(self, number: int, part: Part, body: Body) -> None:
        def request() -> None:
            body.seek(0)
            md5 = bytearray.fromhex(part.md5)
            self._blob.stage_block(self._id(number), body, part.size, transactional_content_md5=md5)

        with body:
            self._container.send(f"write {self._label}", request)

    def _uncommitted(self) -> dict[str, int]:
        with suppress(NotFound, Archived):
            _, blocks = self._container.send(
                f"look at the upload to {self._label}",
                lambda: self._blob.get_block_list("uncommitted"),
            )
            return {block.id: block.size for block in blocks}
        return {}

    def stored(self, limit: int) -> list[int]:
        """Return the sizes of the full blocks that are there, up to a gap or to `limit` bytes."""
        found, sizes = self._uncommitted(), list[int]()
        while size := found.get(self._id(len(sizes))):
            limit -= size
            if limit < 0 or size != block_size(len(sizes), self._upload.size):
                break
            sizes.append(size)
        return sizes

    def staged_size(self) -> int | None:
        """Return the content's size, if all of it is staged and not yet committed."""
        if not self._upload.handle:
            return None
        size, number = map(int, self._upload.handle.split())
        return (
            size if self._uncommitted().keys() >= set(map(self._id, range(number or 1))) else None
        )

    def commit(self, **conditions: Any) -> None:
        """Make the blob from its blocks or, in one request, from content that was kept unsent."""
        upload, tier, blob = self._upload, self._container.tier, self._blob
        request: Callable[..., object]
        if part := upload.deferred:
            request = partial(blob.upload_blob, part.content, overwrite=True, validate_content=True)
        elif upload.handle:
            ids = map(self._id, range(int(upload.handle.split()[1])))
            request = partial(blob.commit_block_list, [BlobBlock(each) for each in ids])
        else:
            raise NotFound(f"nothing is staged for {self._label}")
        md5 = bytearray.fromhex(upload.md5) if upload.md5 else None
        properties = {
            "content_settings": ContentSettings(media_type(upload.path), content_md5=md5),
            "metadata": {_UPLOAD_NOTE: self._mark},
            "standard_blob_tier": StandardBlobTier(tier) if tier else None,
        }
        self._container.send_once(
            f"write {self._label}", partial(request, **properties, **conditions)
        )

    def is_committed(self) -> bool:
        with suppress(NotFound):
            found = self._container.send(f"look at {self._label}", self._blob.get_blob_properties)
            return found.metadata.get(_UPLOAD_NOTE) == self._mark
        return False
