"""What a run does about the transfers that a run with other `--set` values has found."""

from filemover.core.variables import as_options
from filemover.engine.rule_context import RuleContext
from filemover.text.names import printable


def log_left_alone(context: RuleContext) -> None:
    """Warn of the unfinished files that this run will not work on."""
    if not context.variables.values:
        return
    for stored, files, first in context.journal.transfers.unfinished_by_variables(context.id):
        if not context.variables.fit(stored):
            options = printable(as_options(stored))
            context.log.warning(
                "left_alone",
                files=files,
                cause=f"they were found by a run with {options}",
                remedy=f"run once with {options}, or retry or skip their ids, such as {first}",
            )
