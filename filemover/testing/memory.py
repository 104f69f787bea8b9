"""A store that keeps its files in memory: the smallest backend that passes the whole contract."""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import ClassVar, NamedTuple
from uuid import uuid4

from filemover.backends.base import Connection, Traits, Upload
from filemover.backends.renaming import RenamingStore, staging_path
from filemover.errors import NotFound, SourceChanged
from filemover.model import Chunks, Entry, Subfolder
from filemover.system.streams import sliced
from filemover.testing.site import StoreSite, make_connection
from filemover.text import names


class _File(NamedTuple):
    content: bytes
    mtime: float
    stamp: str
    md5: str

    def entry(self, path: str) -> Entry:
        return Entry(path, path, len(self.content), self.mtime, self.stamp, self.md5)


_volumes: defaultdict[str, dict[str, _File]] = defaultdict(dict)
_lock = threading.Lock()
_versions = count()


def _new_file(content: bytes) -> _File:
    md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()
    return _File(content, time.time(), str(next(_versions)), md5)


class MemoryConnection(Connection):
    """Files in this process's memory. Folders exist only as parts of paths."""

    traits: ClassVar[Traits] = Traits()

    volume: str = "default"
    """Connections with the same volume share their files."""

    def connect(self) -> "MemoryStore":
        return MemoryStore(self.volume)

    def address(self) -> str:
        return f"memory://{self.volume}"


class MemoryStore(RenamingStore):
    def __init__(self, volume: str) -> None:
        self._files = _volumes[volume]

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        subfolders = set()
        for path, file in self._files.copy().items():
            name, slash, _ = (names.below(folder, path) or "").partition("/")
            if slash:
                subfolders.add(Subfolder(names.join(folder, name)))
            elif name:
                yield file.entry(path)
        yield from sorted(subfolders)

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        file = self._files.get(path)
        return file.entry(path) if file else None

    def read(self, entry: Entry) -> Chunks:
        file = self._file(entry.path)
        if file.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")
        yield from sliced([file.content], self.chunk_size)

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        file = _new_file(b"".join(chunks))
        with _lock:
            if upload.in_place and not upload.replace:
                self._require_free(upload.path)
            self._files[staging_path(upload)] = file

    def resume_point(self, upload: Upload, limit: int) -> int:
        return 0  # A broken `stage` keeps nothing.

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        with _lock:
            file = self._file(old)
            if not replace:
                self._require_free(new)
            self._files[new] = file
            del self._files[old]

    def unlink(self, path: str) -> None:
        with _lock:
            self._file(path)
            del self._files[path]

    def _file(self, path: str) -> _File:
        if (file := self._files.get(path)) is None:
            raise NotFound(f"{path} is gone")
        return file


class MemorySite(StoreSite):
    """Direct access to a volume. By default, to a new and empty one."""

    def __init__(self, volume: str = "") -> None:
        self.volume = volume or uuid4().hex
        self._files = _volumes[self.volume]

    def connection(self) -> MemoryConnection:
        return make_connection(MemoryConnection, volume=self.volume)

    def put(self, path: str, content: bytes) -> None:
        self._files[path] = _new_file(content)

    def take(self, path: str) -> None:
        del self._files[path]

    def files(self) -> dict[str, bytes]:
        return {path: file.content for path, file in self._files.copy().items()}

    def clear(self) -> None:
        """Remove every file, to free the memory."""
        self._files.clear()
