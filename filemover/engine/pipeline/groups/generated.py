"""Keeps the file of a bundle or manifest in the state folder, until it has gone everywhere.

Once one destination has a bundle, the others must get the same, whatever becomes of its members.
The file needs no flush: if it is lost, or is on another host, it is made again.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from filemover.engine.content import SourceContent
from filemover.engine.hashing import HashingReader
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.registration import packing_hash
from filemover.errors import MoverError, os_errors
from filemover.journal.journal import Journal
from filemover.model import Chunks, Item
from filemover.rules.location import LOCAL
from filemover.system.streams import md5_of, read_file, write_file
from filemover.text import names


def _file(attempt: Attempt, name: str) -> Path:
    """Return the file's path. It keeps the extension, since commands may depend on that."""
    transfer = attempt.transfer
    # A file that was made before the rule got its password or its `encrypt` must not be found.
    stem = f"{transfer.origin}-{transfer.id}-{packing_hash(attempt.context.rule)}"
    folder = attempt.context.journal.bundles / str(transfer.id)
    return folder / f"{stem}{names.split_extension(name)[1]}"


def write(attempt: Attempt, name: str, chunks: Chunks) -> HashingReader:
    path, reader = _file(attempt, name), HashingReader()
    with os_errors(f"make the folder {path.parent}"):
        path.parent.parent.mkdir(0o700, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
    write_file(path, reader.read(chunks))
    return reader


def is_kept(attempt: Attempt) -> bool:
    """Return True if the file that an earlier attempt made is here, and whole."""
    with suppress(MoverError):
        return md5_of(read_file(_file(attempt, attempt.transfer.path))) == attempt.transfer.md5
    return False


def use(attempt: Attempt, name: str, size: int | None, md5: str | None, mode: int | None) -> Item:
    """Make the file the attempt's source, and return it as an item."""
    context, transfer, path = attempt.context, attempt.transfer, _file(attempt, name)
    transfer.note_generated(str(path), name, size, md5, mode)
    with attempt.batch.lazy_commit():
        context.journal.transfers.save([transfer])
    attempt.forget_values()
    attempt.content = SourceContent(context, context.pool(LOCAL), transfer.entry, md5)
    attempt.content.spooled = path
    is_private = mode is not None and not (mode & 0o004 or context.source.is_local)
    return Item(name, attempt.content.open, size, private=is_private)


def drop_unless_needed(attempt: Attempt) -> None:
    if attempt.transfer.outcome or not attempt.is_exposed:
        shutil.rmtree(_file(attempt, "").parent, ignore_errors=True)


def sweep(journal: Journal) -> None:
    """Remove the files of transfers that an operator, or another host, has ended."""
    for folder in journal.bundles.glob("[0-9]*"):
        transfer = journal.transfers.get(int(folder.name)) if folder.name.isdecimal() else None
        if not transfer or transfer.outcome:
            shutil.rmtree(folder, ignore_errors=True)
