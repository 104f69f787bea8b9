"""A step and a source, each as small as one can be. docs/extending.md explains them."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import ClassVar

from filemover.backends.base import Connection, Source, Traits
from filemover.errors import NotFound, SourceChanged
from filemover.model import Chunks, Entry, Item
from filemover.steps.base import Context, Step


class Crlf(Step):
    """Ends every line as Windows does."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        return [item.filtered(item.path, _with_crlf)]


def _with_crlf(chunks: Chunks) -> Chunks:
    for chunk in chunks:
        yield chunk.replace(b"\r", b"").replace(b"\n", b"\r\n")


class NotesConnection(Connection):
    """Files whose text stands in the rules file."""

    traits: ClassVar[Traits] = Traits(writable=False)

    notes: dict[str, str]
    """Each file's path and text."""

    def connect(self) -> Source:
        return Notes(self.notes)

    def address(self) -> str:
        return "notes"


class Notes(Source):
    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts

    def list(self, folder: str, recursive: bool) -> Iterator[Entry]:
        prefix = folder and f"{folder}/"
        for path, text in self._texts.items():
            if path.startswith(prefix) and (recursive or "/" not in path.removeprefix(prefix)):
                yield _entry(path, text)

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        return _entry(path, self._texts[path]) if path in self._texts else None

    def read(self, entry: Entry) -> Chunks:
        now = self.stat(entry.path)
        if now is None:
            raise NotFound(f"{entry.path} is gone")
        if now.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")
        yield self._texts[entry.path].encode()


def _entry(path: str, text: str) -> Entry:
    content = text.encode()
    return Entry(path, path, len(content), 0, hashlib.sha256(content).hexdigest())
