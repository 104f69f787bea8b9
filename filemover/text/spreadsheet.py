"""CSV that a spreadsheet shows as it is, and never runs as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from filemover.text.names import printable

# A spreadsheet that splits at semicolons starts a cell after each, even within our quotes.
# Commas are safe within quotes, and tabs are spelled as escapes.
_BEFORE_FORMULA = re.compile(r"""(?:\A|(?<=[;|]))(?=[ "]*[-=+@\uff1d\uff0b\uff0d\uff20])""")


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Yield each row as a line, with an apostrophe wherever a formula could start."""
    line = io.StringIO(newline="")
    plain, quoting = csv.writer(line), csv.writer(line, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = [_as_text(cell) if isinstance(cell, str) else cell for cell in row]
        # Some spreadsheets split at commas and semicolons alike.
        (quoting if any(";" in str(cell) for cell in cells) else plain).writerow(cells)
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _as_text(cell: str) -> str:
    return _BEFORE_FORMULA.sub("'", printable(cell))
