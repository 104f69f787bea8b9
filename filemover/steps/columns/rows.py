"""A parser of delimited text that keeps each cell's spelling, which the `csv` module discards."""

from collections.abc import Iterator
from typing import NamedTuple

from filemover.errors import BadContent
from filemover.steps.columns.text import LONGEST_ROW, too_long

# Ctrl-Z ends the files of some DOS programs.
_BLANK = ' \t"\x1a'


class Row(NamedTuple):
    line: int
    cells: list[str]
    """The cells as they are written, with any quotes."""
    end: str

    @property
    def is_empty(self) -> bool:
        return not "".join(self.cells).strip(_BLANK)

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip(_BLANK))


def split_rows(lines: Iterator[str], delimiter: str, path: str) -> Iterator[Row]:
    cells: list[str] = []
    quoted: list[str] = []  # The pieces of a cell whose quote is still open.
    first = length = 0
    for number, line in enumerate(lines, 1):
        if not quoted:
            first, length, cells = number, 0, []
        if (length := length + len(line)) > LONGEST_ROW:
            raise too_long(path, first)
        body = line.rstrip("\r\n")
        pieces, end = body.split(delimiter), line[len(body) :]
        if not quoted and '"' not in body:
            cells = pieces
        elif not _gather(pieces, delimiter, cells, quoted):
            raise _stray_quote(path, first)
        if quoted:
            quoted[-1] = end
        else:
            yield Row(first, cells, end)
    if quoted:
        raise _stray_quote(path, first)


def _gather(pieces: list[str], delimiter: str, cells: list[str], quoted: list[str]) -> bool:
    """Add one line's pieces to `cells`. Return False if a quote ends before its cell does."""
    for piece in pieces:
        toggles = piece.count('"') % 2
        if quoted and toggles:
            cells.append("".join(quoted) + piece)
            quoted.clear()
            if not _is_quoted(cells[-1]):
                return False
        elif quoted or (toggles and piece.lstrip(" ").startswith('"')):
            quoted += (piece, delimiter)
        else:
            cells.append(piece)
    return True


def _stray_quote(path: str, line: int) -> BadContent:
    return BadContent(
        f"a quote in the row at line {line} of {path} is not closed at the end of its cell",
        "have the file corrected, or check edit_columns' delimiter",
    )


def _is_quoted(cell: str) -> bool:
    bare = cell.strip(" ")
    return len(bare) > 1 and bare[0] == bare[-1] == '"' and '"' not in bare[1:-1].replace('""', "")


def value_of(cell: str) -> str:
    return cell.strip(" ")[1:-1].replace('""', '"') if _is_quoted(cell) else cell


def rewritten(cell: str, around: list[str], delimiter: str) -> str:
    """Return the cell with the value `old.join(around)`. Quotes stay, or are added if needed."""
    old = value_of(cell)
    new = old.join(around)
    if new == old:
        return cell
    if old != cell or delimiter in new or '"' in new or "\n" in new or "\r" in new:
        return '"' + new.replace('"', '""') + '"'
    return new
