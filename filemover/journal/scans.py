"""How far a rule's scans have come, for each of the variables' values that choose its files.

One customer's run says nothing about the dated folders of the next, so each has its own time.
"""

from filemover.core.records import RuleRecord
from filemover.core.variables import Variables
from filemover.journal.database import Table

# The name of a counter in `sequences`, whose `day` holds the values.
_SCANS = "last scan"


class Scans(Table):
    def last(self, rule: RuleRecord, variables: Variables) -> float | None:
        """Return when the last successful scan with these values began, or else any scan."""
        sql = "SELECT last FROM sequences WHERE rule = ? AND counter = ? AND day = ?"
        choice = variables.choice
        rows = self._database.rows(sql, [rule.id, _SCANS, choice]) if choice else []
        return float(rows[0][0]) if rows else rule.last_scan

    def note(self, rule: int, variables: Variables, moment: float) -> None:
        if variables.choice:
            self._database.execute(
                "INSERT INTO sequences (rule, counter, day, last) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (rule, counter, day) DO UPDATE SET last = excluded.last",
                [rule, _SCANS, variables.choice, int(moment)],
            )

    def pass_on(self, rule: RuleRecord, heir: int) -> None:
        """Let a new rule's `since` and dates begin where the scans of `rule` have ended."""
        self._database.execute(
            "UPDATE rules SET first_scan = ?, last_scan = ? WHERE id = ?",
            [rule.last_scan, rule.last_scan, heir],
        )
        self._database.execute(
            "INSERT INTO sequences (rule, counter, day, last)"
            " SELECT ?, counter, day, last FROM sequences WHERE rule = ? AND counter = ?",
            [heir, rule.id, _SCANS],
        )
