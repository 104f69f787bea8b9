"""The `commands` table. A row that has not succeeded is a command that started and never ended."""

from filemover.core.records import Hook
from filemover.journal.database import Database
from filemover.text.names import from_bytes, to_bytes

_KEY = "transfer = ? AND hook = ? AND member = ?"
_SUCCEED = "UPDATE commands SET succeeded = 1"
_FORGET = "DELETE FROM commands"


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

    def accepted(self, transfer: int, hook: Hook) -> set[str]:
        """Return the members for which only an operator has said that the command did its work."""
        rows = self._database.rows(
            "SELECT member FROM commands WHERE transfer = ? AND hook = ? AND accepted = 1",
            [transfer, hook],
        )
        return {from_bytes(member) for (member,) in rows}

    def start(self, transfer: int, hook: Hook, member: str) -> None:
        self._database.execute(
            "INSERT INTO commands (transfer, hook, member, succeeded) VALUES (?, ?, ?, 0)",
            [transfer, hook, to_bytes(member)],
        )

    def inherit(self, transfer: int, earlier: int, hook: Hook) -> None:
        """Count what the command did for another rule's transfer of the same file."""
        self._database.execute(
            "INSERT INTO commands (transfer, hook, member, succeeded, accepted)"
            " SELECT ?, hook, member, succeeded, accepted FROM commands"
            " WHERE transfer = ? AND hook = ? ON CONFLICT DO NOTHING",
            [transfer, earlier, hook],
        )

    def resolve(self, transfer: int, *, succeeded: bool) -> None:
        """Settle the commands that were cut short, as an operator says."""
        change = f"{_SUCCEED}, accepted = 1" if succeeded else _FORGET
        self._database.execute(f"{change} WHERE transfer = ? AND succeeded = 0", [transfer])

    def end(self, transfer: int, hook: Hook, member: str, *, succeeded: bool) -> None:
        change = _SUCCEED if succeeded else _FORGET
        self._database.execute(f"{change} WHERE {_KEY}", [transfer, hook, to_bytes(member)])
