"""Turns a table with one rule a row into a rules file."""

from pathlib import Path
from typing import NamedTuple

from filemover.config.table.connections import Connections
from filemover.config.table.reading import read_table
from filemover.config.table.rows import Remark, Remarks, TableError
from filemover.config.table.rules import translate
from filemover.config.table.writing import Secrets, rules_text, write_secrets

__all__ = ["Imported", "TableError", "convert", "write_secrets"]


class Imported(NamedTuple):
    rules: str
    """The text of the rules file."""
    secrets: Secrets
    notes: list[Remark]
    """The cells that were not carried over as they stand."""


def convert(table: Path, encoding: str = "utf-8", secrets_file: Path | None = None) -> Imported:
    """Raises TableError. `secrets_file` is where the rules are to look for their passwords."""
    remarks = Remarks(table)
    rows = read_table(table, encoding, remarks)
    connections = Connections()
    rules = translate(rows, connections)
    if remarks.errors:
        raise remarks.failure()
    text = rules_text(rules, connections.written, remarks.notes, secrets_file)
    return Imported(text, connections.secrets, sorted(remarks.notes))
