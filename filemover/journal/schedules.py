"""When the next scan is due, for each rule that several hosts share."""

from filemover.journal.database import Table


class Schedules(Table):
    def register(self, rule: int, schedule: str, scan_due: float) -> None:
        """Store a new or changed schedule. An unchanged schedule keeps its next scan time."""
        self._database.execute(
            "INSERT INTO schedules (rule, schedule, scan_due) VALUES (?, ?, ?) ON CONFLICT (rule)"
            " DO UPDATE SET schedule = excluded.schedule, scan_due = excluded.scan_due"
            " WHERE schedules.schedule <> excluded.schedule",
            [rule, schedule, scan_due],
        )

    def scan_due(self, rule: int) -> float:
        (row,) = self._database.rows("SELECT scan_due FROM schedules WHERE rule = ?", [rule])
        return float(row[0])

    def request_scan(self, rule: int, now: float) -> None:
        self._database.execute("UPDATE schedules SET scan_due = ? WHERE rule = ?", [now, rule])

    def plan_scan(self, rule: int, old: float, new: float) -> None:
        """Move the next scan from `old` to `new`, unless a request has come in between."""
        sql = "UPDATE schedules SET scan_due = ? WHERE rule = ? AND scan_due = ?"
        self._database.execute(sql, [new, rule, old])

    def rules_with_work(self, now: float) -> set[int]:
        """Return the rules that have anything due or under way, in one query for all rules."""
        rows = self._database.rows(
            "SELECT rule FROM schedules WHERE scan_due <= ?"
            " UNION SELECT rule FROM runs WHERE started IS NOT NULL"
            " UNION SELECT rule FROM claims UNION SELECT id FROM rules WHERE (SELECT MIN(due)"
            " FROM transfers WHERE rule = rules.id AND due IS NOT NULL) <= ?",
            [now, now],
        )
        return {rule for (rule,) in rows}

    def rules_that_gather(self) -> set[int]:
        """Return the rules in which any file waits for a bundle or a lead."""
        sql = "SELECT id FROM rules WHERE EXISTS"
        sql += " (SELECT 1 FROM members WHERE parent = 0 AND members.rule = rules.id)"
        return set(self._database.ids(sql))
