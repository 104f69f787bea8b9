"""Predicts from the rule alone when a destination's file names repeat or collide."""

import re
from collections.abc import Iterator

from filemover.rules.destination import Destination
from filemover.rules.rule import Rule
from filemover.steps.naming import Flatten, Rename, Timestamp
from filemover.text.patterns import Patterns
from filemover.text.templates import Template, time_step

OVERWRITE_REMEDY = "add archive: true, set if_exists: rename, or give each file a name of its own"


def may_lose_replaced(rule: Rule, destination: Destination) -> bool:
    """Return True if a file replaced at the destination is in no source or archive either."""
    is_only_copy = rule.removes_source and not rule.archive
    # A bundle refuses to replace the only copy of its predecessor's members.
    return destination.if_exists == "replace" and is_only_copy and not rule.bundle


def may_replace_each_other(rule: Rule, destination: Destination) -> bool:
    """Return True if two source files can replace each other at the destination."""
    if destination.if_exists != "replace" or rule.bundle:
        return destination.if_exists == "replace" and not rule.is_numbered
    return any(
        not step.name.is_named_for_file if isinstance(step, Rename) else step.merges_names
        for step in (*rule.steps, *destination.steps)
    )


def seconds_between_names(rule: Rule, destination: Destination) -> int | None:
    """Return the seconds after which `{now}` gives a new name, or None if over a minute."""
    return min(filter(None, map(time_step, _time_formats(rule, destination))), default=None)


def _time_formats(rule: Rule, destination: Destination) -> Iterator[str]:
    steps = (*rule.output_steps, *destination.steps)
    yield from (step.format for step in steps if isinstance(step, Timestamp))
    for value in (destination.path.rest, *(value for step in steps for _, value in step)):
        if isinstance(value, Template):
            yield from (field.format for field in value.fields if field.name == "now")


def lossy_overwrites(rule: Rule) -> Iterator[str]:
    """Yield a warning for each destination where files overwrite each other and are lost."""
    lossy = [each for each in rule.to if may_lose_replaced(rule, each) and _merges(rule, each)]
    if any(not (each in lossy or each.match or each.exclude) for each in rule.to):
        return  # That destination keeps every file.
    for each in lossy:
        yield (
            f"several files can go to one name in {each.path}, where each replaces the one before, "
            f"and their sources are removed, so only the last survives; {OVERWRITE_REMEDY}"
        )


def _merges(rule: Rule, destination: Destination) -> bool:
    """Return True if the steps can give two source files the same path."""
    folder = destination.path.rest
    steps = (*rule.output_steps, *destination.steps)
    templates = [folder, *(step.name for step in steps if isinstance(step, Rename))]
    for step in steps:
        if isinstance(step, Rename):
            is_single = _names_one_file(rule.match) or _names_one_file(step.match)
            is_unique = any(map(_tells_sources_apart, (step.name, folder)))
            if not (is_single or is_unique or step.name.uses("name", "stem")):
                return True
        elif isinstance(step, Flatten):
            if rule.recursive and not any(each and each.uses("source.dir") for each in templates):
                return True
        elif step.merges_names and not (
            _names_one_file(rule.match) or any(map(_tells_sources_apart, templates))
        ):
            return True
    return False


def _names_one_file(patterns: Patterns | None) -> bool:
    if patterns is None or len(patterns.items) > 1:
        return False
    (pattern,) = patterns.items
    return not (pattern.is_regex or re.search(r"[*?\[{]", str(pattern)))


def _tells_sources_apart(template: Template | None) -> bool:
    """Return True if the template uses the source's name, or a group that may stand for it."""
    fields = [field.name for field in template.fields] if template else []
    return any(each.startswith(("source.name", "source.stem", "match.", "seq")) for each in fields)
