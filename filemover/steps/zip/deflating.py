"""Compresses the members of a zip. A thread takes the small ones while the next are read."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from filemover.model import Chunks, Item
from filemover.steps.deflate import Deflater

_SMALL_SIZE = 32 * 1024
_GROUP_SIZE = 128
# So many random bytes have about 162 different values, and those of a text fewer than 100.
_SAMPLES, _VALUES_IF_RANDOM = 256, 148


class Deflated(NamedTuple):
    """A member. The deflater has its totals once the pieces have been read."""

    item: Item
    mtime: float
    deflater: Deflater
    pieces: Iterator[bytes]


def deflate_each(
    members: Iterable[tuple[Item, float]], level: int
) -> Generator[Deflated, None, None]:
    """Yield the members in order. Read the pieces of each before asking for the next."""
    group: list[Deflated] = []
    previous_group: Iterator[Deflated] = iter(())
    with ThreadPoolExecutor(1, "deflate") as thread:
        for item, mtime in members:
            with closing(item.open()) as chunks:
                start = _start_of(chunks)
                is_small = len(start) <= _SMALL_SIZE
                deflater = Deflater(0 if is_small and _looks_compressed(start) else level)
                content = iter([start]) if is_small else chain([start], chunks)
                group.append(Deflated(item, mtime, deflater, deflater.compress(content)))
                if not is_small:
                    yield from chain(previous_group, group)
                    group = []
            if len(group) == _GROUP_SIZE:
                running = thread.map(_compress_now, [group])
                yield from previous_group
                previous_group, group = chain.from_iterable(running), []
        yield from chain(previous_group, group)


def _start_of(chunks: Chunks) -> bytes:
    """Read all of a small file, or just enough to show that it is not small."""
    start = b""
    for chunk in chunks:
        if len(start := start + chunk) > _SMALL_SIZE:
            break
    return start


def _looks_compressed(content: bytes) -> bool:
    """Return True if evenly spread samples vary as random bytes do, so deflating would not pay."""
    samples = content[:: len(content) // _SAMPLES or 1][:_SAMPLES]
    return len(set(samples)) >= _VALUES_IF_RANDOM


def _compress_now(group: list[Deflated]) -> list[Deflated]:
    """Use up the pieces, except where storing them is too little work to hand to a thread."""
    return [it._replace(pieces=iter(list(it.pieces))) if it.deflater.level else it for it in group]
