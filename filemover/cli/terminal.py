"""Prints text and JSON. Control characters in file names never reach the terminal."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

import typer

from filemover.app.arguments import Usage
from filemover.errors import ExplainedError, with_remedy
from filemover.system.secrets import mask
from filemover.text.names import printable
from filemover.text.units import format_size

_COLOURS = {
    **dict.fromkeys(("failed", "in_doubt", "quarantined", "late"), "red"),
    **dict.fromkeys(("waiting", "paused", "vanished", "left"), "yellow"),
    **dict.fromkeys(("ok", "delivered"), "green"),
}


def say(text: str = "", *, state: str = "", bold: bool = False) -> None:
    """Print a line, on a terminal in the colour of `state`."""
    colour = False if os.environ.get("NO_COLOR") else None
    typer.secho(printable(text), fg=_COLOURS.get(state), bold=bold or None, color=colour)


def complain(error: ExplainedError) -> None:
    text = with_remedy(error.cause, (isinstance(error, Usage) and error.in_shell) or error.remedy)
    print(f"filemover: {printable(mask(text))}", file=sys.stderr)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def print_json_array(items: Iterable[object]) -> None:
    """Print the items one by one, since there may be a million."""
    count = 0
    print("[", end="")
    for count, item in enumerate(items, 1):
        print("," * (count > 1), json.dumps(item), sep="\n", end="")
    print("\n]" if count else "]")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def size_text(size: int | None) -> str:
    return "size unknown" if size is None else format_size(size)
