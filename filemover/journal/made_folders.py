"""The table `made_folders`: the folders that a rule has made where it also prunes."""

from filemover.journal.database import Table
from filemover.text.names import to_bytes

_KEY = "rule = ? AND connection = ? AND path = ?"


class MadeFolders(Table):
    def has(self, rule: int, connection: str, path: str) -> bool:
        return self._any(f"made_folders WHERE {_KEY}", [rule, connection, to_bytes(path)])

    def add(self, rule: int, connection: str, path: str) -> None:
        sql = "INSERT INTO made_folders (rule, connection, path) VALUES (?, ?, ?)"
        self._database.execute(f"{sql} ON CONFLICT DO NOTHING", [rule, connection, to_bytes(path)])

    def remove(self, rule: int, connection: str, path: str) -> None:
        sql = f"DELETE FROM made_folders WHERE {_KEY}"
        self._database.execute(sql, [rule, connection, to_bytes(path)])
