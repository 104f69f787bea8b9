"""Text with `{fields}`, parsed once when the rules are read and filled in for each file."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from filemover.errors import suggest
from filemover.text import names
from filemover.text.calendars import WEEKDAYS, Calendar
from filemover.text.units import parse_duration

_NAME_PARTS = ("name", "stem", "ext", "dir")
_SOURCE_PARTS = tuple(f"source.{part}" for part in _NAME_PARTS)
FILE_FIELDS = frozenset({*_NAME_PARTS, *_SOURCE_PARTS, "now", "mtime", "seq"})

_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
# In a regular expression, braces are repeat counts unless a letter follows.
_REGEX_TOKEN = re.compile(r"(?<!\\)\{([A-Za-z][^{}]*)\}")
_TIME_FIELD = re.compile(r"(now|mtime)(?:([+-])([\w.]+))?(?::(.+))?", re.DOTALL)
_NUMBER_FIELD = re.compile(r"(seq|files|size|lines):(.*)", re.DOTALL)
_BUSINESS_DAYS = re.compile(r"(.*)bd", re.IGNORECASE)
_DIRECTIVE = re.compile(r"(%[-_0^]?.)")
_SAMPLE_TIME = datetime(2001, 11, 22, 13, 14, 15, tzinfo=UTC)
_DAY = 86400
_LATER_KEYS = ("digits", "business_days")


class Values(NamedTuple):
    """The values of a template's fields."""

    now: datetime
    path: str = ""
    source_path: str = ""
    mtime: float = 0.0
    extra: Mapping[str, str] = {}
    """Fields that only some templates have: `match.GROUP`, `seq`, `path`, `value`."""


class Field(NamedTuple):
    name: str
    shift: float = 0.0
    format: str = ""
    digits: int = 0
    """The width to which a number is padded with zeros."""
    business_days: int = 0
    calendar: Calendar = WEEKDAYS

    def __repr__(self) -> str:
        # The journal knows steps and commands by a hash of this text, so it must stay the same
        # across versions, and across edits of the calendar.
        shown = ("name", "shift", "format", *(it for it in _LATER_KEYS if getattr(self, it)))
        return f"Field({', '.join(f'{key}={getattr(self, key)!r}' for key in shown)})"

    def fill(self, values: Values) -> str:
        if self.format:
            return self._moment(values).strftime(self.format)
        owner, _, part = self.name.rpartition(".")
        if owner == "match" or part not in _NAME_PARTS:
            return values.extra.get(self.name, "").zfill(self.digits)
        folder, name = names.split(values.source_path if owner else values.path)
        if part in ("dir", "name"):
            return folder if part == "dir" else name
        return names.split_extension(name)[part == "ext"]

    def _moment(self, values: Values) -> datetime:
        zone = values.now.tzinfo
        moment = values.now if self.name == "now" else datetime.fromtimestamp(values.mtime, zone)
        if self.business_days:
            return moment + (self.calendar.shift(moment.date(), self.business_days) - moment.date())
        if self.shift % _DAY == 0:
            # Yesterday is a day on the calendar, even when it had 23 or 25 hours.
            return moment + timedelta(seconds=self.shift)
        return datetime.fromtimestamp(moment.timestamp() + self.shift, zone)

    def shape(self) -> str:
        """Return a regular expression for any value of this field."""
        if not self.format:
            return r"\d+" if self.name == "seq" else ".*"
        return "".join(
            _shape_of_directive(piece) if piece.startswith("%") else re.escape(piece)
            for piece in _DIRECTIVE.split(self.format)
        )


def _shape_of_directive(directive: str) -> str:
    sample = re.escape(_SAMPLE_TIME.strftime(directive))
    return re.sub(r"\w+", _shape_of_word, sample).replace(r"\+", "[+-]")


def _shape_of_word(word: re.Match[str]) -> str:
    return rf"\d{{1,{len(word.group())}}}" if word.group().isdigit() else r"\w+"


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Field, ...]

    @classmethod
    def parse(
        cls,
        text: str,
        fields: Collection[str] = FILE_FIELDS,
        constants: Mapping[str, str] = {},
        *,
        regex: bool = False,
        calendar: Calendar | None = None,
    ) -> "Template":
        """Parse a template, and fill in `constants` such as `rule`. Raises ValueError."""
        if regex:
            constants = {name: re.escape(value) for name, value in constants.items()}
        parts: list[str | Field] = []
        for part in _parts(text, fields, constants, _REGEX_TOKEN if regex else _TOKEN):
            if parts and isinstance(part, str) and isinstance(parts[-1], str):
                parts[-1] += part
            elif calendar and isinstance(part, Field) and part.business_days:
                parts.append(part._replace(calendar=calendar))
            elif part:
                parts.append(part)
        return cls(tuple(parts))

    def render(self, values: Values) -> str:
        return "".join(part if isinstance(part, str) else part.fill(values) for part in self.parts)

    def pattern(self, literal: Callable[[str], str], now: datetime | None = None) -> str:
        """Return a regular expression for this text at `now`, or else for any field values."""
        return "".join(
            literal(part)
            if isinstance(part, str)
            else (re.escape(part.fill(Values(now))) if now else part.shape())
            for part in self.parts
        )

    @property
    def fields(self) -> list[Field]:
        return [part for part in self.parts if isinstance(part, Field)]

    def uses(self, *wanted: str) -> bool:
        return any(field.name in wanted for field in self.fields)

    @property
    def is_named_for_file(self) -> bool:
        """Return True if the template uses the file's stem, so that each file gets its own name."""
        return self.uses("name", "stem", "source.name", "source.stem")

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else _format(part) for part in self.parts)


def _format(field: Field) -> str:
    shift = f"{field.shift:+.0f}s" if field.shift else ""
    shift += f"{field.business_days:+}bd" if field.business_days else ""
    form = field.format or (f"0{field.digits}" if field.digits else "")
    return "{" + field.name + shift + (f":{form}" if form else "") + "}"


def _parts(
    text: str, fields: Collection[str], constants: Mapping[str, str], tokens: re.Pattern[str]
) -> Iterator[str | Field]:
    position = 0
    for token in tokens.finditer(text):
        yield text[position : token.start()]
        position = token.end()
        inside = token.group(1)
        if token.group() in ("{{", "}}"):
            yield token.group()[0]
        elif inside is None:
            raise ValueError(f"'{token.group()}' has no partner; double it to mean the character")
        elif inside in constants:
            yield constants[inside]
        else:
            yield _field(inside, fields, constants)
    yield text[position:]


def _field(text: str, fields: Collection[str], constants: Mapping[str, str]) -> Field:
    if (number := _NUMBER_FIELD.fullmatch(text)) and number[1] in fields:
        return _padded_field(*number.groups())
    time = _TIME_FIELD.fullmatch(text)
    name = time.group(1) if time else text
    if name.startswith("var."):
        raise ValueError(f"{{{text}}} is not defined; add '{name[4:]}' to the rule's vars")
    if name.startswith(("env:", "file:", "secret:")):
        raise ValueError("${…} does not work here; use {var.NAME}, or a command's env")
    if name.startswith("match.") and name not in fields:
        groups = [each for each in fields if each.startswith("match.")]
        advice = suggest(name, groups) if groups else "give the rule a match with {regex: …}"
        raise ValueError(f"{{{text}}} is not a group of the rule's regex; {advice}")
    if name not in fields:
        advice = suggest(name, [*fields, *constants])
        raise ValueError(
            f"{{{text}}} is not a field here ({{{{ and }}}} are plain braces); {advice}"
        )
    if not time:
        return Field(name)
    _, sign, amount, time_format = time.groups()
    if not time_format:
        raise ValueError(f"{{{text}}} needs a format, as in {{{text}:%Y%m%d}}")
    time_format = check_time_format(time_format)
    if days := _BUSINESS_DAYS.fullmatch(amount or ""):
        if not re.fullmatch(r"[1-9][0-9]{0,2}", days[1]):
            raise ValueError(f"'{amount}' is not a number of business days; write 1bd to 999bd")
        return Field(name, format=time_format, business_days=int(sign + days[1]))
    if amount and amount.lower().endswith("y"):
        raise ValueError(f"'{amount}' would ignore leap days; write the shift in days, as in 365d")
    shift = parse_duration(amount) if amount else 0.0
    return Field(name, -shift if sign == "-" else shift, time_format)


def _padded_field(name: str, width: str) -> Field:
    if not re.fullmatch(r"0[1-9]\d?d?", width):
        raise ValueError(f"'{width}' is not a width; write it like {{{name}:04}}")
    return Field(name, digits=int(width.removesuffix("d")))


def time_step(time_format: str) -> int | None:
    """Return the seconds after which a format reads differently, unless that takes an hour."""
    for seconds in (1, 60):
        later = _SAMPLE_TIME + timedelta(seconds=seconds)
        if later.strftime(time_format) != _SAMPLE_TIME.strftime(time_format):
            return seconds
    return None


def check_time_format(time_format: str) -> str:
    """Return the format, or raise ValueError if `strftime` would ignore a part of it."""
    directives = _DIRECTIVE.findall(time_format)
    unknown = [each for each in directives if each != "%%" and "%" in _SAMPLE_TIME.strftime(each)]
    if unknown or not directives or "%" in _DIRECTIVE.sub("", time_format):
        raise ValueError(f"'{time_format}' is not a date format; write it like %Y%m%d_%H%M%S")
    return time_format
