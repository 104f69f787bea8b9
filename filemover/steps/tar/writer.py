"""A tar archive of any number of members, written in one pass.

`tarfile` makes the headers. Its own writer pushes bytes to a file, and remembers every member.
"""

import tarfile
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from filemover.errors import SourceChanged, os_errors
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.system.streams import blocks, read_file


def write_tar(members: Iterable[tuple[Item, float]], spool: Callable[[Item], Path]) -> Chunks:
    """Yield an archive of items, each under its path and with its modification time.

    One item is open at a time, and the same members give the same bytes. A header states its
    member's size, so an item of unknown size is read from the file that `spool` makes of it.
    """
    with closing(_archive(members, spool)) as pieces:
        yield from filter(None, blocks(pieces, CHUNK_SIZE))


def _archive(members: Iterable[tuple[Item, float]], spool: Callable[[Item], Path]) -> Chunks:
    for item, mtime in members:
        header = tarfile.TarInfo(item.path)
        header.mtime, header.mode = max(int(mtime), 0), 0o640 if item.private else 0o644
        if item.size is None:
            path = spool(item)
            with os_errors(f"read the spool file {path}"):
                header.size = path.stat().st_size
            yield from _member(header, partial(read_file, path))
        else:
            header.size = item.size
            yield from _member(header, item.open)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(header: tarfile.TarInfo, open_content: Callable[[], Chunks]) -> Chunks:
    # GNU's format takes any size and any bytes in a name, with no second header for most.
    yield header.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
    size = 0
    with closing(open_content()) as chunks:
        for chunk in chunks:
            size += len(chunk)
            yield chunk
    if size != header.size:
        raise SourceChanged(f"{header.name} had {size:,} bytes, not the {header.size:,} listed")
    yield bytes(-size % tarfile.BLOCKSIZE)
