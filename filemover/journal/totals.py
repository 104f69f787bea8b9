"""The `totals` table: what each rule has done in each day and hour, summed batch by batch."""

from collections.abc import Sequence
from datetime import date, datetime, tzinfo
from typing import NamedTuple

from filemover.journal.database import Table, placeholders

HOUR, DAY = 3600, 86400
KEPT_HOURS, KEPT_DAYS = 8 * 24, 400

_FIRST_DAY = date(1970, 1, 1).toordinal()


class Total(NamedTuple):
    files: int = 0
    """The number of files delivered."""
    size: int = 0
    failures: int = 0
    """How often a file has used up its retries, come into doubt, or been lost."""


def day_number(moment: float, zone: tzinfo | None) -> int:
    return datetime.fromtimestamp(moment, zone).toordinal() - _FIRST_DAY


def date_of(day: int) -> date:
    return date.fromordinal(day + _FIRST_DAY)


def hour_number(moment: float) -> int:
    return int(moment // HOUR)


class Totals(Table):
    def add(self, rule: int, total: Total, now: float, zone: tzinfo) -> None:
        self._database.execute(
            "INSERT INTO totals (seconds, period, rule, files, size, failures)"
            " VALUES (?, ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?) ON CONFLICT (seconds, period, rule)"
            " DO UPDATE SET files = totals.files + excluded.files,"
            " size = totals.size + excluded.size, failures = totals.failures + excluded.failures",
            [DAY, day_number(now, zone), rule, *total, HOUR, hour_number(now), rule, *total],
        )

    def by_rule(self, rules: Sequence[int], first_day: int) -> dict[tuple[int, int], Total]:
        """Return the totals by rule and day."""
        condition, values = _since(rules, DAY, first_day)
        sql = f"SELECT rule, period, files, size, failures FROM totals WHERE {condition}"
        return {row[:2]: Total._make(row[2:]) for row in self._database.rows(sql, values)}

    def summed(self, rules: Sequence[int], seconds: int, first: int) -> dict[int, Total]:
        """Return the sums over these rules, by day or by hour."""
        condition, values = _since(rules, seconds, first)
        rows = self._database.rows(
            "SELECT period, SUM(files), SUM(size), SUM(failures) FROM totals"
            f" WHERE {condition} GROUP BY period",
            values,
        )
        return {row[0]: Total(*map(int, row[1:])) for row in rows}

    def any_before(self, seconds: int, period: int) -> bool:
        return self._any("totals WHERE seconds = ? AND period < ?", [seconds, period])

    def prune(self, seconds: int, period: int) -> None:
        sql = "DELETE FROM totals WHERE seconds = ? AND period < ?"
        self._database.execute(sql, [seconds, period])


def _since(rules: Sequence[int], seconds: int, first: int) -> tuple[str, list[int]]:
    condition = f"seconds = ? AND period >= ? AND rule IN ({placeholders([0, *rules])})"
    return condition, [seconds, first, 0, *rules]
