"""Leads from members to the transfers that deliver them, and back, for those who only read."""

from collections.abc import Collection, Sequence
from functools import cache

from filemover.core.delivery import Delivery
from filemover.core.records import Member
from filemover.core.transfer import Transfer
from filemover.journal.commands import Commands
from filemover.journal.database import Table, placeholders
from filemover.journal.deliveries import Deliveries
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

    def followed_by(self, members: Collection[Member]) -> dict[int, Transfer | None]:
        """Return the transfer whose outcome each member shares, by the member's id.

        A companion follows the bundle that has delivered its lead, whatever becomes of that lead.
        """
        get, is_exposed = cache(Transfers(self._database).get), cache(self.is_exposed)
        leads = Members(self._database).of([it.parent for it in members if it.name and it.parent])
        bundles = {
            lead.transfer: bundle
            for lead in leads.values()
            if lead.md5 and (bundle := get(lead.parent))
            if bundle.outcome == "delivered" and (not bundle.accepted or is_exposed(bundle.id))
        }
        return {it.transfer: bundles.get(it.parent) or get(it.parent) for it in members}

    def partners_of(self, transfer: int) -> list[Transfer]:
        """Return the other files of a lead's or companion's pair that are still in the source."""
        members = Members(self._database)
        own = members.of([transfer]).get(transfer)
        lead = own.parent if own and own.name else transfer
        ids = [each for each in (lead, *members.ids_of(lead)) if each != transfer] if lead else []
        return [each for each in Transfers(self._database).in_order(ids) if each.is_latest]

    def is_exposed(self, parent: int) -> bool:
        """Return True if an output of this transfer may have reached a destination or a command."""
        has_begun = any(each.has_begun for each in Deliveries(self._database).of([parent]))
        return has_begun or bool(Commands(self._database).of(parent, "after"))

    def unconfirmed_bundles_at(self, rule: int, connection: str, path: str) -> list[Delivery]:
        """Return the rule's copies of bundles that may have this name, but are not delivered."""
        sql = "SELECT id FROM transfers WHERE rule = ? AND origin = 'bundle'"
        ids = self._database.ids(f"{sql} AND COALESCE(outcome, 'skipped') = 'skipped'", [rule])
        return [
            each
            for each in Deliveries(self._database).of(ids.tolist())
            if (each.connection, each.path) == (connection, path)
            and each.state in ("publishing", "published", "in_doubt")
        ]

    def member_counts(self, ids: Sequence[int]) -> dict[int, int]:
        """Return the number of members of each of these transfers that has any."""
        sql = f"SELECT parent, COUNT(*) FROM members WHERE parent IN ({placeholders(ids)})"
        return dict(self._database.rows(f"{sql} GROUP BY parent", ids)) if ids else {}

    def any_member(self, parent: int) -> Transfer | None:
        one = "id = (SELECT transfer FROM members WHERE parent = ? LIMIT 1)"
        return next(iter(Transfers(self._database).select(one, [parent])), None)

    def first_members(self, parent: int, limit: int) -> list[Transfer]:
        first = "SELECT transfer FROM members WHERE parent = ? ORDER BY transfer LIMIT ?"
        return Transfers(self._database).select(f"id IN ({first}) ORDER BY id", [parent, limit])
