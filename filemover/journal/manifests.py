"""The table `manifest_inputs`: the deliveries that each manifest lists, or that await one."""

from collections.abc import Collection, Iterator, Sequence

from filemover.core.delivery import Delivery
from filemover.core.variables import Variables
from filemover.journal.changes import insert
from filemover.journal.database import Table, placeholders
from filemover.journal.deliveries import Deliveries
from filemover.journal.variables import and_fit
from filemover.text.names import from_bytes, to_bytes

_LISTED_BY_ANOTHER_RULE, _CLEARED_AWAY = -1, -2
_PAGE = 500


def _unlisted(rule: int, target: str, variables: Variables) -> tuple[str, list[object]]:
    """Return the condition and values for the deliveries that await this run's manifest."""
    sql = "manifest = 0 AND manifest_inputs.rule = ? AND target = ?"
    fit, values = and_fit(variables)
    if fit:
        sql += f" AND EXISTS (SELECT 1 FROM transfers WHERE id = transfer{fit})"
    return sql, [rule, target, *values]


class Manifests(Table):
    def add_inputs(self, deliveries: Sequence[Delivery]) -> None:
        """Have the next manifest list these deliveries, unless an earlier one has."""
        columns: dict[str, Sequence[object]] = {
            "transfer": [each.transfer for each in deliveries],
            "target": [each.target for each in deliveries],
            "member": [to_bytes(each.member) for each in deliveries],
            "rule": [each.rule for each in deliveries],
        }
        insert(self._database, "manifest_inputs", columns, "DO NOTHING")

    def remove_unlisted(self, deliveries: Sequence[Delivery]) -> None:
        self._database.execute_many(
            "DELETE FROM manifest_inputs"
            " WHERE transfer = ? AND target = ? AND member = ? AND manifest = 0",
            [(each.transfer, each.target, to_bytes(each.member)) for each in deliveries],
        )

    def move_inputs(self, deliveries: Sequence[Delivery], target: str) -> None:
        """Follow these deliveries to another destination, so that each is still listed once."""
        self._database.execute_many(
            "UPDATE manifest_inputs SET target = ?"
            " WHERE transfer = ? AND target = ? AND member = ?",
            [(target, each.transfer, each.target, to_bytes(each.member)) for each in deliveries],
        )

    def remove_pending(self, rule: int, targets: Sequence[str]) -> list[int]:
        """Let no manifest that has yet to arrive list the files that are now at these targets.

        Return the ids of the manifests that thereby list nothing.
        """
        sql = "SELECT id FROM transfers WHERE rule = ? AND state <> 'done' AND origin = 'manifest'"
        sql += f" AND resend_of IS NULL AND key IN ({placeholders(targets)})"
        pending = list(self._database.ids(sql, [rule, *map(to_bytes, targets)]))
        # The rows stay, or a later attempt at one of these files would add its row again.
        self._database.execute_many(
            "UPDATE manifest_inputs SET manifest = ?"
            " WHERE manifest = ? AND rule = ? AND target = ?",
            [(_CLEARED_AWAY, each, rule, target) for each in (0, *pending) for target in targets],
        )
        return pending

    def has_inputs(self, manifest: int) -> bool:
        return self._any("manifest_inputs WHERE manifest = ?", [manifest])

    def inherit(self, transfer: int, theirs: int, targets: Collection[str]) -> None:
        """Let only one rule list a file: theirs if it has done so, and otherwise ours.

        `targets` are our destinations that have a manifest.
        """
        self._database.execute(
            "INSERT INTO manifest_inputs (transfer, target, member, rule, manifest)"
            " SELECT ours.transfer, ours.target, ours.member, ours.rule, ?"
            " FROM manifest_inputs JOIN deliveries AS listed USING (transfer, target, member)"
            " JOIN deliveries AS ours ON ours.path = listed.path AND ours.role = listed.role"
            " WHERE listed.transfer = ? AND listed.role = 'output' AND manifest <> 0"
            " AND ours.transfer = ? ON CONFLICT DO NOTHING",
            [_LISTED_BY_ANOTHER_RULE, theirs, transfer],
        )
        self._database.execute(
            "UPDATE manifest_inputs SET manifest = ? WHERE transfer = ? AND manifest = 0 AND EXISTS"
            " (SELECT 1 FROM deliveries AS listed JOIN deliveries AS ours USING (path, role)"
            " WHERE (listed.transfer, listed.target, listed.member) ="
            " (manifest_inputs.transfer, manifest_inputs.target, manifest_inputs.member)"
            " AND role = 'output' AND ours.transfer = ? AND NOT EXISTS"
            " (SELECT 1 FROM manifest_inputs AS own WHERE own.manifest = ? AND"
            " (own.transfer, own.target, own.member) = (ours.transfer, ours.target, ours.member))"
            f" AND ours.target IN ({placeholders(['', *targets])}))",
            [_LISTED_BY_ANOTHER_RULE, theirs, transfer, _LISTED_BY_ANOTHER_RULE, "", *targets],
        )

    def last_unlisted(self, rule: int, target: str, variables: Variables) -> int | None:
        """Return the id of the last transfer that awaits a manifest at this destination."""
        unlisted, values = _unlisted(rule, target, variables)
        sql = f"SELECT MAX(transfer) FROM manifest_inputs WHERE {unlisted}"
        ((last,),) = self._database.rows(sql, values)
        return int(last) if last else None

    def assign(self, rule: int, target: str, variables: Variables, manifest: int) -> None:
        unlisted, values = _unlisted(rule, target, variables)
        sql = f"UPDATE manifest_inputs SET manifest = ? WHERE {unlisted}"
        self._database.execute(sql, [manifest, *values])

    def inputs_of(self, manifest: int) -> Iterator[Delivery]:
        """Yield the deliveries that a manifest lists, by name."""
        keys = self._database.rows(
            "SELECT transfer, target, member FROM manifest_inputs"
            " JOIN deliveries USING (transfer, target, member)"
            " WHERE manifest = ? AND role = 'output' ORDER BY path, transfer",
            [manifest],
        )
        for start in range(0, len(keys), _PAGE):
            page = keys[start : start + _PAGE]
            found = Deliveries(self._database).of(list({key[0] for key in page}))
            by_key = {(each.transfer, *each.key): each for each in found}
            for transfer, target, member in page:
                yield by_key[transfer, target, from_bytes(member), "output"]
