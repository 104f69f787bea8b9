"""Applies a connection's `bandwidth` to any client."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, cast

from filemover.backends.base import Source, Store, Traits, Upload
from filemover.backends.throttle import Throttle
from filemover.errors import Stopping
from filemover.model import Chunks, Entry
from filemover.system.streams import sliced


class Throttled:
    """Paces the calls that carry content, and passes the others on."""

    def __init__(self, client: Source, traits: Traits, throttle: Throttle) -> None:
        client.chunk_size = throttle.piece
        self._client = cast("Store", client)
        self._traits = traits
        self._throttle = throttle

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def read(self, entry: Entry) -> Chunks:
        return self._paced(self._client.read(entry))

    def read_from(self, entry: Entry, start: int) -> Chunks:
        return self._paced(self._client.read_from(entry, start))

    def _paced(self, chunks: Chunks) -> Chunks:
        with closing(chunks):
            for piece in sliced(chunks, self._throttle.piece):
                # At a stop the reader decides whether to break off, or to finish at full speed.
                with suppress(Stopping):
                    self._throttle.spend(len(piece))
                yield piece

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        upload.throttle = throttle = self._throttle
        self._client.stage(upload, chunks if self._traits.sends_parts else throttle.paced(chunks))
