"""What can be told about a destination's file names from the rule alone."""

from collections.abc import Iterator

from filemover.rules.destination import Destination
from filemover.rules.rule import Rule
from filemover.steps.naming import Rename, Timestamp
from filemover.text.templates import Template, time_step


def may_replace_each_other(rule: Rule, destination: Destination) -> bool:
    """Return True if different source files can get one name there, under `replace`."""
    return destination.if_exists == "replace" and any(
        not step.name.is_named_for_file if isinstance(step, Rename) else step.merges_names
        for step in (*rule.steps, *destination.steps)
    )


def seconds_between_names(rule: Rule, destination: Destination) -> int | None:
    """Return how often `{now}` gives a new name there, if that is at least each minute."""
    return min(filter(None, map(time_step, _time_formats(rule, destination))), default=None)


def _time_formats(rule: Rule, destination: Destination) -> Iterator[str]:
    steps = (*rule.steps, *destination.steps)
    yield from (step.format for step in steps if isinstance(step, Timestamp))
    for value in (destination.path.rest, *(value for step in steps for _, value in step)):
        if isinstance(value, Template):
            yield from (field.format for field in value.fields if field.name == "now")
