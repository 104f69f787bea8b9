"""The `commands` table. A row that has not succeeded is a command that started and never ended."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from filemover.core.records import CommandKey
from filemover.journal.database import Table, placeholders
from filemover.text.names import from_bytes, to_bytes

_OF_TRANSFER = "transfer = ? AND command = ?"
_SUCCEED = "UPDATE commands SET succeeded = 1"
_FORGET = "DELETE FROM commands"


class CommandRun(NamedTuple):
    transfer: int
    command: CommandKey
    member: str
    state: Literal["started", "succeeded", "accepted"]
    """`accepted` if only an operator has said that the command did its work."""


class Commands(Table):
    def of(self, transfer: int, key: CommandKey) -> dict[str, bool]:
        """Return, for each member that the command was started for, whether it succeeded."""
        sql = f"SELECT member, succeeded FROM commands WHERE {_OF_TRANSFER}"
        rows = self._database.rows(sql, [transfer, key])
        return {from_bytes(member): bool(succeeded) for member, succeeded in rows}

    def runs(self, transfers: Sequence[int]) -> list[CommandRun]:
        """Return all that was started for these transfers, `before` first."""
        rows = self._database.rows(
            "SELECT transfer, command, member, CASE WHEN accepted = 1 THEN 'accepted'"
            " WHEN succeeded = 1 THEN 'succeeded' ELSE 'started' END FROM commands"
            f" WHERE transfer IN ({placeholders(transfers)}) ORDER BY command DESC, member",
            transfers,
        )
        return [CommandRun(row[0], row[1], from_bytes(row[2]), row[3]) for row in rows]

    def programs(self, transfer: int, key: CommandKey) -> set[str]:
        """Return the hashes of the commands that were started, which edits may have changed."""
        sql = f"SELECT DISTINCT program FROM commands WHERE {_OF_TRANSFER}"
        return {row[0] for row in self._database.rows(sql, [transfer, key])}

    def start(self, transfer: int, key: CommandKey, member: str, program: str) -> None:
        self._database.execute(
            "INSERT INTO commands (transfer, command, member, program, succeeded)"
            " VALUES (?, ?, ?, ?, 0)",
            [transfer, key, to_bytes(member), program],
        )

    def inherit(self, transfer: int, earlier: int, key: CommandKey) -> None:
        """Copy the command's runs from another rule's transfer of the same file."""
        self._database.execute(
            "INSERT INTO commands (transfer, command, member, program, succeeded, accepted)"
            " SELECT ?, command, member, program, succeeded, accepted FROM commands"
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
