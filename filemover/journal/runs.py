"""For each rule that any host may run: when its next scan is due, and its run in progress."""

from typing import NamedTuple

from filemover.journal.database import Database
from filemover.text.names import from_bytes


class Plan(NamedTuple):
    scan_due: float
    started: float | None
    """Of the run that has yet to be ended, by this host or another."""


class Stranded(NamedTuple):
    """A rescued copy on a host that its rule no longer runs on."""

    id: int
    rule: int
    host: str
    path: str
    source: str


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, rule: int, schedule: str, scan_due: float) -> None:
        """`scan_due` counts only for a new or changed schedule, so that no slot comes twice."""
        self._database.execute(
            "INSERT INTO runs (rule, schedule, scan_due) VALUES (?, ?, ?) ON CONFLICT (rule)"
            " DO UPDATE SET schedule = excluded.schedule, scan_due = excluded.scan_due"
            " WHERE runs.schedule <> excluded.schedule",
            [rule, schedule, scan_due],
        )

    def get(self, rule: int) -> Plan:
        (row,) = self._database.rows("SELECT scan_due, started FROM runs WHERE rule = ?", [rule])
        return Plan._make(row)

    def request_scan(self, rule: int, now: float) -> None:
        self._database.execute("UPDATE runs SET scan_due = ? WHERE rule = ?", [now, rule])

    def plan_scan(self, rule: int, old: float, new: float) -> None:
        """A request that has come since `old` was read stays."""
        sql = "UPDATE runs SET scan_due = ? WHERE rule = ? AND scan_due = ?"
        self._database.execute(sql, [new, rule, old])

    def set_started(self, rule: int, started: float | None) -> None:
        self._database.execute("UPDATE runs SET started = ? WHERE rule = ?", [started, rule])

    def rules_with_work(self, now: float) -> set[int]:
        """The rules that have anything due or under way: one query, however many are idle."""
        rows = self._database.rows(
            "SELECT rule FROM runs WHERE scan_due <= ? OR started IS NOT NULL"
            " UNION SELECT rule FROM claims UNION SELECT id FROM rules WHERE (SELECT MIN(due)"
            " FROM transfers WHERE rule = rules.id AND due IS NOT NULL) <= ?",
            [now, now],
        )
        return {rule for (rule,) in rows}

    def kept_at(self, rule: int, host: str, now: float) -> list[int]:
        """The due transfers that only this host is handed."""
        return self._database.ids(
            "SELECT id FROM transfers WHERE host <> '' AND host = ? AND rule = ? AND due <= ?"
            " AND claim IS NULL",
            [host, rule, now],
        ).tolist()

    def stranded(self) -> list[Stranded]:
        rows = self._database.rows(
            "SELECT transfers.id, rule, transfers.host, path, transfers.source FROM transfers"
            " JOIN rules ON rules.id = rule WHERE transfers.host <> '' AND state <> 'done'"
            " AND rules.host NOT IN ('', transfers.host) ORDER BY transfers.id"
        )
        return [
            Stranded(row[0], row[1], row[2], from_bytes(row[3]), from_bytes(row[4])) for row in rows
        ]

    def with_trouble(self, step: str) -> set[int]:
        """Return the rules that have a trouble in this step."""
        rows = self._database.rows("SELECT rule FROM troubles WHERE step = ?", [step])
        return {rule for (rule,) in rows}
