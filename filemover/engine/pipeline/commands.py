"""Runs `before` and `after`, each at most once, however the process dies."""

from filemover.core.records import Hook
from filemover.engine.hashing import measured
from filemover.engine.pipeline.attempt import Attempt
from filemover.errors import InDoubt, MoverError, Stopping
from filemover.model import Item
from filemover.rules.location import format_location
from filemover.steps.command import Command
from filemover.system.processes import Program
from filemover.system.streams import drain, read_file
from filemover.text import names


def run_hook(attempt: Attempt, hook: Hook, command: Command, items: list[Item]) -> None:
    earlier = attempt.context.journal.commands.of(attempt.transfer.id, hook)
    for item in items:
        if earlier.get(item.member) is False:
            raise InDoubt(f"the {hook} command was cut short, and may have done its work")
        if item.member not in earlier:
            _run(attempt, hook, _program(attempt, hook, command, item), item)


def _program(attempt: Attempt, hook: Hook, command: Command, item: Item) -> Program:
    content = attempt.content
    if attempt.is_source(item) and content.pool.is_local:
        drain(content.open())
        path, size, md5 = attempt.transfer.source, content.size, content.md5
    else:
        spooled = attempt.spool(item)
        reader = measured(read_file(spooled))
        path, size, md5 = str(spooled), reader.size, reader.md5
    variables = {
        "FILEMOVER_RULE": attempt.context.name,
        "FILEMOVER_NAME": names.split(item.path)[1],
        "FILEMOVER_PATH": path,
        "FILEMOVER_SIZE": str(size),
        "FILEMOVER_MD5": md5 or "",
    }
    if hook == "after":
        variables["FILEMOVER_DESTINATIONS"] = "\n".join(
            format_location(each.connection, each.path)
            for each in attempt.deliveries.values()
            if each.role == "output" and _stems_from(each.member, item.member)
        )
    values = attempt.values(item)
    return command.program(values._replace(extra={**values.extra, "path": path}), variables)


def _stems_from(member: str, ancestor: str) -> bool:
    return not ancestor or names.below(ancestor, member) is not None


def _run(attempt: Attempt, hook: Hook, program: Program, item: Item) -> None:
    context, batch = attempt.context, attempt.batch
    commands, key = context.journal.commands, (attempt.transfer.id, hook, item.member)
    # A rule's commands run one at a time, as they did in the script that it replaces.
    with context.command_lock, context.journal.owners.command_lock(context.id):
        if context.engine.stopping.is_set():
            raise Stopping("filemover is stopping")
        with batch.commit():
            batch.save_content()
            commands.start(*key)
        try:
            program.run(lambda line: attempt.log_output(program.name, line))
        except InDoubt:
            raise
        except MoverError:
            with batch.commit():
                commands.end(*key, succeeded=False)
            raise
        with batch.commit():
            commands.end(*key, succeeded=True)
    context.log.info("ran", id=attempt.transfer.id, file=item.path, command=hook)
