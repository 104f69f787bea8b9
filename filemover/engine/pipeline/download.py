"""Saves a large remote source in the state folder as it is read, so the download can resume.

The copy has a row among the deliveries, so the code that discards staged copies discards it too.
"""

import os
import shutil
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from filemover.backends.base import StartOver, Upload
from filemover.backends.renaming import TEMPORARY_PREFIX, staging_path
from filemover.core.delivery import Delivery, DeliveryKey
from filemover.core.transfer import Transfer
from filemover.engine.content import Fetch, SourceContent
from filemover.engine.hashing import HashingReader
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.checkpoints import Checkpoints, resume_read
from filemover.engine.pipeline.spool import write_item
from filemover.journal.journal import Journal
from filemover.model import Chunks, Item
from filemover.rules.location import LOCAL
from filemover.system.streams import drain, read_file

# The journal lives on the same disk.
_ROOM_TO_LEAVE = 2**30


def _folder(journal: Journal) -> Path:
    return journal.spool.with_name("downloads")


def sweep(journal: Journal) -> None:
    """Remove the copies whose rows are gone, as when another host has finished the file."""
    for file in _folder(journal).glob(TEMPORARY_PREFIX + "*.part"):
        number = file.stem.removeprefix(TEMPORARY_PREFIX)
        rows = journal.deliveries.of([int(number)] if number.isdecimal() else [])
        if not any(each.role == "download" for each in rows):
            file.unlink(missing_ok=True)


class Download:
    """A `Resumer`. If the disk is full or fails, the source is read without being saved."""

    def __init__(
        self,
        batch: Batch,
        transfer: Transfer,
        content: SourceContent,
        resumables: dict[DeliveryKey, Delivery],
        on_whole: Callable[[Path], None],
    ) -> None:
        self._on_whole = on_whole
        self._batch = batch
        self._content = content
        self._resumables = resumables
        self._log = partial(batch.context.log.info, id=transfer.id, file=transfer.path)
        token = str(transfer.id)
        path = str(_folder(batch.context.journal) / token)
        row = Delivery(transfer.id, "download", "", "download", transfer.rule, LOCAL, path, token)
        self._row = resumables.get(row.key, row)
        self._file = Path(staging_path(Upload(path, token)))
        self._busy = threading.Lock()
        self._is_whole = False

    @staticmethod
    def can_use(content: SourceContent) -> bool:
        return content.pool.traits.resumes and not content.pool.is_local

    def write(self, path: Path, item: Item, *, is_source: bool) -> None:
        """Write the source, or an item that is made from it, to `path`."""
        with suppress(StartOver):  # The saved part is gone by then, so the second read is whole.
            if not (is_source and self._link(path)):
                write_item(path, item)
            return
        write_item(path, item)

    def _link(self, path: Path) -> bool:
        """Finish the download and link it to `path`. Return False if that cannot be done."""
        with suppress(OSError):
            if self._has_room():
                drain(self._content.open())
                if self._is_whole:
                    os.link(self._file, path)
                    return True
        return False

    def __call__(self, fetch: Fetch, reader: HashingReader) -> Chunks:
        if not self._busy.acquire(blocking=False):
            yield from fetch(0)
            return
        try:
            yield from self._read(fetch, reader)
        except StartOver as error:
            self._drop()
            self._log("restarted", cause=error.cause)
            raise
        finally:
            self._busy.release()

    def _read(self, fetch: Fetch, reader: HashingReader) -> Chunks:
        if self._is_whole:
            return read_file(self._file)
        new_checkpoints = partial(Checkpoints, self._batch, self._content, self._row, reader)
        checkpoints = new_checkpoints()
        if 0 < checkpoints.offset <= self._size():
            offset = checkpoints.offset
            self._log("resumed", kept=offset)
            whole = resume_read(self._content, read_file(self._file), offset, fetch, reader)
            return self._save(checkpoints.checked(whole), checkpoints, reader)
        self._drop()
        if not self._has_room():
            return fetch(0)
        self._resumables[self._row.key] = self._row
        self._batch.commits.commit_hidden_names([self._row])
        return self._save(fetch(0), new_checkpoints(), reader)

    def _save(self, chunks: Chunks, checkpoints: Checkpoints, reader: HashingReader) -> Chunks:
        offset, is_saving = checkpoints.offset, True
        with closing(chunks):
            try:
                for chunk in chunks:
                    if is_saving and checkpoints.is_due:
                        checkpoints.save()
                    if is_saving and reader.position + len(chunk) > offset:
                        is_saving = self._write(chunk, reader.position)
                    yield chunk
            finally:
                if is_saving:
                    checkpoints.note()
        if is_saving:
            self._is_whole = True
            self._on_whole(self._file)

    def _write(self, chunk: bytes, offset: int) -> bool:
        with suppress(OSError):
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                if self._has_room() and os.pwrite(descriptor, chunk, offset) == len(chunk):
                    return True
            finally:
                os.close(descriptor)
        self._drop()
        return False

    def _size(self) -> int:
        with suppress(OSError):
            return self._file.stat().st_size
        return 0

    def _has_room(self) -> bool:
        missing = (self._content.size or 0) - self._size()
        with suppress(OSError):
            return shutil.disk_usage(self._file.parent.parent).free >= missing + _ROOM_TO_LEAVE
        return False

    def _drop(self) -> None:
        self._row.note_progress("")
        with suppress(OSError):
            self._file.parent.mkdir(0o700, exist_ok=True)
            self._file.unlink(missing_ok=True)
            sweep(self._batch.context.journal)
