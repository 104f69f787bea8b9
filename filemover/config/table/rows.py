"""The table's columns and rows, and the errors and notes about their cells.

No message quotes a cell: in a row whose cells have shifted, any cell may be a password.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filemover.text.names import printable

_PER_SIDE = ("Linux_Ftp_Aws_Drive", "Server", "Userid", "Password", "Dir", "File")
COLUMNS = (
    "Rule_Name",
    "Description",
    "Grouping_Name",
    "Service_Flag",
    "Batch_Flag",
    *(f"Source_{name}" for name in _PER_SIDE),
    "Exclude_String",
    *(f"Dest_{name}" for name in _PER_SIDE),
    "Lower_Case_Flag",
    "Add_Datetime_Flag",
    "Gzip_Gunzip",
    "Zip_Unzip",
    "Encrypt_Decrypt",
    "Remove_Source_Flag",
    "Archive_Flag",
    "Pre_Exit_Call",
    "Post_Exit_Call",
    "Email_Job_Log",
)
PASSWORDS = ("Source_Password", "Dest_Password")

# Access writes -1 for yes.
_YES = {"y", "yes", "t", "true", "1", "-1", "1.0", "on"}
NO = {"", "n", "no", "f", "false", "0", "0.0", "off", "none"}


class Message(NamedTuple):
    row: int
    """The row's number in a spreadsheet, or 0 for the table as a whole."""
    column: str
    message: str

    def __str__(self) -> str:
        cell = (f"row {self.row}" if self.row else "", self.column and f"column {self.column}")
        return printable(": ".join(filter(None, (", ".join(filter(None, cell)), self.message))))


class TableError(Exception):
    """The table cannot be imported. Its text has one line for each reason."""


@dataclass
class Messages:
    table: Path
    errors: list[Message] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)

    def error(self, row: int, column: str, message: str) -> None:
        self.errors.append(Message(row, column, message))

    def note(self, row: int, column: str, message: str) -> None:
        self.notes.append(Message(row, column, message))

    def failure(self) -> TableError:
        errors = sorted(self.errors, key=lambda message: message.row)
        return TableError("\n".join(f"{printable(str(self.table))}: {each}" for each in errors))


class Gap(str):
    """A placeholder in the rules file for a value that the table lacks."""

    def __new__(cls, missing: str) -> "Gap":
        return super().__new__(cls, f"TODO: {missing}")


@dataclass(frozen=True)
class Row:
    number: int
    cells: Mapping[str, str]
    messages: Messages

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def error(self, column: str, message: str) -> None:
        self.messages.error(self.number, column, message)

    def note(self, column: str, message: str) -> None:
        self.messages.note(self.number, column, message)

    def drop(self, column: str, reason: str) -> None:
        """Note that the cell is left out, unless it is empty."""
        if self[column]:
            self.note(column, f"not carried over: {reason}")

    def gap(self, column: str, reason: str, missing: str) -> Gap:
        """Leave out a cell that the rule needs, and return a gap in its place."""
        self.drop(column, reason)
        return Gap(missing)

    def flag(self, column: str) -> bool:
        word = self[column].lower()
        if word not in _YES | NO:
            self.error(column, "this is neither Y nor N; write one of them")
        return word in _YES
