"""Finds the header and the rows in what a spreadsheet or a database has exported."""

import csv
import io
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, NoReturn

from filemover.config.table.rows import COLUMNS, PASSWORDS, Messages, Row
from filemover.errors import from_os_error

MAX_BYTES = 2 * 1024 * 1024
_MAX_LINES_ABOVE_HEADER = 100
_SEPARATORS = ",;\t|"
_REQUIRED = ("Rule_Name", "Source_Linux_Ftp_Aws_Drive", "Dest_Linux_Ftp_Aws_Drive")
_MAY_SPAN_LINES = ("Description", "Email_Job_Log", *PASSWORDS)
_NULL = re.compile(r"NULL|\\N")
_ANY_NULL = re.compile(r"\\N|(?i:null|\(null\)|\[null\]|<null>)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_RULER = re.compile(r"[-+=: ]*")
_ROW_COUNT = re.compile(
    r"\(?(\d{1,9}) (?:row|record)(?:s|\(s\))?(?: affected| selected| returned| in set.*)?[.)]?",
    re.IGNORECASE,
)
_SAVE_AS = "save the table as CSV in UTF-8, or name its encoding, as in --encoding cp1252 or utf-16"


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


_COLUMN_OF = {_bare(column): column for column in COLUMNS}


class _Header(NamedTuple):
    row: int
    separator: str
    headings: list[str]

    @property
    def is_spaced(self) -> bool:
        """True if a space follows each separator, even before a quote."""
        return all(heading.startswith(" ") for heading in self.headings[1:] if heading)

    @property
    def columns(self) -> list[str | None]:
        return [_COLUMN_OF.get(_bare(heading)) for heading in self.headings]


def read_table(path: Path, encoding: str, messages: Messages) -> list[Row]:
    """Return the table's rows, or raise TableError if it cannot be parsed."""
    lines = io.StringIO(_read_text(path, encoding, messages), newline="").readlines()
    header = _find_header(lines, messages)
    _check_header(header, messages)
    records = dict(_records(lines[header.row :], header, messages))
    if not records and not messages.errors:
        _give_up(messages, header.row, "there are no rules below this header; export the rows too")
    _note_other_columns(header, records, messages)
    rows = (_row(number, cells, header, messages) for number, cells in records.items())
    return [row for row in rows if row]


def _give_up(messages: Messages, row: int, message: str) -> NoReturn:
    messages.error(row, "", message)
    raise messages.failure()


def _read_text(path: Path, encoding: str, messages: Messages) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        failure = from_os_error(error, "read the table")
        _give_up(messages, 0, f"{failure.cause}; {failure.remedy or 'check its path'}")
    if len(content) > MAX_BYTES:
        _give_up(messages, 0, f"a table may have {MAX_BYTES >> 20} MiB at most; split it")
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        _give_up(messages, 0, f"'{encoding}' is not an encoding; try utf-8, cp1252 or utf-16")
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        _give_up(messages, 0, f"line {line} is not {encoding} text; {_SAVE_AS}")


def _find_header(lines: list[str], messages: Messages) -> _Header:
    """Find the header line by line, so that a stray quote in a title cannot hide it."""
    for row, line in enumerate(lines[:_MAX_LINES_ABOVE_HEADER], 1):
        if "\0" in line:
            _give_up(messages, 0, f"line {row} is not text; {_SAVE_AS}")
        for separator in _SEPARATORS:
            start = line[: csv.field_size_limit()]
            header = _Header(row, separator, next(csv.reader([start], delimiter=separator)))
            if len(set(filter(None, header.columns))) >= len(_REQUIRED):
                return header
    cause = "no row has the columns' names, such as Rule_Name and Source_Dir"
    separators = "commas, semicolons, tabs or | between cells"
    _give_up(messages, 0, f"{cause}; export the table with its header, and with {separators}")


def _check_header(header: _Header, messages: Messages) -> None:
    columns = header.columns
    absent = {bare: column for bare, column in _COLUMN_OF.items() if column not in columns}
    for index, (heading, column) in enumerate(zip(header.headings, columns, strict=True)):
        if column and column in columns[:index]:
            messages.error(header.row, column, "this column is there twice; remove one")
        elif not column and (near := get_close_matches(_bare(heading), absent, 1, 0.8)):
            advice = f"did you mean '{absent.pop(near[0])}'?"
            messages.error(header.row, heading.strip(), f"there is no such column; {advice}")
    for column in absent.values():
        if column in _REQUIRED:
            messages.error(header.row, column, "this column is missing; add it")
    if not set(_REQUIRED).issubset(columns):
        raise messages.failure()
    if absent:
        missing = ", ".join(absent.values())
        messages.note(header.row, "", f"these columns are missing, and count as empty: {missing}")


def _records(
    lines: list[str], header: _Header, messages: Messages
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that hold rules, each with its number."""
    reader = csv.reader(
        lines, delimiter=header.separator, skipinitialspace=header.is_spaced, strict=True
    )
    number, count = header.row, 0
    while True:
        number += 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            count += 1
            remedy = 'put the whole cell in quotes, and write each " inside it twice'
            messages.error(number, "", f"a quote does not close at the end of its cell; {remedy}")
            continue
        filled = list(filter(None, map(_value, cells)))
        if footer := len(filled) == 1 and _ROW_COUNT.fullmatch(filled[0]):
            if int(footer[1]) > count:
                cause = f"this counts {footer[1]} rows, but the table has {count}"
                messages.error(number, "", f"{cause}; export it again, or remove this line")
        elif not _is_decoration(filled, header):
            count += 1
            yield number, cells


def _is_decoration(filled: list[str], header: _Header) -> bool:
    """Return True for an empty row, a ruler, a repeated header, or SQL Server's last line."""
    return (
        all(map(_RULER.fullmatch, filled))
        or list(map(_bare, filled)) == list(filter(None, map(_bare, header.headings)))
        or (len(filled) == 1 and filled[0].startswith("Completion time: "))
    )


def _value(cell: str, column: str = "") -> str:
    text = cell.strip()
    return "" if (_NULL if column in PASSWORDS else _ANY_NULL).fullmatch(text) else text


def _note_other_columns(header: _Header, records: dict[int, list[str]], messages: Messages) -> None:
    for index, (heading, column) in enumerate(zip(header.headings, header.columns, strict=True)):
        if column:
            continue
        rows = [str(row) for row, cells in records.items() if any(map(_value, cells[index:][:1]))]
        if rows:
            where = f"row{'s' * (len(rows) > 1)} {', '.join(rows)}"
            message = f"not carried over from {where}: a rule has no such setting"
            messages.note(0, heading.strip() or str(index + 1), message)


def _row(number: int, cells: list[str], header: _Header, messages: Messages) -> Row | None:
    columns = header.columns
    width = max(index for index, heading in enumerate(header.headings, 1) if heading.strip())
    if any(map(_value, cells[len(columns) :])):
        cause = f"this row has {len(cells)} cells, and the header {len(columns)}"
        messages.error(number, "", f"{cause}; put quotes around a cell with {header.separator!r}")
        return None
    if len(cells) < width:
        first = header.headings[len(cells)].strip()
        messages.note(number, first, "the row ends before this column; the rest counts as empty")
    given = {column: cell for column, cell in zip(columns, cells, strict=False) if column}
    row = Row(number, {each: _value(given.get(each, ""), each) for each in COLUMNS}, messages)
    for column in given:
        if column not in _MAY_SPAN_LINES and _CONTROL.search(row[column]):
            row.error(column, "this holds a line break or another control character; remove it")
    padded = [column for column, cell in given.items() if row[column] and cell != cell.strip()]
    if set(padded).issubset(PASSWORDS):
        for column in padded:
            remedy = "if they belong to the password, keep it in a file and write ${file:PATH}"
            row.note(column, f"the spaces around it were taken for padding; {remedy}")
    return row
