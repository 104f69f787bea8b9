"""Finds destinations where several files go to one name, and only the last of them survives."""

import re
from collections.abc import Iterator

from filemover.engine.preview import OVERWRITE_REMEDY, may_lose_replaced
from filemover.rules.destination import Destination
from filemover.rules.rule import Rule
from filemover.steps.naming import Flatten, Rename
from filemover.text.patterns import Patterns
from filemover.text.templates import Template


def lossy_overwrites(rule: Rule) -> Iterator[str]:
    """Yield a warning for each such destination, as far as the rule alone shows it."""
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
    templates = [folder, *_new_names(rule, destination)]
    for step in (*rule.steps, *destination.steps):
        if isinstance(step, Rename):
            is_single = _names_one_file(rule.match) or _names_one_file(step.match)
            if not (is_single or _tells_files_apart(step.name) or _tells_sources_apart(folder)):
                return True
        elif isinstance(step, Flatten):
            if rule.recursive and not any(each and each.uses("source.dir") for each in templates):
                return True
        elif step.merges_names and not (
            _names_one_file(rule.match) or any(map(_tells_sources_apart, templates))
        ):
            return True
    return False


def _new_names(rule: Rule, destination: Destination) -> list[Template]:
    return [each.name for each in (*rule.steps, *destination.steps) if isinstance(each, Rename)]


def _names_one_file(patterns: Patterns | None) -> bool:
    if patterns is None or len(patterns.items) > 1:
        return False
    (pattern,) = patterns.items
    return not (pattern.is_regex or re.search(r"[*?\[{]", str(pattern)))


def _tells_files_apart(name: Template) -> bool:
    return name.uses("name", "stem") or _tells_sources_apart(name)


def _tells_sources_apart(template: Template | None) -> bool:
    """Return True if it holds the source's name, or a group that may stand for it."""
    fields = [field.name for field in template.fields] if template else []
    return any(each.startswith(("source.name", "source.stem", "match.")) for each in fields)
