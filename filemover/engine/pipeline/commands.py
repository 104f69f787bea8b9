"""Sets up the `before` and `after` commands for a transfer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from filemover.core.records import CommandKey
from filemover.engine.hashing import hash_stream
from filemover.engine.pipeline.attempt import Attempt, Failure
from filemover.engine.pipeline.unpacking import refuse_other_form
from filemover.engine.rule_context import RuleContext
from filemover.errors import InDoubt, SourceChanged, Stopping
from filemover.model import Item
from filemover.rules.location import LOCAL, format_location
from filemover.steps.command import Command
from filemover.system.processes import Program
from filemover.system.streams import drain, read_file
from filemover.text import names


class _File(NamedTuple):
    path: str
    size: int | None
    md5: str | None


def programs_to_run(
    attempt: Attempt, key: CommandKey, command: Command, items: list[Item]
) -> Iterator[tuple[Item, Program]]:
    """Yield each item that still needs the command. Raise InDoubt if its run was cut short."""
    succeeded = attempt.context.journal.commands.of(attempt.transfer.id, key)
    if succeeded and key == "after":
        refuse_other_form(succeeded, [item.member for item in items], "the after command")
    for item in items:
        if succeeded.get(item.member) is False:
            raise _cut_short(key)
        if item.member not in succeeded:
            with _local_file(attempt, item) as file:
                yield item, _program(attempt, key, command, item, file)


def keep_doubt(attempt: Attempt) -> None:
    """Add the failure for a command in doubt, if the attempt has ended before it came to that.

    Otherwise `skip --delivered`, meant for the command, would count the whole file as delivered.
    """
    context, transfer = attempt.context, attempt.transfer
    is_known = any(isinstance(each.error, InDoubt | Stopping) for each in attempt.failures)
    if context.rule.commands and not (is_known or transfer.outcome):
        for run in context.journal.commands.runs([transfer.id]):
            if run.state == "started":
                attempt.failures.append(Failure(run.command, None, _cut_short(run.command)))


def _cut_short(key: CommandKey) -> InDoubt:
    return InDoubt(f"the {key} command was cut short, and may have done its work")


def require_same_version(attempt: Attempt, item: Item) -> None:
    """Raise if the command's file is the source itself, and has changed since it was read."""
    if _is_local_source(attempt, item) and not attempt.transfer.is_generated:
        entry = attempt.stat_source()
        if entry is None or entry.stamp != attempt.content.entry.stamp:
            raise SourceChanged(f"{attempt.transfer.source} has changed")


def _is_local_source(attempt: Attempt, item: Item) -> bool:
    return attempt.is_source(item) and attempt.content.pool.is_local


@contextmanager
def _local_file(attempt: Attempt, item: Item) -> Iterator[_File]:
    """Yield a file with the item's content. If a command changes it, it is not used again."""
    content = attempt.content
    if _is_local_source(attempt, item):
        drain(content.open())
        yield _File(attempt.transfer.source, content.size, content.md5)
        return
    spooled, disk = attempt.spool(item), attempt.context.pool(LOCAL)
    reader, before = hash_stream(read_file(spooled)), disk.stat(str(spooled))
    yield _File(str(spooled), reader.size, reader.md5)
    if disk.stat(str(spooled)) != before:
        attempt.batch.spool.forget(item)
        if attempt.is_source(item):
            content.spooled = None


def _program(
    attempt: Attempt, key: CommandKey, command: Command, item: Item, file: _File
) -> Program:
    path, size, md5 = file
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
