"""A local folder or `connection:folder`, which may hold template fields."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from filemover.errors import suggest
from filemover.options import Scope, from_text
from filemover.rules.folder_mistakes import mistake_in_local_folder, mistake_in_separators
from filemover.text import names
from filemover.text.templates import FILE_FIELDS, Template, Values

LOCAL = ""
"""The name of the connection to this machine's disks."""

_CONNECTION = re.compile(r"([^/{:]*):")
_FIRST_CONNECTION = "describe the server under connections, or start a local folder with / or ./"


def format_location(connection: str, path: str) -> str:
    """Return a path as it is written in rules and in the log."""
    return f"{connection}:{path}" if connection else path


@dataclass(frozen=True)
class Location:
    connection: str
    root: str
    """The folders up to the first one with a field in it."""
    rest: Template | None = None
    beneath_source: bool = False
    """An archive's relative path, before it is joined to the rule's `from`."""

    def folder(self, values: Values) -> str:
        if self.rest is None:
            return self.root
        return names.join(self.root, names.confined(self.rest.render(values)))

    def anchored(self, source: "Location") -> "Location":
        if not self.beneath_source:
            return self
        root = os.path.normpath(names.join(source.root, self.root))
        return Location(source.connection, "" if root == "." else root, self.rest)

    def is_within(self, other: "Location") -> bool:
        is_below = names.below(other.root, self.root) is not None
        return is_below and self.connection == other.connection

    def __str__(self) -> str:
        return format_location(self.connection, names.join(self.root, str(self.rest or "")))


def _parse(text: str, scope: Scope, fields: frozenset[str], *, beneath: bool = False) -> Location:
    if not text.strip():
        raise ValueError("this is empty; give a folder or connection:folder")
    _refuse_mistaken_folder(text.strip(), scope)
    if text != text.strip():
        raise ValueError("this starts or ends with a space; remove it")
    if "${" in text or re.match(r"\$[A-Z_]+(/|$)", text):
        raise ValueError("$NAME and ${…} do not work in a location; use {var.NAME} or a connection")
    connection, text = _split_connection(text, scope)
    _check_constants(text, scope)
    template = scope.template_with(text, fields)
    if not connection and _CONNECTION.match(str(template)):
        raise ValueError("a variable cannot choose the connection; write its name before the colon")
    root, rest = _split_at_first_field(template)
    if rest and ".." in str(rest).split("/"):
        raise ValueError("'..' cannot follow a field; write the folder without it")
    if connection:
        return Location(connection, scope.connections[connection](root), rest)
    root = os.path.expanduser(root)
    if beneath and not root.startswith("/"):
        return Location(LOCAL, root, rest, beneath_source=True)
    return Location(LOCAL, os.path.normpath(scope.folder / root).replace("//", "/"), rest)


def _refuse_mistaken_folder(text: str, scope: Scope) -> None:
    """Raise ValueError if the text, with its variables filled in, was not meant as a folder."""
    for name, value in scope.constants.items():
        if value == "/":
            text = text.replace(f"{{{name}}}/", "/")  # The root folder does not start a share.
        text = text.replace(f"{{{name}}}", value)
    found = _CONNECTION.match(text)
    if found and found[1] in scope.connections:
        mistake = mistake_in_separators(text[found.end() :])
    else:
        mistake = mistake_in_local_folder(text)
    if mistake:
        raise ValueError(mistake)


def _check_constants(text: str, scope: Scope) -> None:
    """Refuse a variable that is empty at the folder's start, or holds `..` further on."""
    for name, value in scope.constants.items():
        if text.startswith(f"{{{name}}}") and not value.strip():
            raise ValueError(f"{{{name}}} is empty, so the folder has no start; give it a value")
        if f"{{{name}}}" in text[1:] and ".." in value.split("/"):
            raise ValueError(f"{{{name}}} holds '..', which would lead outside the folder")


def _split_connection(text: str, scope: Scope) -> tuple[str, str]:
    found = _CONNECTION.match(text)
    if not found:
        return LOCAL, text
    name, folder = found.group(1), text[found.end() :]
    if folder.startswith("//"):
        raise ValueError("a URL is not a location; add a connection and write NAME:folder")
    if name not in scope.connections:
        advice = suggest(name, scope.connections) if scope.connections else _FIRST_CONNECTION
        raise ValueError(f"there is no connection '{name}'; {advice}")
    if folder.startswith(" "):
        raise ValueError(f"a space follows '{name}:'; remove it")
    return name, folder


def _split_at_first_field(template: Template) -> tuple[str, Template | None]:
    if not template.fields:
        return str(template), None
    first, *others = template.parts
    if not isinstance(first, str):
        return "", template
    root, start = names.split(first)
    return root, replace(template, parts=(start, *others))


def parse_fixed(text: str, scope: Scope) -> Location:
    """Parse a location that may hold variables, but no other field."""
    return _parse(text, scope, frozenset())


def _source(text: str, scope: Scope) -> Location:
    if "*" in text:
        raise ValueError("this is a pattern; name just the folder, and put the pattern in match")
    return _parse(text, scope, frozenset({"now"}))


def _report(text: str, scope: Scope) -> Location:
    location = _parse(text, scope, frozenset({"now"}))
    if location.connection:
        raise ValueError("a report is a local file; deliver it with another rule")
    return location


def _target(text: str, scope: Scope, *, beneath: bool = False) -> Location:
    return _parse(text, scope, FILE_FIELDS.union(scope.groups), beneath=beneath)


SourceLocation = Annotated[Location, from_text(_source)]
DestinationLocation = Annotated[Location, from_text(_target)]
ArchiveLocation = Annotated[Location, from_text(partial(_target, beneath=True))]
ReportLocation = Annotated[Location, from_text(_report)]
