"""What the journal keeps for each rule: its identity, scans, troubles, mounts and clears."""

import os
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from filemover.core.records import RuleRecord, Trouble
from filemover.journal.database import Database, placeholders
from filemover.journal.events import WHOLE_RULE, Events
from filemover.journal.outbox import Outbox
from filemover.text.names import from_bytes, printable, to_bytes

_COLUMNS = ", ".join(RuleRecord._fields)
_RUN_NUMBER = "COALESCE((SELECT number FROM runs WHERE runs.rule = ?), 0)"


class Identity(NamedTuple):
    """What a rule is recognised by after it has been renamed."""

    rules_file: str
    source: str
    selector: str
    only_deletes: bool
    host: str = ""
    """The host whose own folder is the source. Each such host has its own record, `name@host`."""
    destinations: Sequence[str] = ()


def split_name(record_name: str) -> tuple[str, str]:
    """Return the rule's name in the rules file, and its `Identity.host`."""
    name, _, host = record_name.partition("@")
    return name, host


def _record_name(name: str, host: str) -> str:
    return f"{name}@{host}" if host else name


class Rules:
    def __init__(self, database: Database, host: str) -> None:
        self._database = database
        self._host = host

    def all(self) -> list[RuleRecord]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM rules ORDER BY id")
        return list(map(RuleRecord._make, rows))

    def get(self, rule: int) -> RuleRecord:
        (row,) = self._database.rows(f"SELECT {_COLUMNS} FROM rules WHERE id = ?", [rule])
        return RuleRecord._make(row)

    def recognise(self, rules: Mapping[str, Identity]) -> dict[str, RuleRecord]:
        """Return the record of each rule that has one, under its present or an earlier name."""
        records = self.all()
        by_name = {record.name: record for record in records}
        named: dict[str, RuleRecord] = {}
        for name, identity in rules.items():
            # The later spellings are for a source that has become shared, or a host's own.
            for host in (identity.host, "", identity.host or self._host):
                if record := by_name.get(_record_name(name, host)):
                    named.setdefault(name, record)
        found = {name: each for name, each in named.items() if each.source == rules[name].source}
        moved = [each for name, each in named.items() if name not in found]
        free = [each for each in reversed(records) if split_name(each.name)[0] not in rules] + moved
        # Where several rules of one folder were renamed at once, their `match` tells them apart,
        # and failing that their destinations.
        both = (True, False)
        for exact, by_place, (name, identity) in product(both, both, rules.items()):
            for record in () if name in found else free:
                # A name that has passed to another folder may also mean that `from` was edited.
                is_plain = name not in named and record not in moved and not by_place
                # A rule that an earlier edit has deleted comes back only with a destination.
                is_plain &= not record.is_deleted
                if _may_be_renamed(record, identity, exact) and (
                    is_plain or self._has_destination(record.id, identity.destinations)
                ):
                    found[name] = record
                    free.remove(record)
                    break
        for name, record in named.items():
            # With a new source and new destinations, a deleted rule's name is merely used again.
            if record.is_deleted and not self._has_destination(record.id, rules[name].destinations):
                continue
            if record in free:
                found.setdefault(name, record)
        return found

    def _has_destination(self, rule: int, destinations: Sequence[str]) -> bool:
        ids = ["", *destinations]
        is_one = f"rule = ? AND {{}} IN ({placeholders(ids)})"
        sql = f"SELECT 1 FROM destinations WHERE {is_one.format('id')} UNION ALL"
        sql += f" SELECT 1 FROM deliveries WHERE {is_one.format('target')} LIMIT 1"
        return bool(self._database.rows(sql, [rule, *ids] * 2))

    def register(self, rules: Mapping[str, Identity], now: float) -> dict[str, int]:
        found = self.recognise(rules)
        rows = {
            name: (_record_name(name, each.host), *each[:3], int(each.only_deletes))
            for name, each in rules.items()
        }
        old_names = {record.id: record.name for record in self.all()}
        # Names are unique, so a record whose name passes to another record is renamed first.
        self._database.execute_many(
            "UPDATE rules SET name = id || '~' || name WHERE name = ? AND id <> ?",
            [(row[0], found[name].id if name in found else 0) for name, row in rows.items()],
        )
        self._database.execute_many(
            "UPDATE rules SET name = ?, rules_file = ?, source = ?, selector = ?, only_deletes = ?,"
            " is_deleted = 0 WHERE id = ?",
            [(*rows[name], record.id) for name, record in found.items()],
        )
        self._database.execute_many(
            "INSERT INTO rules (name, rules_file, source, selector, only_deletes, created_at)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [(*row, now) for name, row in rows.items() if name not in found],
        )
        records = self.all()
        # A waiting notice must not pass to the recipients of the rule that takes its rule's name.
        renamed = (it for it in records if old_names.get(it.id, it.name) != it.name)
        Outbox(self._database).follow_renames({old_names[it.id]: it.name for it in renamed})
        self._note_deleted(records, rules)
        ids = {record.name: record.id for record in records}
        return {name: ids[row[0]] for name, row in rows.items()}

    def _note_deleted(self, records: list[RuleRecord], rules: Mapping[str, Identity]) -> None:
        """Mark the records whose rules are gone. Each host marks its own, when it has the edit."""
        files = {each.rules_file for each in rules.values()}
        for record in records:
            name, host = split_name(record.name)
            is_gone = name not in rules and record.rules_file in files and host in ("", self._host)
            if is_gone and not record.is_deleted:
                self._database.execute("UPDATE rules SET is_deleted = 1 WHERE id = ?", [record.id])

    def set_rules_file(self, rule: int, path: str) -> None:
        self._database.execute("UPDATE rules SET rules_file = ? WHERE id = ?", [path, rule])

    def make_own(self, record: RuleRecord) -> None:
        """Make a record from before there were several hosts stand for this host's own folder."""
        name = _record_name(record.name, self._host)
        if not self._database.rows("SELECT 1 FROM rules WHERE name = ?", [name]):
            self._database.execute("UPDATE rules SET name = ? WHERE id = ?", [name, record.id])
            Outbox(self._database).follow_renames({record.name: name})

    def homes(self) -> dict[int, str]:
        """Return the host of each rule that only one host may run."""
        return dict(self._database.rows("SELECT id, host FROM rules WHERE host <> ''"))

    def set_home(self, rule: int, host: str) -> None:
        self._database.execute("UPDATE rules SET host = ? WHERE id = ?", [host, rule])

    def note_first_scan(self, rule: int, moment: float) -> None:
        self._database.execute(
            "UPDATE rules SET first_scan = COALESCE(first_scan, ?) WHERE id = ?", [moment, rule]
        )

    def note_scan(self, rule: int, moment: float) -> None:
        self._database.execute("UPDATE rules SET last_scan = ? WHERE id = ?", [moment, rule])

    def note_up_to_date(self, rules: Sequence[int], moment: float) -> None:
        rows = [(moment, each) for each in rules]
        self._database.execute_many("UPDATE rules SET up_to_date_at = ? WHERE id = ?", rows)

    def is_cleared(self, rule: int, folder: str) -> bool:
        """Return True if the rule's latest run has emptied the folder."""
        sql = f"SELECT 1 FROM clears WHERE rule = ? AND folder = ? AND run = {_RUN_NUMBER}"
        return bool(self._database.rows(sql, [rule, folder, rule]))

    def cleared_at(self, rule: int, folder: str) -> float:
        sql = "SELECT cleared_at FROM clears WHERE rule = ? AND folder = ?"
        return next((float(row[0]) for row in self._database.rows(sql, [rule, folder])), 0.0)

    def note_cleared(self, rule: int, folder: str, now: float) -> None:
        self._database.execute(
            f"INSERT INTO clears (rule, folder, run, cleared_at) VALUES (?, ?, {_RUN_NUMBER}, ?)"
            " ON CONFLICT (rule, folder)"
            " DO UPDATE SET run = excluded.run, cleared_at = excluded.cleared_at",
            [rule, folder, rule, now],
        )

    def mount_point(self, rule: int, folder: str) -> str | None:
        rows = self._database.rows(
            "SELECT mount_point FROM mounts WHERE rule = ? AND folder = ?", [rule, to_bytes(folder)]
        )
        return from_bytes(rows[0][0]) if rows else None

    def note_mount_point(self, rule: int, folder: str, mount_point: str) -> None:
        self._database.execute(
            "INSERT INTO mounts (rule, folder, mount_point) VALUES (?, ?, ?)"
            " ON CONFLICT (rule, folder) DO UPDATE SET mount_point = excluded.mount_point",
            [rule, to_bytes(folder), to_bytes(mount_point)],
        )

    def forget_mount_points(self, rule: int) -> None:
        self._database.execute("DELETE FROM mounts WHERE rule = ?", [rule])

    def troubles(self, rule: int) -> dict[str, Trouble]:
        rows = self._database.rows(
            f"SELECT {', '.join(Trouble._fields)} FROM troubles WHERE rule = ?", [rule]
        )
        return {trouble.step: trouble for trouble in map(Trouble._make, rows)}

    def all_troubles(self) -> list[tuple[Trouble, str]]:
        """Return the troubles of all rules, each with its kind as in `Transfer.error_kind`."""
        rows = self._database.rows(f"SELECT {', '.join(Trouble._fields)}, error_kind FROM troubles")
        return [(Trouble._make(row[:-1]), row[-1]) for row in rows]

    def with_trouble(self, step: str) -> set[int]:
        return set(self._database.ids("SELECT rule AS id FROM troubles WHERE step = ?", [step]))

    def note_trouble(self, trouble: Trouble, error_kind: str = "") -> None:
        Events(self._database).add_failure(trouble.rule, WHOLE_RULE, trouble.step, trouble.cause)
        self.clear_trouble(trouble.rule, trouble.step)
        cause, remedy = printable(trouble.cause), printable(trouble.remedy)
        self._database.execute(
            f"INSERT INTO troubles ({', '.join(Trouble._fields)}, error_kind)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [*trouble._replace(cause=cause, remedy=remedy), error_kind],
        )

    def clear_trouble(self, rule: int, step: str) -> None:
        self._database.execute("DELETE FROM troubles WHERE rule = ? AND step = ?", [rule, step])


def _may_be_renamed(record: RuleRecord, identity: Identity, exact: bool) -> bool:
    # Rules files in one folder share a journal, and one may not take over the other's rules.
    same_file = record.rules_file == identity.rules_file or not os.path.exists(record.rules_file)
    same_files_taken = record.selector == identity.selector or not exact
    # A rule that only deletes would delete the files that the other had yet to deliver.
    same_kind = record.only_deletes == identity.only_deletes
    _, host = split_name(record.name)
    same_source = record.source == identity.source and host in ("", identity.host)
    return same_file and same_source and same_files_taken and same_kind
