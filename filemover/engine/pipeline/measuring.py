"""Measures what a checksum file or a manifest can say about a file."""

import hashlib
from collections.abc import Collection
from contextlib import closing

from filemover.core.delivery import Delivery
from filemover.engine.pipeline.checksums import algorithm_of
from filemover.model import Chunks
from filemover.rules.destination import Destination


class Measures:
    """The digests and the number of lines of a stream, as far as they are wanted."""

    def __init__(self, wanted: Collection[str]) -> None:
        algorithms = sorted(each for each in wanted if each != "lines")
        self._digests = {each: hashlib.new(each, usedforsecurity=False) for each in algorithms}
        self._counts_lines = "lines" in wanted
        self._line_feeds = self._returns = 0
        self._last_byte = b"\n"

    def add(self, chunk: bytes) -> None:
        for digest in self._digests.values():
            digest.update(chunk)
        if self._counts_lines and chunk:
            self._line_feeds += chunk.count(b"\n")
            self._returns += chunk.count(b"\r")
            # In UTF-16, a zero byte follows the last line feed.
            self._last_byte = chunk.removesuffix(b"\0")[-1:] or self._last_byte

    def values(self) -> dict[str, str]:
        """Return each wanted value. A last line counts even if it has no line end."""
        values = {name: digest.hexdigest() for name, digest in self._digests.items()}
        if self._counts_lines:
            is_open = self._last_byte not in b"\r\n"
            values["lines"] = str((self._line_feeds or self._returns) + is_open)
        return values


def noting_measures(chunks: Chunks, delivery: Delivery, options: Destination) -> Chunks:
    """Pass an output on, and at its end note what its checksum file and manifest need."""
    if delivery.role != "output" or not (wanted := _wanted_at(options)):
        return chunks
    return _measuring(chunks, delivery, Measures(wanted))


def _wanted_at(options: Destination) -> set[str]:
    wanted = set(options.manifest.measures if options.manifest else ())
    return (wanted | {algorithm_of(options.checksum)} if options.checksum else wanted) - {"md5"}


def _measuring(chunks: Chunks, delivery: Delivery, measures: Measures) -> Chunks:
    with closing(chunks):
        for chunk in chunks:
            measures.add(chunk)
            yield chunk
    delivery.note_measures(measures.values())
