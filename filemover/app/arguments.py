"""Checks and resolves the names and dates that a user gives."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo

from filemover.errors import MoverError, suggest
from filemover.rules.rule import parse_moment


class Usage(MoverError):
    """A mistake in what the user has asked for."""


def is_rules_file(word: str) -> bool:
    return word.lower().endswith((".yaml", ".yml"))


def rules_named(groups: Mapping[str, str], wanted: Sequence[str]) -> list[str]:
    """Return the rules with a wanted name or group, or all rules if `wanted` is empty."""
    known = names_and_groups(groups)
    for name in wanted:
        if name not in known:
            as_file = is_rules_file(name) and f"for a file, write --rules {name}"
            raise Usage(f"there is no rule or group '{name}'", as_file or suggest(name, known))
    return [
        name
        for name, group in groups.items()
        if not wanted or {name, without_host(name), group} & {*wanted}
    ]


def names_and_groups(groups: Mapping[str, str]) -> set[str]:
    return {*groups, *filter(None, groups.values())}


def without_host(name: str) -> str:
    """Strip `@host`, which marks a rule that another host runs on its own folder."""
    return name.partition("@")[0]


def moment(text: str, option: str, zone: tzinfo | None) -> datetime:
    """Parse `text` as a date in `zone`, or as a duration before now."""
    try:
        given = parse_moment(text)
        if isinstance(given, datetime):
            return given.replace(tzinfo=given.tzinfo or zone).astimezone(zone)
    except (ValueError, OverflowError) as error:
        raise Usage(f"{option}: {error}") from None
    return datetime.fromtimestamp(time.time() - given, zone)
