"""The `run_requests` table: the rules that an operator wants run now, by whichever host can."""

from collections.abc import Sequence

from filemover.journal.database import Table


class RunRequests(Table):
    def add(self, rule: int) -> None:
        sql = "INSERT INTO run_requests (rule) VALUES (?) ON CONFLICT DO NOTHING"
        self._database.execute(sql, [rule])

    def rules(self) -> Sequence[int]:
        return self._database.ids("SELECT rule AS id FROM run_requests")

    def take(self, rule: int) -> bool:
        """Remove a request. Return False if another host was first."""
        return bool(self._database.execute("DELETE FROM run_requests WHERE rule = ?", [rule]))
