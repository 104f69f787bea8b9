"""A step and a source, each as small as one can be. docs/extending.md explains them."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import ClassVar

from filemover.backends.base import Connection, Source, Traits
from filemover.errors import SourceChanged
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
    """Each file's name and text."""

    def connect(self) -> Source:
        return Notes({name: text.encode() for name, text in self.notes.items()})

    def address(self) -> str:
        return "notes"


class Notes(Source):
    def __init__(self, contents: dict[str, bytes]) -> None:
        self._contents = contents

    def list(self, folder: str, recursive: bool) -> Iterator[Entry]:
        return filter(None, map(self.stat, self._contents))

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        content = self._contents.get(path)
        if content is None:
            return None
        return Entry(path, path, len(content), 0, hashlib.sha256(content).hexdigest())

    def read(self, entry: Entry) -> Chunks:
        now = self.stat(entry.path)
        if now is None or now.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")
        yield self._contents[entry.path]
