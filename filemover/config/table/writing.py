"""Lays out the rules file as a person would, and writes the secrets file."""

import configparser
import math
import os
import textwrap
from pathlib import Path
from typing import NamedTuple

import yaml

from filemover.config.table.rows import Gap, Message

Written = dict[str, object]
"""A map in the rules file."""
Secrets = dict[str, dict[str, str]]
"""The sections of the secrets file."""

_PREAMBLE = "# Imported from a table. `filemover check` lists the gaps that are left to fill in."
_EMAIL = {"host": Gap("the mail server"), "from": Gap("the sender's address")}


class ImportedRule(NamedTuple):
    name: str
    row: int
    written: Written


def one_or_more(items: list[object]) -> object:
    return items[0] if len(items) == 1 else items


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def choose_scalar_style(self) -> str:
        style = super().choose_scalar_style()
        return '"' if style and "\\" not in getattr(self.event, "value", "") else style

    def represent_text(self, text: str) -> yaml.Node:
        # Double quotes keep any text on one line, so that its block can be indented.
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)

    def represent_items(self, items: list[object]) -> yaml.Node:
        is_flat = all(type(item) is str for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, is_flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Gap, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def _yaml(written: Written) -> str:
    return yaml.dump(written, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def rules_text(
    rules: list[ImportedRule],
    connections: dict[str, Written],
    notes: list[Message],
    secrets_file: Path | None,
) -> str:
    """Return the rules file's text, with each note as a comment above its rule or at the top."""
    comments = {rule.row: "" for rule in rules}
    top = f"{_PREAMBLE}\n"
    for note in notes:
        if note.row in comments:
            comments[note.row] += f"# {note}\n"
        else:
            top += f"# {note}\n"

    settings: Written = {"secrets_file": str(secrets_file)} if secrets_file else {}
    if any("notify" in rule.written for rule in rules):
        settings["email"] = _EMAIL
    sections = {
        "settings": [_yaml(settings)] if settings else [],
        "connections": [_yaml({name: options}) for name, options in connections.items()],
        "rules": [comments[rule.row] + _yaml({rule.name: rule.written}) for rule in rules],
    }
    bodies = {name: textwrap.indent("\n".join(each), "  ") for name, each in sections.items()}
    return "\n".join([top, *(f"{name}:\n{body}" for name, body in bodies.items() if body)])


def write_secrets(secrets: Secrets, path: Path) -> None:
    """Write a new secrets file. Raise FileExistsError if a file or link has its name."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(secrets)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, 0o600)
            parser.write(file)
    except OSError:
        path.unlink()
        raise
