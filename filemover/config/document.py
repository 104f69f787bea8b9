"""Reads YAML as text, maps and lists, and never guesses a type.

It works from the parser's events, so that limits hold before anything large or deep is built.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from filemover.config.problems import Keys, Position, Problems
from filemover.config.syntax import NO_BREAK_SPACE, PUT_IN_QUOTES, explain, quote_value_at
from filemover.config.tree import Items, Map
from filemover.errors import from_os_error

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 250_000
"""The limit on values, with every alias expanded."""

_MAX_REPAIRS = 20
_NO_VALUE = {"", "~", "null", "Null", "NULL"}
_TEXT_TAG = "tag:yaml.org,2002:str"
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


class _Unreadable(Exception):
    """An error that ends the reading. Its arguments are a position, a cause and a remedy."""


def read_document(path: Path, problems: Problems, *, included: bool = False) -> object:
    """Return the file's content, or raise RulesError if it cannot be parsed."""
    file = path if included else None
    try:
        return _parse(_read_text(path), file, problems)
    except _Unreadable as error:
        position, cause, remedy = error.args
        problems.add(position._replace(file=file), cause, remedy)
        raise problems.error() from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        failure = from_os_error(error, "read the rules file")
        raise _Unreadable(Position(0), failure.cause, failure.remedy or "check its path") from None
    if len(content) > MAX_BYTES:
        cause = f"a rules file may have {MAX_BYTES >> 20} MiB at most"
        raise _Unreadable(Position(0), cause, "check that this is the right file")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        position = Position(error.object.count(b"\n", 0, error.start) + 1)
        raise _Unreadable(position, "this is not UTF-8 text", "save the file as UTF-8") from None


def _parse(text: str, file: Path | None, problems: Problems) -> object:
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        position = Position(text.count("\n", 0, control.start()) + 1)
        cause = f"this line holds the control character {control.group()!a}"
        raise _Unreadable(position, cause, "remove it, and save the file as UTF-8")
    lines = text.splitlines(keepends=True)
    for _ in range(_MAX_REPAIRS):
        try:
            return _Builder("".join(lines), file, problems).document()
        except yaml.MarkedYAMLError as error:
            # Supplying the missing quotes lets the errors further down be found as well.
            line = quote_value_at(error, lines)
            if line is None:
                raise _Unreadable(*explain(error, lines)) from None
            if not problems.has(position := Position(line, file=file), PUT_IN_QUOTES[0]):
                problems.add(position, *PUT_IN_QUOTES)
    raise problems.error()


class _Builder:
    def __init__(self, text: str, file: Path | None, problems: Problems) -> None:
        self._file = file
        self._events = yaml.parse(text, _LOADER)
        self._problems = problems
        self._anchors: dict[str, tuple[object, int, int]] = {}
        """Each anchor's value, with the number and the depth of the values in it."""
        self._count = 0
        self._deepest = 0

    def document(self) -> object:
        content = None
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            value = self._value(event, ())
            if content is None:
                content = value
            elif value is not None:
                cause = "a second YAML document starts here"
                raise _Unreadable(self._position(event), cause, "remove the --- above it")
        return content

    def _value(self, event: Any, keys: Keys) -> object:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, keys)
        count, deepest, self._deepest = self._count, self._deepest, 0
        self._check_limits(event, 1, len(keys))
        value: object
        if isinstance(event, yaml.ScalarEvent):
            is_plain = not event.style and not event.tag
            value = None if is_plain and event.value in _NO_VALUE else event.value
            # YAML reads "key:", a no-break space and a value as one piece of text.
            if is_plain and re.match(r"\w+:\xa0", event.value):
                raise _Unreadable(self._position(event, keys), *NO_BREAK_SPACE)
            if "\0" in event.value:
                cause = "\\0 in double quotes is a NUL character"
                raise _Unreadable(self._position(event, keys), cause, "put this in single quotes")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._items(keys)
        else:
            value = self._map(event, keys)
        if event.tag not in (None, _TEXT_TAG):
            cause = "YAML takes text that starts with ! for a tag"
            self._problems.explain(self._position(event, keys), cause, "put this in quotes")
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - count, self._deepest - len(keys)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: yaml.AliasEvent, keys: Keys) -> object:
        if event.anchor not in self._anchors:
            # The message does not quote the alias, which may be a password starting with *.
            self._problems.explain(
                self._position(event, keys),
                "YAML takes text that starts with * for an alias, and no anchor above has its name",
                "put this in quotes, or correct the name",
            )
            return None
        value, count, depth = self._anchors[event.anchor]
        self._check_limits(event, count, len(keys) + depth)
        return value

    def _check_limits(self, event: yaml.Event, count: int, depth: int) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            cause = f"this is nested more than {MAX_DEPTH} deep"
            raise _Unreadable(
                self._position(event), cause, "check the brackets and the indentation"
            )
        if self._count > MAX_VALUES:
            cause = f"with its aliases written out, the file has more than {MAX_VALUES:,} values"
            raise _Unreadable(self._position(event), cause, "use fewer aliases, or split the file")

    def _items(self, keys: Keys) -> Items:
        items = Items()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            here = (*keys, len(items))
            items.put(self._value(event, here), self._position(event, here))
        return items

    def _map(self, start: yaml.MappingStartEvent, keys: Keys) -> Map | str:
        own = Map(self._position(start, keys))
        bare_keys = []
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise _Unreadable(self._position(key, keys), *PUT_IN_QUOTES)
            event, position = next(self._events), self._position(key, (*keys, key.value))
            value = self._value(event, position.keys)
            if start.flow_style and value is None and _lacks_colon(key, event):
                bare_keys.append(key)
            elif key.value in own:
                cause = f"this key is already given on line {own.positions[key.value].line}"
                self._problems.add(position, cause, "remove or rename one of them")
            else:
                own.put(key.value, value, position)
        if len(bare_keys) == 1 and not own:
            self._problems.explain(own.position, *PUT_IN_QUOTES)
            return f"{{{bare_keys[0].value}}}"
        for bare_key in bare_keys:
            # The message does not quote the entry, which may be a password's end after a comma.
            self._problems.add(
                self._position(bare_key, keys),
                "an entry in these braces is not 'key: value'",
                "put a space after each colon, and text with a comma in quotes",
            )
        if "<<" in own:
            return own.without("<<").over(self._merged(own["<<"], own.positions["<<"]))
        return own

    def _merged(self, value: object, position: Position) -> Map:
        merged = Map(position)
        for each in value if isinstance(value, Items) else [value]:
            if isinstance(each, Map):
                merged = merged.over(each)
            else:
                self._problems.add(position, "only maps can be merged", "write it like <<: *name")
        return merged

    def _position(self, event: Any, keys: Keys = ()) -> Position:
        return Position(event.start_mark.line + 1, keys, self._file)


def _lacks_colon(key: Any, value: Any) -> bool:
    return bool(value.end_mark.index == key.end_mark.index)
