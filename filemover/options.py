"""The types from which every part of a rules file is declared.

The YAML reader hands over all values as text, so these types alone decide what a value means.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
)

from filemover.errors import MoverError, suggest, with_remedy
from filemover.system.secrets import LARGEST_FILE, Secret, Vault
from filemover.text.calendars import Calendar, OnHoliday
from filemover.text.patterns import Pattern, Patterns
from filemover.text.templates import FILE_FIELDS, Template
from filemover.text.units import parse_duration, parse_size
from filemover.text.windows import Window

T = TypeVar("T")

_SWITCH = TypeAdapter(bool, config=ConfigDict(defer_build=True))


class Options(BaseModel):
    """A map in a rules file. Each field's docstring is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True
    )


@dataclass(frozen=True)
class Scope:
    """The names that a value may refer to. Pass it as `context` when validating `Options`."""

    vault: Vault
    connections: Mapping[str, Callable[[str], str]] = field(default_factory=dict)
    """Each connection's `normalize` method, by the connection's name."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """The values of `{rule}` and of each `{var.NAME}`."""
    groups: Collection[str] = ()
    """The field `match.GROUP` for each group of the rule's regular expressions."""
    needs_secrets: bool = True
    """False for commands that only read the journal: secrets and key files are not looked at."""
    email: object = None
    """`settings.email`, for the connections that send through it. False if it has errors."""
    zone: tzinfo = UTC
    calendars: Mapping[str, Calendar] = field(default_factory=dict)
    """The entries under `calendars`."""
    calendar: Calendar | None = None
    """The rule's own calendar."""
    on_holiday: OnHoliday = "skip"

    @property
    def folder(self) -> Path:
        """Return the rules file's folder, where relative paths start."""
        return self.vault.folder

    def template(self, text: str, *extra_fields: str) -> Template:
        return self.template_with(text, {*FILE_FIELDS, *self.groups, *extra_fields})

    def template_with(self, text: str, fields: Collection[str], *, regex: bool = False) -> Template:
        """Parse a template that may use only these fields."""
        return Template.parse(text, fields, self.constants, regex=regex, calendar=self.calendar)


def scope_of(info: ValidationInfo) -> Scope:
    assert isinstance(info.context, Scope)
    return info.context


def as_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected one value; if it is text with braces, put this in quotes")
    if "\0" in value:
        raise ValueError("this holds a NUL character; remove it")
    return value


def from_text(parse: Callable[[str, Scope], object]) -> PlainValidator:
    """Return the annotation for a type that is written as one piece of text."""

    def validate(value: object, info: ValidationInfo) -> object:
        try:
            return parse(as_text(value), scope_of(info))
        except MoverError as error:
            raise ValueError(with_remedy(error.cause, error.remedy)) from None

    return PlainValidator(validate)


def from_texts(parse: Callable[[list[str], Scope], object]) -> PlainValidator:
    """Return the annotation for a type that is written as one piece of text, or a list of them."""

    def validate(value: object, info: ValidationInfo) -> object:
        if not as_list(value):
            raise ValueError("this list is empty; fill it in or remove it")
        return parse(list(map(as_text, as_list(value))), scope_of(info))

    return PlainValidator(validate)


def as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def as_switch(value: object) -> bool | None:
    """Parse a value as a `bool` option would, or return None if it is not a boolean."""
    try:
        return _SWITCH.validate_python(value)
    except ValidationError:
        return None


def _positive(amount: float) -> float:
    if amount <= 0:
        raise ValueError("this must be more than zero")
    return amount


def _local_path(text: str, scope: Scope) -> Path:
    if not text.strip():
        raise ValueError("this is empty; give a path")
    return Path(os.path.normpath(scope.folder / os.path.expanduser(text)))


def _readable_file(text: str, scope: Scope) -> Path:
    if "\n" in text or "-----BEGIN" in text or text.startswith("{"):
        raise ValueError("this is a key, not a file's name; save it in a file, and name that")
    path = _local_path(os.path.expandvars(text), scope)
    if not scope.needs_secrets:
        return path
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        cause = "is not a readable file" if os.path.lexists(path) else "does not exist"
        raise ValueError(f"{path} {cause}; relative paths start at the rules file's folder")
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is over 4 MiB, too large for a key; name the key's file")
    return path


def _secret(text: str, scope: Scope) -> Secret:
    secret = Secret(text, scope.vault)
    if scope.needs_secrets:
        secret.reveal()
    return secret


def _encoding(text: str, _scope: Scope) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ValueError(f"'{text}' is not an encoding; try utf-8, latin-1 or cp1252") from None
    return text


def _window(texts: list[str], scope: Scope) -> Window | None:
    return None if texts == ["always"] else Window.parse(texts, scope.zone)


def _pattern(value: object, scope: Scope) -> Pattern:
    is_regex = isinstance(value, dict)
    if isinstance(value, dict):
        for key in value.keys() - {"regex"}:
            raise ValueError(f"unknown key '{key}'; {suggest(str(key), ['regex'])}")
        value = value.get("regex")
    text = as_text(value)
    if not is_regex and re.search(r"(?<!\{)\{[^{}:]*,[^{}:]*\}", text):
        raise ValueError(f"'{text}' has a choice in braces; write a list of patterns")
    pattern = Pattern(scope.template_with(text, {"now"}, regex=is_regex), is_regex)
    if not pattern.template.parts:
        raise ValueError("this pattern is empty; fill it in or remove it")
    try:
        pattern.compile()
    except (re.error, OverflowError, RecursionError) as error:
        reason = getattr(error, "msg", "it is too large")
        raise ValueError(f"'{text}' is not a valid pattern: {reason}; correct it") from None
    return pattern


def parse_patterns(value: object, scope: Scope) -> Patterns:
    if not as_list(value):
        raise ValueError("an empty list fits nothing; remove it")
    return Patterns(tuple(_pattern(each, scope) for each in as_list(value)))


_REGEX = {"type": "object", "properties": {"regex": {"type": "string"}}, "required": ["regex"]}
_PATTERN = {"anyOf": [{"type": "string"}, _REGEX]}
_STRING = {"type": "string"}
TEXTS_SCHEMA = WithJsonSchema({"anyOf": [_STRING, {"type": "array", "items": _STRING}]})

OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list)]
Duration = Annotated[float, from_text(lambda text, _: parse_duration(text))]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Size = Annotated[int, from_text(lambda text, _: parse_size(text)), AfterValidator(_positive)]
LocalPath = Annotated[Path, from_text(_local_path)]
ReadableFile = Annotated[Path, from_text(_readable_file)]
SecretText = Annotated[Secret, from_text(_secret)]
Encoding = Annotated[str, from_text(_encoding)]
WindowText = Annotated[Window | None, from_texts(_window), TEXTS_SCHEMA]
FileTemplate = Annotated[Template, from_text(lambda text, scope: scope.template(text))]
FilePatterns = Annotated[
    Patterns,
    PlainValidator(lambda value, info: parse_patterns(value, scope_of(info))),
    WithJsonSchema({"anyOf": [_PATTERN, {"type": "array", "items": _PATTERN}]}),
]
