"""The `commands` table. A row that has not succeeded is a command that started and never ended."""

from filemover.journal.database import Database
from filemover.journal.records import Hook
from filemover.names import from_bytes, to_bytes

_KEY = "transfer = ? AND hook = ? AND member = ?"


class Commands:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, transfer: int, hook: Hook) -> dict[str, bool]:
        """For each member that the command was started for, whether it succeeded."""
        rows = self._database.rows(
            "SELECT member, succeeded FROM commands WHERE transfer = ? AND hook = ?",
            [transfer, hook],
        )
        return {from_bytes(member): bool(succeeded) for member, succeeded in rows}

    def start(self, transfer: int, hook: Hook, member: str) -> None:
        self._database.execute(
            "INSERT INTO commands (transfer, hook, member, succeeded) VALUES (?, ?, ?, 0)",
            [transfer, hook, to_bytes(member)],
        )

    def resolve(self, transfer: int, *, succeeded: bool) -> None:
        """Settle the commands that were cut short, as an operator says."""
        self._end(succeeded, "transfer = ? AND succeeded = 0", [transfer])

    def end(self, transfer: int, hook: Hook, member: str, *, succeeded: bool) -> None:
        self._end(succeeded, _KEY, [transfer, hook, to_bytes(member)])

    def _end(self, succeeded: bool, condition: str, values: list[object]) -> None:
        change = "UPDATE commands SET succeeded = 1" if succeeded else "DELETE FROM commands"
        self._database.execute(f"{change} WHERE {condition}", values)
