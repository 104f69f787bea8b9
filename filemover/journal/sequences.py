"""The table `sequences`: the last number that each of a rule's counters gave on each day."""

from filemover.journal.database import Table


class Sequences(Table):
    def take(self, rule: int, counter: str, day: str, period: str, start: int) -> int:
        """Return the next number in `period`, which is how `day` begins. Call it in a transaction.

        Each day has a row, so no number comes twice in a period even if `reset` is edited.
        """
        last = self.last(rule, counter, period)
        number = start if last is None else max(last + 1, start)
        self._database.execute(
            "INSERT INTO sequences (rule, counter, day, last) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (rule, counter, day) DO UPDATE SET last = excluded.last",
            [rule, counter, day, number],
        )
        return number

    def last(self, rule: int, counter: str, period: str) -> int | None:
        ((last,),) = self._database.rows(
            "SELECT MAX(last) FROM sequences WHERE rule = ? AND counter = ? AND day LIKE ?",
            [rule, counter, f"{period}%"],
        )
        return None if last is None else int(last)
