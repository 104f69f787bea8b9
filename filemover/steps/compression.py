"""What the compressed formats have in common: their suffixes, and the reading of their streams."""

from collections.abc import Callable, Mapping
from posixpath import splitext
from typing import NamedTuple, Protocol

from filemover.errors import BadContent
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.steps.base import PastLimit, judging, limited
from filemover.steps.deflate import FEED_SIZE
from filemover.system.streams import sliced


class Decompressor(Protocol):
    """A reader of one stream, as the modules for xz, bz2 and zstd have it."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class Format(NamedTuple):
    a_file: str
    """The words for such a file in a message, such as "an xz file"."""
    suffixes: Mapping[str, str]
    """Each suffix, with the one that the unpacked file gets. The first is the one written."""
    default_level: int
    highest_level: int
    compress: Callable[[Chunks, int], Chunks]
    decompressor: Callable[[], Decompressor]
    error: type[Exception]
    """What the decompressor raises for bad input."""

    def unpacked_path(self, path: str) -> str | None:
        """Return the path without this format's suffix, or None if it has no such suffix."""
        stem, suffix = splitext(path)
        inner = self.suffixes.get(suffix.lower())
        return None if inner is None else stem + inner

    def packed(self, item: Item, level: int) -> Item:
        """Return the item compressed, or unchanged if its suffix says that it is already."""
        if self.unpacked_path(item.path):
            return item
        suffix = next(iter(self.suffixes))
        return item.filtered(item.path + suffix, lambda chunks: self.compress(chunks, level))

    def unpacked(self, item: Item, max_size: int) -> Item:
        """Return the item decompressed, or unchanged if it lacks this format's suffix."""

        def decompress(chunks: Chunks) -> Chunks:
            with judging(chunks):
                yield from limited(self.decompress(chunks, item.path), max_size, item.path)

        path = self.unpacked_path(item.path)
        return item.filtered(path, decompress) if path else item

    def decompress(self, chunks: Chunks, path: str) -> Chunks:
        """Yield the content of one or more streams, which may be padded with zeros.

        The libraries' own file readers are not used, as some drop a later stream without a word.
        """
        stream = self.decompressor()
        problem = f"is damaged or is not {self.a_file}"
        for data in sliced(chunks, FEED_SIZE):
            while data or not (stream.eof or stream.needs_input):
                if stream.eof:
                    if not (data := data.lstrip(b"\0")):
                        break
                    stream = self.decompressor()
                    problem = "is damaged or has other data after its end"
                try:
                    content = stream.decompress(data, CHUNK_SIZE)
                except self.error as error:
                    raise _refusal(path, problem, str(error).rpartition(": ")[2]) from None
                if content:
                    yield content
                data = stream.unused_data if stream.eof else b""
        if not stream.eof:
            raise BadContent(f"{path} is cut short", "have it sent again")


def _refusal(path: str, problem: str, reason: str) -> BadContent:
    if "memory" in reason.lower():
        return PastLimit(
            f"{path} needs more than 128 MiB of memory to unpack",
            "have it packed with a smaller dictionary or window",
        )
    return BadContent(f"{path} {problem} ({reason})", "have it sent again")
