"""Turns a table with one rule a row into a rules file."""

from pathlib import Path
from typing import NamedTuple

from filemover.config.table.connections import Connections
from filemover.config.table.reading import read_table
from filemover.config.table.rows import Message, Messages, TableError
from filemover.config.table.rules import translate
from filemover.config.table.writing import Secrets, rules_text, write_secrets

__all__ = ["Imported", "TableError", "convert", "write_secrets"]


class Imported(NamedTuple):
    rules: str
    """The text of the rules file."""
    secrets: Secrets
    notes: list[Message]
    """A note for each cell that was changed or left out."""


def convert(table: Path, encoding: str = "utf-8", secrets_file: Path | None = None) -> Imported:
    """Convert a table, or raise TableError. The rules will read passwords from `secrets_file`."""
    messages = Messages(table)
    rows = read_table(table, encoding, messages)
    connections = Connections()
    rules = translate(rows, connections)
    if messages.errors:
        raise messages.failure()
    text = rules_text(rules, connections.written, messages.notes, secrets_file)
    return Imported(text, connections.secrets, sorted(messages.notes))
