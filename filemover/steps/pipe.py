"""The step that passes content through a user's command."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import ClassVar

from filemover.model import Chunks, Item
from filemover.steps.base import Context, Step
from filemover.steps.command import Command
from filemover.system.streams import read_file
from filemover.text import names


class Pipe(Command, Step):
    """Passes the content through a command's standard input and output."""

    shorthand: ClassVar[str] = "run"

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        return [item._replace(open=partial(self._output, item, context), size=None)]

    def _output(self, item: Item, context: Context) -> Chunks:
        values = context.values(item)
        variables = {
            "FILEMOVER_RULE": values.extra["rule"],
            "FILEMOVER_NAME": names.split(item.path)[1],
        }
        spooled = context.spool(item) if self.uses_path else None
        if spooled:
            variables["FILEMOVER_PATH"] = str(spooled)
            values = values._replace(extra={**values.extra, "path": str(spooled)})
        program = self.program(values, variables)
        with closing(read_file(spooled) if spooled else item.open()) as chunks:
            ended = yield from program.stream(chunks, partial(context.log_output, program.name))
        ended.require_success()
