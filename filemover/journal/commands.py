"""The `commands` table. A row that has not succeeded is a command that started and never ended."""

from filemover.core.records import CommandKey
from filemover.journal.database import Table
from filemover.text.names import from_bytes, to_bytes

_OF_TRANSFER = "transfer = ? AND command = ?"
_SUCCEED = "UPDATE commands SET succeeded = 1"
_FORGET = "DELETE FROM commands"


class Commands(Table):
    def of(self, transfer: int, key: CommandKey) -> dict[str, bool]:
        """Return, for each member that the command was started for, whether it succeeded."""
        sql = f"SELECT member, succeeded FROM commands WHERE {_OF_TRANSFER}"
        rows = self._database.rows(sql, [transfer, key])
        return {from_bytes(member): bool(succeeded) for member, succeeded in rows}

    def accepted(self, transfer: int, key: CommandKey) -> set[str]:
        """Return the members for which only an operator has said that the command did its work."""
        sql = f"SELECT member FROM commands WHERE {_OF_TRANSFER} AND accepted = 1"
        return {from_bytes(member) for (member,) in self._database.rows(sql, [transfer, key])}

    def start(self, transfer: int, key: CommandKey, member: str) -> None:
        self._database.execute(
            "INSERT INTO commands (transfer, command, member, succeeded) VALUES (?, ?, ?, 0)",
            [transfer, key, to_bytes(member)],
        )

    def inherit(self, transfer: int, earlier: int, key: CommandKey) -> None:
        """Copy the command's runs from another rule's transfer of the same file."""
        self._database.execute(
            "INSERT INTO commands (transfer, command, member, succeeded, accepted)"
            " SELECT ?, command, member, succeeded, accepted FROM commands"
            f" WHERE {_OF_TRANSFER} ON CONFLICT DO NOTHING",
            [transfer, earlier, key],
        )

    def resolve(self, transfer: int, *, succeeded: bool) -> None:
        """Record what an operator says about the commands that were cut short."""
        change = f"{_SUCCEED}, accepted = 1" if succeeded else _FORGET
        self._database.execute(f"{change} WHERE transfer = ? AND succeeded = 0", [transfer])

    def end(self, transfer: int, key: CommandKey, member: str, *, succeeded: bool) -> None:
        sql = f"{_SUCCEED if succeeded else _FORGET} WHERE {_OF_TRANSFER} AND member = ?"
        self._database.execute(sql, [transfer, key, to_bytes(member)])
