"""Each rule's latest run, as far as another process or host must know it to go on with it."""

from filemover.journal.database import Table


class Runs(Table):
    def open(self, rule: int, now: float) -> None:
        """Give the run a new number, unless an open run has work left and must not clear again."""
        self._database.execute(
            "INSERT INTO runs (rule, number, is_open) VALUES (?, 1, 1) ON CONFLICT (rule)"
            " DO UPDATE SET number = runs.number + 1, is_open = 1 WHERE runs.is_open = 0 OR"
            " NOT EXISTS (SELECT 1 FROM transfers WHERE transfers.rule = ? AND due IS NOT NULL)",
            [rule, rule],
        )
        # All files that an earlier run has found belong with those for which it cleared a folder.
        self._database.execute(
            "UPDATE clears SET cleared_at = ? WHERE rule = ? AND cleared_at > ?"
            " AND run <> (SELECT number FROM runs WHERE runs.rule = clears.rule)",
            [now, rule, now],
        )

    def close(self, rule: int) -> None:
        self._database.execute("UPDATE runs SET is_open = 0 WHERE rule = ?", [rule])

    def started(self, rule: int) -> float | None:
        """Return the start of the stored run, or None between such runs."""
        rows = self._database.rows("SELECT started FROM runs WHERE rule = ?", [rule])
        return rows[0][0] if rows else None

    def set_started(self, rule: int, started: float | None) -> None:
        self._database.execute(
            "INSERT INTO runs (rule, started) VALUES (?, ?)"
            " ON CONFLICT (rule) DO UPDATE SET started = excluded.started",
            [rule, started],
        )
