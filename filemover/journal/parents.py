"""Leads from members to the transfers that deliver them, and back, for those who only read."""

from collections.abc import Sequence

from filemover.core.transfer import Transfer
from filemover.journal.database import Table, placeholders
from filemover.journal.members import Members
from filemover.journal.transfers import Transfers


class Parents(Table):
    def of(self, ids: Sequence[int]) -> dict[int, Transfer]:
        """Return the transfer that delivers each member: its bundle, its lead, or its lead's."""
        members = Members(self._database).of(ids)
        if not (wanted := list({each.parent for each in members.values() if each.parent})):
            return {}
        parents = Transfers(self._database).select(f"id IN ({placeholders(wanted)})", wanted)
        tops = {each.id: each for each in parents} | self.of(wanted)
        return {number: tops[it.parent] for number, it in members.items() if it.parent in tops}

    def member_counts(self, ids: Sequence[int]) -> dict[int, int]:
        """Return the number of members of each of these transfers that has any."""
        sql = f"SELECT parent, COUNT(*) FROM members WHERE parent IN ({placeholders(ids)})"
        return dict(self._database.rows(f"{sql} GROUP BY parent", ids)) if ids else {}

    def first_members(self, parent: int, limit: int) -> list[Transfer]:
        first = "SELECT transfer FROM members WHERE parent = ? ORDER BY transfer LIMIT ?"
        return Transfers(self._database).select(f"id IN ({first}) ORDER BY id", [parent, limit])
