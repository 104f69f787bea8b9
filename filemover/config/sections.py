"""Splits a rules file into its top-level sections."""

from collections.abc import Sequence

from filemover.config.problems import Position, Problems
from filemover.config.tree import Items, Map
from filemover.config.validation import EXPECTED_MAP, unknown_key

SECTIONS = ("settings", "connections", "calendars", "defaults", "rules")
MAIN_KEYS = (*SECTIONS, "include")
INCLUDED_SECTIONS = ("connections", "defaults", "rules")


def read_sections(
    document: object, start: Position, allowed: Sequence[str], problems: Problems
) -> dict[str, Map]:
    """Return every section, with an empty map for one that the file lacks."""
    top = document if isinstance(document, Map) else Map(start)
    if start.file and document is not None and top is not document:
        problems.add(start, "this is not a rules file", "make include narrower, or move the file")
    sections = {name: Map(top.positions.get(name, start)) for name in SECTIONS}
    for key, value in top.items():
        position = top.positions[key]
        if key not in allowed:
            if not key.startswith("x-"):
                problems.add(position, _refusal(key, value, allowed))
        elif key not in SECTIONS or value is None:
            continue
        elif isinstance(value, Map):
            sections[key] = value.at(position)
        elif isinstance(value, Items) and key in ("rules", "connections"):
            remedy = "in place of each '-', write 'NAME:' with its keys indented below it"
            problems.explain(position, f"{key} go by name, not in a list", remedy)
        else:
            problems.explain(position, EXPECTED_MAP)
    return sections


def _refusal(key: str, value: object, allowed: Sequence[str]) -> str:
    if key in MAIN_KEYS:
        return f"an included file cannot have '{key}'; move this to the main rules file"
    if isinstance(value, Map) and "from" in value and "to" in value:
        return f"unknown key '{key}'; if it is a rule, indent it below 'rules:'"
    return unknown_key(key, list(allowed))
