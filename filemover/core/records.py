"""The journal's rows. Fields stand in the order of the columns that they are read from."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from filemover.model import Entry

State = Literal["waiting", "failed", "in_doubt", "done"]
Outcome = Literal["delivered", "empty", "left", "skipped", "quarantined", "superseded", "vanished"]
Role = Literal["output", "checksum", "marker", "archive", "quarantine", "download"]
DeliveryState = Literal[
    "staging",  # A hidden copy may exist.
    "publishing",  # The final name may exist: the intent record.
    "published",  # The store has confirmed the final name, which may not be flushed yet.
    "partial",  # `atomic: false` broke off, and may have left a fragment at the final name.
    "in_doubt",
    "delivered",
    "left",
    "pruned",
]
Hook = Literal["before", "after"]
Readiness = Literal[
    "",  # Its producer may still have been writing it.
    "settled",  # It stayed unchanged for long enough, and any marker was there.
    "verified",  # It also fitted its checksum file.
    "partial",  # It was delivered, and then its producer wrote more.
]


@dataclass(slots=True)
class Transfer:
    """One version of one source file, under one rule."""

    id: int
    rule: int
    connection: str
    key: str
    source: str
    """The file's whole path."""
    path: str
    """Its path below the rule's `from`."""
    size: int | None
    mtime: float
    mode: int | None
    stamp: str
    seen: str
    """The stamp at the last look. While it differs from `stamp`, this may be a past version."""
    found_at: float
    due: float | None
    """When to advance it. None if it is done, or waits for a marker or an operator."""
    md5: str | None
    state: State
    outcome: Outcome | None
    """Once this is set, only the source's removal can be left to do."""
    latest: bool
    """Scans compare the file of this key with this transfer."""
    resends: int | None
    """The transfer that this one repeats, at an operator's request."""
    accepted: bool
    """An operator has declared it delivered, so only archiving and removal are left."""
    claim: str | None
    attempts: int
    failures: int
    """Failed attempts in a row."""
    waits: int
    """Attempts in a row that found the file not ready."""
    taken_at: float | None
    """What `{now}` stands for."""
    finished_at: float | None
    removed: bool
    """filemover has removed the source, under this rule or another."""
    has_failed: bool
    """At any time, so that an operator may know it by its id."""
    marker: str | None
    """The stamp of the `wait_for` file that vouched for it, until that file is removed."""
    spent_marker: str | None
    """Likewise for the version before, for which alone that marker vouches."""
    step: str
    """Where it last failed; or what the removal of its source waits for: `share` or `quiet`."""
    cause: str
    remedy: str
    reason: str
    """Why it has its outcome. Unlike `cause`, a later error never changes it."""
    reason_step: str
    readiness: Readiness
    quiet_at: float | None
    """If its writers cannot be seen, when it will have been left alone long enough to remove."""
    samples: str | None
    """A hash of some pieces of a large file, to tell it from another with the same stamp."""
    served_once: bool
    """Its server removed it as it was read."""
    stored: tuple[Any, ...] | None = field(default=None, compare=False, repr=False)
    """Not a column: the row as the journal has it, so that only changes are written."""

    @property
    def entry(self) -> Entry:
        return Entry(self.key, self.source, self.size, self.mtime, self.stamp)

    @property
    def awaits_removal(self) -> bool:
        """True if it is finished, but its source has yet to be removed."""
        return self.step in ("share", "quiet")

    @property
    def arrival(self) -> tuple[float, float, str]:
        """Orders files by the scan that found them, and those of one scan by age."""
        return self.found_at, self.mtime, self.path

    @property
    def is_unread(self) -> bool:
        """True if this version has not been read, and nothing has been said about it."""
        return not (self.md5 or self.has_failed or self.accepted or self.outcome)

    def came_after(self, other: "Transfer") -> bool:
        # Between scans it goes by id, since the clock may have been set back.
        return (
            self.arrival > other.arrival if self.found_at == other.found_at else self.id > other.id
        )

    def decide(self, outcome: Outcome | None, reason: str = "", step: str = "") -> None:
        """Give the transfer its outcome, or with None take that back."""
        self.outcome, self.reason, self.reason_step = outcome, reason, step

    def differs(self, entry: Entry) -> bool:
        """Return True if the file has been written to, and has not just had a `chmod`."""
        return entry.size not in (None, self.size) or entry.mtime != self.mtime

    def adopt(self, entry: Entry) -> None:
        self.size = self.size if entry.size is None else entry.size
        if not self.resends:
            self.mtime, self.mode = entry.mtime, entry.mode
        self.stamp = self.seen = entry.stamp


@dataclass(slots=True)
class Delivery:
    """One output at one destination."""

    transfer: int
    destination: str
    member: str
    role: Role
    rule: int
    connection: str
    path: str
    state: DeliveryState = "staging"
    token: str = ""
    handle: str = ""
    in_place: bool = False
    replaces: bool = False
    size: int | None = None
    md5: str | None = None
    verified: str = "none"
    ours: bool = False
    """filemover put it there and has not seen it go or change, so retention may remove it."""
    stamp: str = ""
    """How to know the file at the final name again: first the one that it is to replace, or its
    own beginning if it is written in place; once it is published, its own stamp, for retention."""
    delivered_at: float | None = None
    progress: str = ""
    """While a large one is staged: hashes of what has been sent, so that it can be resumed."""
    digest: str = ""
    """`algorithm:hex`, if its checksum file holds another hash than MD5."""
    stored: tuple[Any, ...] | None = field(default=None, init=False, compare=False, repr=False)
    """As for a transfer. None if the journal does not have this row."""

    @property
    def key(self) -> tuple[str, str, Role]:
        return self.destination, self.member, self.role

    @property
    def is_sidecar(self) -> bool:
        """It speaks for an output, and is made without the source."""
        return self.role in ("checksum", "marker")

    @property
    def is_settled(self) -> bool:
        return self.state in ("delivered", "left", "pruned")


class Sighting(NamedTuple):
    """A file that a scan found for a rule."""

    entry: Entry
    path: str
    due: float
    readiness: Readiness = ""
    quiet_at: float | None = None
    spent_marker: str | None = None


class Claim(NamedTuple):
    """The right to advance some transfers. It lapses when its owner dies."""

    token: str
    transfers: list[Transfer]


class RuleRecord(NamedTuple):
    id: int
    name: str
    rules_file: str
    source: str
    selector: str
    created_at: float
    first_scan: float | None
    last_scan: float | None
    """The start of the last scan that succeeded."""


class Trouble(NamedTuple):
    """A failure of a rule as a whole, such as of its scan."""

    rule: int
    step: str
    cause: str
    remedy: str
    failures: int
    since: float
