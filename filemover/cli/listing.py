"""What `history` and `audit` share: their options, their three forms and their pages."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from typing import Annotated, Literal, TypeVar

import typer

from filemover.app.arguments import Usage
from filemover.app.audit import AuditEntry
from filemover.app.history import TransferDetails
from filemover.cli.terminal import print_json_array
from filemover.text.names import printable

Form = Literal["text", "json", "csv"]
Row = TypeVar("Row", AuditEntry, TransferDetails)

_PAGE = 20

SinceOption = Annotated[
    str,
    typer.Option(
        metavar="DATE", help="Nothing before a date, or a duration ago.", show_default=False
    ),
]
UntilOption = Annotated[
    str,
    typer.Option(
        metavar="DATE", help="Nothing after a date, or a duration ago.", show_default=False
    ),
]
BeforeOption = Annotated[
    int | None, typer.Option(metavar="ID", help="Only lower ids, for the next page.")
]
LimitOption = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=10**9,
        metavar="N",
        help=f"How many to show; 0 for all. By default {_PAGE}, and all with --csv.",
    ),
]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")]


def chosen_form(*, as_json: bool, as_csv: bool) -> Form:
    if as_json and as_csv:
        raise Usage("--json does not go with --csv", "leave out one of them")
    return "json" if as_json else "csv" if as_csv else "text"


def show(
    rows: Iterator[Row],
    form: Form,
    limit: int | None,
    as_text: Callable[[Iterable[Row]], None],
    as_csv: Callable[[Iterable[Row]], Iterable[str]],
    if_none: str,
) -> None:
    """Print the first rows as they are found, and then say how to get the others."""
    count = last_id = 0
    if limit is None and form != "csv":
        limit = _PAGE

    def page() -> Iterator[Row]:
        nonlocal count, last_id
        for row in islice(rows, limit or None):
            count, last_id = count + 1, row.id
            yield row

    if form == "json":
        print_json_array(map(asdict, page()))
    elif form == "csv":
        sys.stdout.writelines(as_csv(page()))
    else:
        as_text(page())
    sys.stdout.flush()
    if next(rows, None):
        advice = f"--before {last_id} shows the next, and --limit 0 shows all"
        print(f"These are the newest {count}; {advice}.", file=sys.stderr)
    elif not count and form != "json":
        print(printable(if_none), file=sys.stderr)
