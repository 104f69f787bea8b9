"""A small `Context` on a temporary folder, to run steps without the engine."""

import itertools
import tempfile
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from pydantic import TypeAdapter

from filemover.model import CHUNK_SIZE, Item
from filemover.options import Scope
from filemover.rules.steps import Steps
from filemover.steps.base import apply_steps
from filemover.system.secrets import Vault
from filemover.text.templates import Values

NOW = datetime(2027, 1, 4, 6, 0, 1, tzinfo=UTC)
MTIME = datetime(2026, 12, 24, 18, 30, 10, tzinfo=UTC).timestamp()
_STEPS = TypeAdapter(Steps)


class FolderContext(ExitStack):
    """One attempt at the file `source_path`. Leaving it removes all that it handed out."""

    def __init__(self, source_path="", *, now=NOW, mtime=MTIME):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.output = []
        self._values = Values(now, source_path=source_path, mtime=mtime, extra={"rule": "test"})
        self._numbers = itertools.count()

    def values(self, item):
        return self._values._replace(path=item.path)

    def spool(self, item):
        path = self.scratch()
        with open(path, "wb") as file, closing(item.open()) as chunks:
            file.writelines(chunks)
        return path

    def scratch(self):
        return self.folder / str(next(self._numbers))

    def hold(self, resource):
        return self.enter_context(resource)

    def log_output(self, program, line):
        self.output.append((program, line))


def make_step(step, folder="."):
    """Build a step as a rules file in `folder` has it: "gzip", or {"gzip": {"level": "9"}}."""
    folder = Path(folder).absolute()
    scope = Scope(Vault(folder, folder / ".secrets.ini"), constants={"rule": "test"})
    return _STEPS.validate_python(step, context=scope)[0]


def make_item(name, content, piece=CHUNK_SIZE):
    def chunks():
        for start in range(0, len(content), piece):
            yield content[start : start + piece]

    return Item(name, chunks, len(content))


def read(item):
    return b"".join(item.open())


def run_step(step, name, content, folder=".", *, piece=CHUNK_SIZE, **times):
    """Apply a step, or a list of steps, to one file, and return {path: content}."""
    steps = [make_step(each, folder) for each in (step if isinstance(step, list) else [step])]
    with FolderContext(name, **times) as context:
        items = apply_steps(steps, make_item(name, content, piece), context)
        return {item.path: read(item) for item in items}
