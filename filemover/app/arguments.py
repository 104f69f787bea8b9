"""Checks and resolves the names and dates that a user gives."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from filemover.errors import MoverError, suggest
from filemover.text.dates import as_date, parse_moment

_LONGEST_REASON = 500
_DAYS_AGO = {"today": 0, "yesterday": 1}


class Usage(MoverError):
    """A mistake in what the user has asked for. Only `in_shell` may name a command's options."""

    def __init__(self, cause: str, remedy: str = "", *, in_shell: str = "") -> None:
        super().__init__(cause, remedy)
        self.in_shell = in_shell
        """The remedy on the command line, if it differs."""


class Unknown(Usage):
    """There is no such rule, connection or file, or the user may not know of it."""


def is_rules_file(word: str) -> bool:
    return word.lower().endswith((".yaml", ".yml"))


def rules_named(groups: Mapping[str, str], wanted: Sequence[str]) -> list[str]:
    """Return the rules with a wanted name or group, or all rules if `wanted` is empty."""
    known = names_and_groups(groups)
    for name in wanted:
        if name not in known:
            as_file = f"for a file, write --rules {name}" if is_rules_file(name) else ""
            cause = f"there is no rule or group '{name}'"
            raise Unknown(cause, suggest(name, known), in_shell=as_file)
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


def one_of(known: Collection[str], text: str, noun: str) -> str:
    word = text.strip().lower().replace("-", "_").replace(" ", "_")
    if word not in known:
        raise Usage(f"there is no {noun} '{text}'", suggest(word, known))
    return word


def checked_reason(text: str) -> str:
    if len(reason := " ".join(text.split())) > _LONGEST_REASON:
        raise Usage(f"the reason has over {_LONGEST_REASON} characters", "shorten it")
    return reason


def checked_id(number: int | None) -> int | None:
    """Return the nearest number that the journal can compare with an id."""
    return None if number is None else min(max(number, 0), 2**62)


def period(since: str, until: str, zone: tzinfo | None) -> tuple[float | None, float | None]:
    """Return a period's start and end, if given. An `until` without a time includes its day."""
    start = moment(since, "since", zone).timestamp() if since.strip() else None
    if not until.strip():
        return start, None
    last = moment(until, "until", zone)
    if as_date(_with_date(until, zone)):
        with suppress(OverflowError):
            last += timedelta(days=1)
    if start is not None and start >= last.timestamp():
        raise Usage(f"nothing is both since {since} and until {until}", "swap the two")
    return start, last.timestamp()


def _with_date(text: str, zone: tzinfo | None) -> str:
    days = _DAYS_AGO.get(text.strip().lower())
    return (
        text
        if days is None
        else str(datetime.fromtimestamp(time.time(), zone).date() - timedelta(days))
    )


def moment(text: str, field: str, zone: tzinfo | None) -> datetime:
    """Parse `text` as a date in `zone`, or as a duration before now."""
    try:
        given = parse_moment(_with_date(text, zone))
        if isinstance(given, datetime):
            return given.replace(tzinfo=given.tzinfo or zone).astimezone(zone)
    except (ValueError, OverflowError) as error:
        raise Usage(f"{field}: {error}") from None
    return datetime.fromtimestamp(time.time() - given, zone)


def assigned(assignments: list[str] | None) -> dict[str, str]:
    """Return the values of the `--set` options."""
    for text in assignments or ():
        if "=" not in text:
            raise Usage(f"--set {text} has no value", "write --set NAME=VALUE")
    return dict(text.split("=", 1) for text in assignments or ())
