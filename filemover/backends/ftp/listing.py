"""The parsers of listings: MLSD's facts, and LIST as Unix, IIS and IBM i servers write it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from filemover.backends.ftp.replies import TruncatedListing

Kind = Literal["file", "folder", "other"]

_FACTS = re.compile(r"((?:[^ =;]+=[^;]*;)+) (.+)", re.DOTALL)
_UNIX = re.compile(
    r"([-a-zD])([-a-zA-Z]{9})\S? +(?:\S+ +){1,5}?(\d+) +"
    r"([^\d ]+ +\d\d? (?: \d{4}|\d{4} ?| ?\d\d?:\d\d)|\d{4}-\d\d-\d\d \d\d:\d\d) (.+)",
    re.DOTALL,
)
_IIS = re.compile(
    r"(\d\d-\d\d-\d{2,4} +\d\d:\d\d(?:[AP]M)?) +(?:<([A-Z]+)> +|(\d+) )(.+)", re.DOTALL
)
# A member of a database file has neither size nor time. The order of a date's parts varies.
_IBM_I = re.compile(
    r"(?:\S+)? +(?:(\d+) +(\d[\d/.-]{5,9} +\d\d[:.]\d\d[:.]\d\d) +)?\*([A-Z]{3,7}) +(\S.*)",
    re.DOTALL,
)
_IBM_I_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("STMF", "DSTMF", "DOC", "MEM"), "file"),
    **dict.fromkeys(("DIR", "DDIR", "FLR", "LIB"), "folder"),
}
_OCTAL = re.compile(r"(0o)?[0-7]+")
_FILLER = re.compile(r"(total \d+)?")
_EXACT_TIME = re.compile(r"\d{14}")
_TIME_FORMATS = (
    "%Y%m%d%H%M%S",
    "%b %d %Y",
    "%Y-%m-%d %H:%M",
    *(f"%m-%d-{year} {time}" for year in ("%y", "%Y") for time in ("%I:%M%p", "%H:%M")),
)


class Listed(NamedTuple):
    name: str
    kind: Kind
    size: int | None
    time: str
    """The modification time as the server wrote it."""
    mode: int | None = None


def exact_time(text: str) -> str:
    """Return the `YYYYMMDDhhmmss` that starts `text`, or ''. Fractions vary between commands."""
    found = _EXACT_TIME.match(text)
    return found[0] if found else ""


def seconds(time: str, now: datetime) -> float:
    """Return a listed time as a timestamp, taking it as UTC, or 0 if it cannot be parsed."""
    for form in _TIME_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(time, form).replace(tzinfo=UTC).timestamp()
    # The year is left out for recent files. The server's zone may be a day ahead.
    for year in (now.year + 1, now.year, now.year - 1):
        with suppress(ValueError):
            moment = datetime.strptime(f"{year} {time}", "%Y %b %d %H:%M").replace(tzinfo=UTC)
            if moment <= now + timedelta(days=2):
                return moment.timestamp()
    return 0.0


def parse(
    lines: Iterable[str], is_absent: Callable[[str], bool] = lambda _: False
) -> Iterator[Listed]:
    """Yield the entries of a listing, apart from the folder itself and its parent.

    A line of an unknown form raises TruncatedListing at the end. But if the name before it
    `is_absent`, the line is the rest of a name with a line break, and only that file will fail.
    """
    for listed in _rejoined(lines, is_absent):
        # A server may give whole paths, and must not lead outside the folder with them.
        name = listed.name.rstrip("/").rpartition("/")[2]
        if name not in ("", ".", ".."):
            yield listed._replace(name=name)


def own_mode(lines: Iterable[str]) -> int | None:
    """Return the mode of the listed folder itself, if it has a line."""
    everything = filter(None, map(_parse_line, lines))
    return next((listed.mode for listed in everything if listed.name == "."), None)


def _rejoined(lines: Iterable[str], is_absent: Callable[[str], bool]) -> Iterator[Listed]:
    last = unknown = None
    for line in lines:
        if listed := _parse_line(line):
            if last:
                yield last
            last = listed
        elif _FILLER.fullmatch(line):
            continue
        elif last and last.kind == "file" and ("\n" in last.name or is_absent(last.name)):
            last = last._replace(name=f"{last.name}\r\n{line}".replace("/", "\\"))
        else:
            unknown = unknown or line
    if last:
        yield last
    if unknown:
        raise TruncatedListing(
            f"the server's listing has a line of an unknown form: {unknown[:200]!r}",
            "have the server offer MLSD or list in Unix style, or take a line break out of a name",
        )


def _parse_line(line: str) -> Listed | None:
    return parse_facts(line) or _parse_unix(line) or _parse_iis(line) or _parse_ibm_i(line)


def parse_facts(line: str) -> Listed | None:
    if not (found := _FACTS.fullmatch(line)):
        return None
    facts = dict(fact.split("=", 1) for fact in found[1].lower().split(";")[:-1])
    kind, size, mode = facts.get("type", "file"), facts.get("size", ""), facts.get("unix.mode", "")
    return Listed(
        "." if kind in ("cdir", "pdir") else found[2],
        "file" if kind == "file" else "folder" if kind == "dir" else "other",
        int(size) if size.isdecimal() else None,
        exact_time(facts.get("modify", "")),
        int(mode, 8) & 0o777 if _OCTAL.fullmatch(mode) else None,
    )


def _parse_unix(line: str) -> Listed | None:
    if not (found := _UNIX.fullmatch(line)):
        return None
    letter, rights, size, time, name = found.groups()
    return Listed(
        name.partition(" -> ")[0] if letter == "l" else name,
        "file" if letter == "-" else "folder" if letter == "d" else "other",
        int(size),
        " ".join(time.split()),
        int("".join("1" if each in "rwxst" else "0" for each in rights), 2),
    )


def _parse_iis(line: str) -> Listed | None:
    if not (found := _IIS.fullmatch(line)):
        return None
    time, label, size, name = found.groups()
    kind: Kind = "file" if size else "folder" if label == "DIR" else "other"
    return Listed(name, kind, int(size) if size else None, " ".join(time.split()))


def _parse_ibm_i(line: str) -> Listed | None:
    if not (found := _IBM_I.fullmatch(line)):
        return None
    size, time, label, name = found.groups()
    kind = _IBM_I_KINDS.get(label, "other")
    if label == "FILE":
        kind = "file" if name.endswith(".SAVF") else "folder" if name.endswith(".FILE") else "other"
    elif "/" in name.rstrip("/"):
        kind = "other"  # A library's listing also has the members of its files.
    return Listed(name, kind, int(size) if size else None, " ".join((time or "").split()))
