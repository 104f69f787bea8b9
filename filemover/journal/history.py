"""Searches the transfers by name, rule, state and date, newest first."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

from filemover.core.delivery import Delivery
from filemover.core.transfer import Outcome, State, Transfer
from filemover.journal.database import Database, placeholders
from filemover.journal.deliveries import Deliveries
from filemover.journal.transfers import Transfers
from filemover.text.patterns import Matcher, Pattern
from filemover.text.templates import Template

STATES: tuple[str, ...] = (*get_args(State), *get_args(Outcome))
Match = tuple[Transfer, list[Delivery]]

_IS_NOT_ASCII = "LENGTH({0}) <> LENGTH(CAST({0} AS TEXT))"
_NOT_PLAIN = re.compile(r"(?:\*\*/|\[!?\]?[^\]]*\]|[*?\\]|[^ -~])+")
_MAX_LETTERS = 8
_MAX_LIKE_LENGTH = 200
_FIRST_WINDOW = 2_000
_WINDOW = 50_000
_PAGE = 200


class Glob:
    """A pattern like a rule's `match`. With a `/` in it, it may start at any folder of a path."""

    def __init__(self, text: str) -> None:
        self._text = unicodedata.normalize("NFC", text)
        self.on_path = "/" in text
        anywhere = "**/" if self.on_path and not text.startswith("/") else ""
        self._matcher = Matcher([Pattern(Template((anywhere + text,)))], [None])

    def matches(self, path: str) -> bool:
        # A name such as `report [1].csv` is also found as it is pasted.
        return bool(self._matcher.search(path)) or f"/{path}".endswith(f"/{self._text}")

    def sql_filter(self, database: Database, column: str) -> tuple[str, list[object]]:
        """Return an SQL condition that every match passes, and few other paths."""
        like = database.like.format(column)
        plain = _NOT_PLAIN.sub("%", self._text)
        values: list[object] = [f"%{plain[-_MAX_LIKE_LENGTH:]}"]
        if not database.like_reads_utf8:
            return like, values
        outside_sets = re.sub(r"\[.*\]", "", self._text, flags=re.DOTALL)
        letters = {each: None for each in outside_sets if each.isalpha() and not each.isascii()}
        conditions = [_IS_NOT_ASCII.format(column), like] if letters else [like]
        for letter in list(letters)[:_MAX_LETTERS]:
            cases = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
            spellings = cases | {unicodedata.normalize("NFD", each) for each in cases}
            conditions.append(f"({' OR '.join([like] * len(spellings))})")
            values += [f"%{each}%" for each in spellings]
        return " AND ".join(conditions), values


@dataclass(frozen=True)
class Search:
    glob: Glob | None = None
    rules: Sequence[int] | None = None
    states: Sequence[str] = ()
    """States and outcomes."""
    since: float | None = None
    """Transfers that finished before this time are left out."""

    def condition(self) -> tuple[str, list[object]]:
        conditions: list[str] = ["1 = 1"]
        values: list[object] = []
        if self.rules is not None:
            # `+ 0` keeps the planner on the ids, where it can stop at the first few.
            conditions.append(f"rule + 0 IN ({placeholders([0, *self.rules])})")
            values += [0, *self.rules]
        if self.states:
            wanted = placeholders(self.states)
            conditions.append(f"(state IN ({wanted}) OR outcome IN ({wanted}))")
            values += [*self.states, *self.states]
        if self.since is not None:
            conditions.append("(finished_at >= ? OR state <> 'done')")
            values.append(self.since)
        return " AND ".join(conditions), values


def search_transfers(database: Database, search: Search) -> Iterator[Match]:
    """Yield the matches lazily, so that the newest few cost little to read."""
    condition, values = search.condition()
    for low, high in _windows(database):
        ids = _candidates(database, search, low, high)
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            transfers = Transfers(database).select(
                f"id IN ({placeholders(page)}) AND {condition} ORDER BY id DESC", [*page, *values]
            )
            deliveries: dict[int, list[Delivery]] = {each.id: [] for each in transfers}
            for delivery in Deliveries(database).of(list(deliveries)):
                deliveries[delivery.transfer].append(delivery)
            for transfer in transfers:
                if not search.glob or _matches(search.glob, transfer, deliveries[transfer.id]):
                    yield transfer, deliveries[transfer.id]


def _windows(database: Database) -> Iterator[tuple[int, int]]:
    """Yield ranges of ids, from the newest down."""
    below, size = 2**62, _FIRST_WINDOW
    newest = "SELECT MAX(id) FROM transfers WHERE id < ?"
    while high := database.rows(newest, [below])[0][0]:
        below, size = high - size + 1, _WINDOW
        yield below, high


def _candidates(database: Database, search: Search, low: int, high: int) -> list[int]:
    condition, values = search.condition()
    if search.glob:
        sql_filter = partial(search.glob.sql_filter, database)
        source, of_source = sql_filter("source" if search.glob.on_path else "path")
        delivered, of_delivered = sql_filter("path")
        sql = (
            f"SELECT id FROM transfers WHERE id BETWEEN ? AND ? AND {source} AND {condition}"
            f" UNION SELECT id FROM transfers WHERE {condition} AND id IN"
            f" (SELECT transfer FROM deliveries WHERE transfer BETWEEN ? AND ? AND {delivered})"
        )
        values = [low, high, *of_source, *values, *values, low, high, *of_delivered]
    else:
        sql = f"SELECT id FROM transfers WHERE id BETWEEN ? AND ? AND {condition}"
        values = [low, high, *values]
    return database.ids(sql, values)[::-1].tolist()


def _matches(glob: Glob, transfer: Transfer, deliveries: list[Delivery]) -> bool:
    source = transfer.source if glob.on_path else transfer.path
    return glob.matches(source) or any(glob.matches(each.path) for each in deliveries)
