"""Sets up the `before` and `after` commands for a transfer."""

from collections.abc import Iterator
from contextlib import contextmanager

from filemover.core.records import CommandKey
from filemover.engine.hashing import hash_stream
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.rule_context import RuleContext
from filemover.errors import InDoubt, Stopping
from filemover.model import Item
from filemover.rules.location import format_location
from filemover.steps.command import Command
from filemover.system.processes import Program
from filemover.system.streams import drain, read_file
from filemover.text import names


def programs_to_run(
    attempt: Attempt, key: CommandKey, command: Command, items: list[Item]
) -> Iterator[tuple[Item, Program]]:
    """Yield each item that still needs the command. Raise InDoubt if its run was cut short."""
    succeeded = attempt.context.journal.commands.of(attempt.transfer.id, key)
    for item in items:
        if succeeded.get(item.member) is False:
            raise InDoubt(f"the {key} command was cut short, and may have done its work")
        if item.member not in succeeded:
            yield item, _program(attempt, key, command, item)


def _program(attempt: Attempt, key: CommandKey, command: Command, item: Item) -> Program:
    content = attempt.content
    if attempt.is_source(item) and content.pool.is_local:
        drain(content.open())
        path, size, md5 = attempt.transfer.source, content.size, content.md5
    else:
        spooled = attempt.spool(item)
        reader = hash_stream(read_file(spooled))
        path, size, md5 = str(spooled), reader.size, reader.md5
    variables = {
        "FILEMOVER_RULE": attempt.context.name,
        "FILEMOVER_NAME": names.split(item.path)[1],
        "FILEMOVER_PATH": path,
        "FILEMOVER_SIZE": str(size),
        "FILEMOVER_MD5": md5 or "",
    }
    if key == "after":
        variables["FILEMOVER_DESTINATIONS"] = "\n".join(
            format_location(each.connection, each.path)
            for each in attempt.deliveries.values()
            if each.role == "output"
            and (not item.member or names.below(item.member, each.member) is not None)
        )
    values = attempt.values(item)
    return command.program(values._replace(extra={**values.extra, "path": path}), variables)


@contextmanager
def one_at_a_time(context: RuleContext) -> Iterator[None]:
    """Wait until no other thread or host is running a command of this rule."""
    with context.command_lock, context.journal.owners.command_lock(context.id):
        if context.engine.stopping.is_set():
            raise Stopping("filemover is stopping")
        yield
