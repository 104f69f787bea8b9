"""The hosts whose service uses this PostgreSQL journal, and the rules that each has loaded."""

from typing import Literal, NamedTuple

from filemover.journal.database import Table
from filemover.journal.leases import LEASE_SECONDS, NOW
from filemover.text.names import from_bytes

STEP = "hosts"
"""The step of the trouble that the hosts' rules differ."""
SAME_RULES = "give all hosts the same rules file"

_LISTED_SECONDS = 7 * 86400


class HostRecord(NamedTuple):
    name: str
    place: str
    """A value that differs between two machines of one name."""
    version: str
    fingerprint: str
    """The fingerprint of the host's rules."""
    seen_at: float
    state: Literal["running", "stopped", "lost"]


class StrandedCopy(NamedTuple):
    """A rescued copy on a host that its rule no longer runs on."""

    id: int
    rule: int
    host: str
    path: str
    source: str


class Hosts(Table):
    def all(self) -> list[HostRecord]:
        rows = self._database.rows(
            "SELECT name, place, version, fingerprint, seen_at,"
            " CASE WHEN has_stopped = 1 THEN 'stopped'"
            f" WHEN seen_at < {NOW} - ? THEN 'lost' ELSE 'running' END"
            f" FROM hosts WHERE seen_at > {NOW} - ? ORDER BY name",
            [LEASE_SECONDS, _LISTED_SECONDS],
        )
        return list(map(HostRecord._make, rows))

    def report(self, name: str, place: str, version: str, fingerprint: str) -> None:
        self._database.execute(
            f"INSERT INTO hosts VALUES (?, ?, ?, ?, {NOW}, 0) ON CONFLICT (name) DO UPDATE SET"
            " place = excluded.place, version = excluded.version, has_stopped = 0,"
            " fingerprint = excluded.fingerprint, seen_at = excluded.seen_at",
            [name, place, version, fingerprint],
        )
        # If the database's clock was set back, a dead host must not seem alive that much longer.
        self._database.execute(f"UPDATE hosts SET seen_at = {NOW} WHERE seen_at > {NOW}")

    def note_stop(self, name: str) -> None:
        self._database.execute("UPDATE hosts SET has_stopped = 1 WHERE name = ?", [name])

    def due_only_on(self, host: str, rule: int, now: float) -> list[int]:
        """Return the ids of the rule's due transfers that no other host may claim."""
        sql = (
            "SELECT id FROM transfers WHERE host <> '' AND host = ? AND rule = ? AND due <= ?"
            " AND claim IS NULL"
        )
        return self._database.ids(sql, [host, rule, now]).tolist()

    def stranded_copies(self) -> list[StrandedCopy]:
        rows = self._database.rows(
            "SELECT transfers.id, rule, transfers.host, path, transfers.source FROM transfers"
            " JOIN rules ON rules.id = rule WHERE transfers.host <> '' AND state <> 'done'"
            " AND rules.host NOT IN ('', transfers.host) ORDER BY transfers.id"
        )
        return [StrandedCopy._make([*row[:3], *map(from_bytes, row[3:])]) for row in rows]


def disagreement(hosts: list[HostRecord]) -> str:
    """Describe how the running hosts' rules differ. Return an empty string if they agree."""
    by_fingerprint: dict[str, list[str]] = {}
    for host in hosts:
        if host.state == "running":
            by_fingerprint.setdefault(host.fingerprint, []).append(host.name)
    parts = [f"{rules} on {', '.join(names)}" for rules, names in by_fingerprint.items()]
    return f"the hosts' rules differ: {'; '.join(parts)}" if len(parts) > 1 else ""
