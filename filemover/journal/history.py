"""Searches the transfers by name, MD5, rule, state and date, newest first."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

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
_FIRST_WINDOWS = (2_000, 20_000)
_WINDOW = 50_000
_FEW = 20_000
_IDS_IN_A_QUERY = 2_000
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


class _Condition(NamedTuple):
    sql: str
    values: Sequence[object] = ()


def _among(column: str, wanted: Sequence[object]) -> _Condition:
    return _Condition(f"{column} IN ({placeholders(wanted)})", wanted)


def _all_of(*conditions: _Condition) -> _Condition:
    values = [value for each in conditions for value in each.values]
    return _Condition(" AND ".join(each.sql for each in conditions), values)


@dataclass(frozen=True)
class Search:
    rules: Sequence[int]
    glob: Glob | None = None
    md5: str = ""
    """That of the source, or of a delivered file."""
    states: Sequence[str] = ()
    """States and outcomes."""
    since: float | None = None
    """Transfers that finished before this time are left out."""
    until: float | None = None
    """Transfers that finished or, if they have not, were found from this time on are left out."""
    before: int | None = None
    """Only lower ids are wanted."""
    parent: int | None = None
    """Only the members of this transfer are wanted."""
    after: int = 0
    """Only higher ids are wanted."""

    def condition(self) -> _Condition:
        """Return the condition on all but names and MD5s."""
        # `+ 0` keeps the planner on the ids, where it can stop at the first few.
        conditions = [_among("rule + 0", self.rules), _Condition("id + 0 > ?", [self.after])]
        if self.states:
            wanted = placeholders(self.states)
            either = f"(state IN ({wanted}) OR outcome IN ({wanted}))"
            conditions.append(_Condition(either, [*self.states, *self.states]))
        if self.since is not None:
            conditions.append(_Condition("(finished_at >= ? OR state <> 'done')", [self.since]))
        if self.until is not None:
            conditions.append(_Condition("COALESCE(finished_at, found_at) < ?", [self.until]))
        if self.parent is not None:
            is_member = "EXISTS (SELECT 1 FROM members WHERE transfer = id AND parent + 0 = ?)"
            conditions.append(_Condition(is_member, [self.parent]))
        return _all_of(*conditions)

    def indexed_conditions(self) -> list[_Condition]:
        """Return conditions that each fit an index, and of which every match passes one."""
        if self.parent is not None:
            return [
                _Condition("id IN (SELECT transfer FROM members WHERE parent = ?)", [self.parent])
            ]
        rules, states = _among("rule", self.rules), set(self.states)
        unfinished = _all_of(_Condition("state <> 'done'"), rules)
        if self.until is not None:
            found = _Condition("COALESCE(finished_at, found_at) < ?", [self.until])
            unfinished = _all_of(unfinished, found)
        if not states or states & {"done", "delivered"}:
            period = [self.since or 0.0, math.inf if self.until is None else self.until]
            return [_all_of(rules, _Condition("finished_at BETWEEN ? AND ?", period)), unfinished]
        stuck = _Condition("state IN ('failed', 'in_doubt')"), _among("state", self.states)
        undelivered = _Condition("outcome <> 'delivered'"), _among("outcome", self.states)
        conditions = [_all_of(*stuck, rules), _all_of(*undelivered, _among("rule + 0", self.rules))]
        return [*conditions, unfinished] if "waiting" in states else conditions

    def matches(self, transfer: Transfer, deliveries: list[Delivery]) -> bool:
        """Return True if the glob fits. SQL has checked the rest."""
        if not (glob := self.glob):
            return True
        source = transfer.source if glob.on_path else transfer.path
        return glob.matches(source) or any(glob.matches(each.path) for each in deliveries)


def search_transfers(database: Database, search: Search) -> Iterator[list[Match]]:
    """Yield the matches lazily, in pages, so that the newest few cost little to read."""
    for scope in _scopes(database, search) if search.rules else ():
        ids = _candidates(database, search, scope)
        for start in range(0, len(ids), _PAGE):
            sql, values = _all_of(_among("id", ids[start : start + _PAGE]), search.condition())
            matches = with_deliveries(database, f"{sql} ORDER BY id DESC", values)
            if page := [each for each in matches if search.matches(*each)]:
                yield page


def with_deliveries(database: Database, condition: str, values: Sequence[object]) -> list[Match]:
    transfers = Transfers(database).select(condition, values)
    deliveries: dict[int, list[Delivery]] = {each.id: [] for each in transfers}
    for delivery in Deliveries(database).of(list(deliveries)):
        deliveries[delivery.transfer].append(delivery)
    return [(each, deliveries[each.id]) for each in transfers]


def _scopes(database: Database, search: Search) -> Iterator[_Condition]:
    """Yield sets of ids from the newest down, as conditions on the column `{}`.

    Each is quick to search. The newest often fill a page, and only the rest is narrowed down.
    """
    below = 2**62 if search.before is None else search.before
    for size in _FIRST_WINDOWS:
        if not (window := _window(database, below, size)):
            return
        yield _Condition("{} BETWEEN ? AND ?", window)
        below = window[0]
    older = [_all_of(it, _Condition("id + 0 < ?", [below])) for it in search.indexed_conditions()]
    if (ids := _few_ids(database, older)) is not None:
        for start in range(0, len(ids), _IDS_IN_A_QUERY):
            yield _among("{}", ids[start : start + _IDS_IN_A_QUERY])
        return
    lowest = 0
    if search.since or search.until or search.parent:
        lowest, below = _bounds(database, older)
    while below > max(lowest, search.after + 1) and (window := _window(database, below, _WINDOW)):
        yield _Condition("{} BETWEEN ? AND ?", window)
        below = window[0]


def _window(database: Database, below: int, size: int) -> tuple[int, int] | None:
    ((high,),) = database.rows("SELECT MAX(id) FROM transfers WHERE id < ?", [below])
    return (high - size + 1, high) if high else None


def _few_ids(database: Database, conditions: list[_Condition]) -> list[int] | None:
    """Return the ids that pass any condition, newest first, or None if there are many."""
    found: set[int] = set()
    for sql, values in conditions:
        rows = database.rows(f"SELECT id FROM transfers WHERE {sql} LIMIT {_FEW}", values)
        if len(rows) == _FEW:
            return None
        found.update(number for (number,) in rows)
    return sorted(found, reverse=True)


def _bounds(database: Database, conditions: list[_Condition]) -> tuple[int, int]:
    """Return the lowest id that passes any condition, and the id after the highest."""
    query = "SELECT MIN(id), MAX(id) FROM transfers WHERE "
    rows = [database.rows(query + sql, values)[0] for sql, values in conditions]
    ids = [each for row in rows for each in row if each]
    return min(ids, default=0), max(ids, default=0) + 1


def _candidates(database: Database, search: Search, scope: _Condition) -> list[int]:
    """Return the ids in the scope that pass all but the glob itself, newest first."""
    ids, their_deliveries = (scope._replace(sql=scope.sql.format(it)) for it in ("id", "transfer"))
    if search.md5:
        source = delivered = _Condition("md5 = ?", [search.md5])
    elif glob := search.glob:
        source = _Condition(*glob.sql_filter(database, "source" if glob.on_path else "path"))
        delivered = _Condition(*glob.sql_filter(database, "path"))
    else:
        sql, values = _all_of(ids, search.condition())
        return database.ids(f"SELECT id FROM transfers WHERE {sql}", values)[::-1].tolist()
    sql, values = _all_of(their_deliveries, delivered)
    by_delivery = _Condition(f"id IN (SELECT transfer FROM deliveries WHERE {sql})", values)
    first, second = (_all_of(*it, search.condition()) for it in ((ids, source), (by_delivery,)))
    sql = " UNION ".join(f"SELECT id FROM transfers WHERE {it.sql}" for it in (first, second))
    return database.ids(sql, [*first.values, *second.values])[::-1].tolist()
