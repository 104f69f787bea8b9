"""The header and columns of a delimited file, and the errors for an unexpected layout."""

import re
import unicodedata
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass

from filemover.errors import BadContent, NeedsOperator, suggest
from filemover.steps.columns.rows import Row, value_of

HEAD_ROWS = 20
_HEAD_CELLS = 100_000
_USUAL_DELIMITERS = {",": "','", ";": "';'", "\t": "tab", "|": "'|'"}
_QUOTED = re.compile(r'"[^"]*"')
_EXCEL_HINT = re.compile(r"sep=.", re.IGNORECASE)


def is_number(column: str) -> bool:
    return column.isascii() and column.isdigit()


@dataclass
class Layout:
    path: str
    delimiter: str
    delimiter_is_stated: bool
    has_header: bool
    columns: Collection[str]

    def read(self, rows: Iterator[Row]) -> Iterator[tuple[Row, list[int]]]:
        """Yield each row with the indexes of the columns to set, or none if it holds no data."""
        first = yield from self._up_to_first(rows)
        if first is None:
            return
        places = self._places(first)
        yield first, [] if self.has_header else places
        may_be_title = self._by_number
        for row in rows:
            if row.is_empty:
                yield row, []
                continue
            if may_be_title:
                self._refuse_title(first, row)
                may_be_title = False
            if len(row.cells) != len(first.cells):
                self._check_width(row, first, places)
            yield row, places

    @property
    def _by_number(self) -> bool:
        return all(map(is_number, self.columns))

    def _up_to_first(
        self, rows: Iterator[Row]
    ) -> Generator[tuple[Row, list[int]], None, Row | None]:
        """Yield the rows above the first row that has the columns, and return that row."""
        titles: list[Row] = []
        for row in rows:
            if not row.is_empty and not (row.line == 1 and _EXCEL_HINT.fullmatch(self._text(row))):
                if not self._missing(row):
                    return row
                titles.append(row)
                cells = sum(len(each.cells) for each in titles)
                if len(titles) == HEAD_ROWS or cells > _HEAD_CELLS:
                    break
            yield row, []
        if titles:
            raise self._no_header(titles)
        return None

    def _check_width(self, row: Row, first: Row, places: list[int]) -> None:
        if max(places) >= len(row.cells):
            fault = f"has no column {max(places) + 1}, only {len(row.cells)}"
        elif self.has_header and not row._replace(cells=row.cells[len(first.cells) :]).is_empty:
            # A value most likely holds a delimiter, which shifts the columns after it.
            fault = f"has {len(row.cells)} cells, but the header has {len(first.cells)}"
        else:
            return
        raise BadContent(
            f"the row at line {row.line} of {self.path} {fault}", "have the file corrected"
        )

    def _places(self, first: Row) -> list[int]:
        if self._by_number:
            self._check_delimiter(first)
        places = [self._place(column, first) for column in self.columns]
        if len(set(places)) < len(places):
            raise NeedsOperator(f"edit_columns sets one column of {self.path} twice", "set it once")
        return places

    def _place(self, column: str, first: Row) -> int:
        if is_number(column):
            if int(column) > len(first.cells):
                raise NeedsOperator(
                    f"line {first.line} of {self.path} has no column {column}, "
                    f"only {len(first.cells)}",
                    "correct the number; if that line is a title, give the columns by name",
                )
            return int(column) - 1
        found = _find(column, first)
        if len(found) > 1:
            raise NeedsOperator(
                f"{self.path} has {len(found)} columns named '{column}'", "give its number instead"
            )
        return found[0]

    def _missing(self, row: Row) -> list[str]:
        return [each for each in self.columns if not is_number(each) and not _find(each, row)]

    def _no_header(self, head: list[Row]) -> NeedsOperator:
        def likeness(row: Row) -> tuple[int, int]:
            text = _folded(self._text(row))
            return sum(_folded(each) in text for each in self.columns), min(row.filled, 2)

        header = max(head, key=likeness)
        self._check_delimiter(header)
        column = self._missing(header)[0]
        return NeedsOperator(
            f"{self.path} has no column '{column}' in its header (line {header.line})",
            suggest(column, [value_of(cell).strip()[:40] for cell in header.cells[:50]]),
        )

    def _check_delimiter(self, row: Row) -> None:
        """Refuse a likely wrong delimiter, with which a whole row would be set as column 1."""
        if len(row.cells) > 1 and self.delimiter_is_stated:
            return
        text = _QUOTED.sub("", self._text(row))
        likely = max(_USUAL_DELIMITERS, key=text.count)
        if text.count(likely) > text.count(self.delimiter):
            ours = _USUAL_DELIMITERS.get(self.delimiter, repr(self.delimiter))
            raise NeedsOperator(
                f"line {row.line} of {self.path} looks delimited by "
                f"{_USUAL_DELIMITERS[likely]}, not by {ours}",
                "set edit_columns' delimiter",
            )

    def _refuse_title(self, first: Row, second: Row) -> None:
        """Refuse a first row that may be a title, which column numbers alone cannot rule out."""
        if len(first.cells) == 1:
            self._check_delimiter(second)
        width = first.filled if self.has_header else len(first.cells)
        if width == 1 < second.filled:
            raise NeedsOperator(
                f"line {first.line} of {self.path} has one value, so it may be a title",
                "give the columns by their names in the header, or have the title removed",
            )

    def _text(self, row: Row) -> str:
        return self.delimiter.join(row.cells)


def _find(column: str, header: Row) -> list[int]:
    """Return the indexes of the columns with this name, exactly or else in any case or spacing."""
    titles = list(enumerate(map(value_of, header.cells)))
    exact = [place for place, title in titles if title == column]
    return exact or [place for place, title in titles if _folded(title) == _folded(column)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
