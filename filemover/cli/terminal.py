"""Lines for people: coloured on a terminal, plain in a pipe, and never steered by a file name."""

import os
from collections.abc import Sequence

import typer

from filemover.text.names import printable
from filemover.text.units import format_size

_COLOURS = {
    **dict.fromkeys(("failed", "in_doubt", "quarantined", "late"), "red"),
    **dict.fromkeys(("waiting", "vanished", "left"), "yellow"),
    **dict.fromkeys(("ok", "delivered"), "green"),
}


def say(text: str = "", *, state: str = "", bold: bool = False) -> None:
    """`state` chooses the colour."""
    colour = False if os.environ.get("NO_COLOR") else None
    typer.secho(printable(text), fg=_COLOURS.get(state), bold=bold or None, color=colour)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def clock(stamp: str) -> str:
    """An ISO time without its offset."""
    return stamp[:19].replace("T", " ")


def size_text(size: int | None) -> str:
    return "size unknown" if size is None else format_size(size)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
