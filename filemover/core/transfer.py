# mypy: disable-error-code=misc
"""A transfer, and every change that it can undergo."""

from dataclasses import field
from typing import Any, Literal

from filemover.core.frozen import IllegalTransition, frozen_for_mypy
from filemover.model import Entry

Origin = Literal[
    "file",  # A scan found it in the rule's source.
    "resend",  # An operator asked to repeat an earlier transfer, from its archive copy or source.
    "rescued",  # Its server removed the file as it was read, so a download is now its source.
    "bundle",  # filemover makes it from the files of other transfers, which are its members.
    "manifest",  # filemover makes it, as a list of what one destination has been given.
]
State = Literal[
    "waiting",  # It has work to do at `due` or, with no `due`, when a scan wakes it.
    "failed",  # Its last attempt failed. It is retried at `due` or, with no `due`, held.
    "in_doubt",  # A delivery or a command may have happened, and an operator must say if it did.
    "done",  # It has an outcome and no work, until a scan or an operator takes it up again.
]
Outcome = Literal[
    "delivered",  # Every destination, and the archive, has it.
    "empty",  # It has no content, and the rule does not deliver such files.
    "duplicate",  # The rule has delivered its content before, and skips such files.
    "deleted",  # It was old, and the rule does nothing but delete such files.
    "left",  # Its name was taken, or no destination takes it. The source stays.
    "skipped",  # An operator gave it up, or another rule took it over. The source stays.
    "quarantined",  # It can never succeed, and has been copied to the quarantine.
    "superseded",  # A newer version replaced it before it was delivered everywhere.
    "vanished",  # Someone took it away before it was delivered everywhere.
]
SourceState = Literal[
    "present",  # filemover has neither removed the file nor seen it replaced.
    "replaced",  # Another transfer now stands for the file of that name.
    "removed",  # A removal, under this rule or another, has deleted it or found it gone.
]
RemovalWait = Literal[
    "",  # The source's removal has not been put off.
    "share",  # Another rule or file still needs the source.
    "quiet",  # The source must stay until `quiet_at`.
    "begun",  # The wait is over, and the source may have been renamed aside.
]
Readiness = Literal[
    "",  # Its producer may still have been writing it.
    "settled",  # It stayed unchanged for long enough, and any marker was there.
    "verified",  # It also matched its checksum file.
    "partial",  # It was delivered, and then its producer wrote more.
]

SAFE_TO_REMOVE = ("delivered", "empty", "duplicate", "deleted", "quarantined")
"""The outcomes after which a rule no longer needs the source."""

AWAITS_BUNDLE = "it waits for its bundle"
GOES_WITH = "it goes with"
_SUPERSEDED = "a newer version took its place"
_TAKEN_OVER = "has taken it over"


@frozen_for_mypy
class Transfer:
    """One version of one source file, under one rule. The fields are the journal's columns."""

    id: int
    rule: int
    origin: Origin
    resend_of: int | None
    """The id of the transfer that a resend repeats. A resent bundle's origin is still `bundle`."""
    found_at: float
    variables: str
    """The `--set` of the run that found this version. `core/variables.py` explains it."""

    # Where the source is.
    key: str
    """The store's id for the file. It is the path, unless two files can share a path."""
    source: str
    """The file's whole path."""
    path: str
    """The file's path below the rule's `from`."""
    connection: str
    host: str
    """The only host that has the copy of a file that may have been served once, or empty."""
    source_state: SourceState
    removal_wait: RemovalWait
    served_once: bool
    """True if the server removed the file as it was read, and no copy has taken its place yet."""
    rescued_from: str
    """For a rescued file, the `connection:path` that its source had. Empty if that is unknown."""

    # Which version of the file this is.
    size: int | None
    mtime: float
    mode: int | None
    stamp: str
    """This version's metadata, as in `Entry`. Empty if only the content can identify it."""
    seen: str
    """The stamp that the file at this name had when it was last seen. Empty if unknown."""
    seen_with: str | None
    """The `--set` of the run that saw `seen`, until it has looked if that is a new version."""
    md5: str | None
    samples: str | None
    """A hash of some pieces of a large file, which shows a change that the stamp misses."""
    readiness: Readiness
    quiet_at: float | None
    """If writers cannot be seen, when the file will have been unchanged long enough to remove."""
    marker: str | None
    """The stamp of the `wait_for` file that came with this version, until that file is removed."""
    previous_marker: str | None
    """The stamp of the previous version's marker, which does not count for this version."""

    # What work is left.
    state: State
    due: float | None
    """When the next attempt may begin. None if no timer will start one."""
    claim: str | None
    """The token of the batch that is working on the transfer."""
    attempts: int
    failures: int
    """The number of attempts in a row that have failed."""
    waits: int
    """The number of attempts in a row that found the file not ready."""
    wait_reason: str
    """What the transfer, or the removal of its source, was last left waiting for."""
    taken_at: float | None
    """The time that `{now}` stands for in this transfer's names."""
    resend_to: str
    """The one place that a resend goes to. Empty for all of the rule's destinations."""
    seq: int | None
    """The number that `{seq}` stands for. Once it is given, `taken_at` is fixed too."""
    accepted: bool
    """True if an operator has delivered it by hand, so only archiving and removal are left."""

    # How the last attempt failed.
    has_failed: bool
    """True once any attempt has failed. The id has then been shown, and is never reused."""
    error_step: str
    error_cause: str
    error_remedy: str
    error_kind: str
    """Equal for all files that have last failed for the same cause."""

    # How the transfer ended. A later error never changes this.
    outcome: Outcome | None
    """Once this is set, only sidecars and the source's removal can be left to do."""
    reason: str
    """Why the transfer has that outcome."""
    reason_step: str
    """The step that found a quarantined file to be bad."""
    finished_at: float | None

    stored: tuple[Any, ...] | None = field(default=None, compare=False, repr=False)
    """Not a column: the values that the journal has, so that only changes are written."""

    @property
    def entry(self) -> Entry:
        return Entry(self.key, self.source, self.size, self.mtime, self.stamp)

    @property
    def is_latest(self) -> bool:
        """True if scans compare the file of this key with this transfer."""
        return self.source_state == "present" and self.origin == "file"

    @property
    def next_variables(self) -> str:
        """The `--set` of the run that is to make the next attempt."""
        return self.variables if self.seen_with is None else self.seen_with

    @property
    def is_generated(self) -> bool:
        """True if filemover makes the content itself, so that there is no source."""
        return self.origin in ("bundle", "manifest")

    @property
    def has_source(self) -> bool:
        """True if the content is an arrival's, which the rule archives and removes."""
        return self.origin in ("file", "rescued")

    @property
    def is_new_content(self) -> bool:
        """False for a resend or a manifest, which only repeat or list what has been delivered."""
        return not self.resend_of and self.origin != "manifest"

    @property
    def is_parked(self) -> bool:
        """True if the transfer waits for something other than time or an operator."""
        return self.state == "waiting" and self.due is None

    @property
    def is_handed_over(self) -> bool:
        """True if another rule, and not an operator, has ended the transfer."""
        return self.outcome == "skipped" and self.reason.endswith(_TAKEN_OVER)

    @property
    def has_followed_parent(self) -> bool:
        """True for a member that was skipped or left only because its bundle or lead ended."""
        return self.reason.startswith(GOES_WITH)

    @property
    def is_unread(self) -> bool:
        """True if this version has not been read, and nothing has been reported about it."""
        return not (self.md5 or self.has_failed or self.accepted or self.outcome)

    @property
    def arrival(self) -> tuple[float, float, str]:
        """A key that sorts files by the scan that found them, and those of one scan by age."""
        return self.found_at, self.mtime, self.path

    @property
    def cause(self) -> str:
        """The explanation of the transfer's state that an operator is shown."""
        return self.error_cause or self.wait_reason or self.reason

    def came_after(self, other: "Transfer") -> bool:
        """Return True if this file arrived later than the other transfer's file."""
        if self.found_at == other.found_at:
            return self.arrival > other.arrival
        return self.id > other.id  # The clock may have been set back between two scans.

    def differs(self, entry: Entry) -> bool:
        """Return True if the file has been written to, and has not just had a `chmod`."""
        return entry.size not in (None, self.size) or entry.mtime != self.mtime

    def wants_removal(self, *, rule_removes: bool) -> bool:
        """Return True if this rule should now remove the source, provided that others agree."""
        if not self.has_source or (self.origin, self.source_state) == ("file", "replaced"):
            return False
        if self.finished_at and not (self.removal_wait and self.is_latest):
            return False
        removes = rule_removes or self.origin == "rescued" or self.outcome == "quarantined"
        return removes and self.outcome in SAFE_TO_REMOVE

    # Learning about the source.

    def see(self, stamp: str) -> None:
        """Record the stamp that the file at the source's name now has."""
        self.seen = stamp

    def note_seen_with(self, variables: str | None) -> None:
        self.seen_with = variables

    def set_variables(self, variables: str) -> None:
        self.variables, self.seen_with = variables, None

    def adopt(self, entry: Entry, quiet_at: float | None) -> None:
        """Take the metadata of a file that counts as this version, as after a `touch`."""
        self.size = self.size if entry.size is None else entry.size
        if not self.resend_of:
            self.mtime, self.mode = entry.mtime, entry.mode
        self.set_stamp(entry.stamp)
        self.quiet_at = quiet_at

    def extend_quiet(self, until: float | None) -> None:
        """Let the source wait at least this long to be removed, if it has to wait at all."""
        self.quiet_at = self.quiet_at and max(self.quiet_at, until or 0)

    def limit_quiet(self, latest: float) -> None:
        """Let the source wait no longer than this to be removed, as after a clock change."""
        self.quiet_at = self.quiet_at and min(self.quiet_at, latest)

    def set_stamp(self, stamp: str) -> None:
        self.stamp = self.seen = stamp

    def note_content(self, size: int | None, md5: str | None, samples: str | None) -> None:
        self.size, self.md5, self.samples = size, md5, samples

    def note_read_by_parent(self, stamp: str, size: int | None, md5: str) -> None:
        """Become the version that this transfer's bundle or pair has read."""
        if self.md5 != md5:
            self.stamp = stamp
            self.note_content(size, md5, None)

    def note_generated(
        self, file: str, path: str, size: int | None, md5: str | None, mode: int | None
    ) -> None:
        """Take the file that filemover has just made as the source, to be delivered as `path`."""
        self.source, self.path, self.mode = file, path, mode
        self.note_content(size, md5, None)

    def restrict_mode(self, mode: int | None) -> None:
        """Let nobody read the outputs who could not read a file with this mode."""
        if mode is not None:
            self.mode = mode if self.mode is None else self.mode & (mode | 0o700)

    def distrust_stamp(self) -> None:
        """Note that the content has changed although the stamp has not."""
        self.stamp = ""

    def note_settled(self, marker: str | None = None) -> None:
        self.readiness, self.marker = self.readiness or "settled", marker or self.marker

    def see_ready(self, stamp: str, now: float, marker: str | None = None) -> None:
        """Note that a scan found the file ready, unless `stamp` is another version's."""
        if stamp == self.stamp and self.due is not None and self.due <= now:
            self.note_settled(marker)

    def note_verified(self) -> None:
        self.readiness = "verified"

    def inherit_readiness(self, other: "Transfer") -> None:
        self.readiness, self.marker = other.readiness, other.marker

    def note_unsettled(self) -> None:
        self.readiness = ""

    def forget_marker(self) -> None:
        """Note that the marker is gone, so that a new marker counts even with the same stamp."""
        self.marker = None

    def set_time(self, taken_at: float | None) -> None:
        if self.seq is None:  # A number belongs to the day on which it was given.
            self.taken_at = taken_at

    def number(self, seq: int | None, taken_at: float | None) -> None:
        """Fix the values of `{seq}` and `{now}`."""
        self.seq, self.taken_at = seq, taken_at

    def move(self, connection: str, key: str, source: str, path: str) -> None:
        """Follow the source to its new name, or to a new spelling of the rule's `from`."""
        self.connection, self.key, self.source, self.path = connection, key, source, path

    def reserve_for(self, host: str) -> None:
        """Let only the host that may have the only copy work on the file. "" stands for any."""
        self.host = host

    def note_served_once(self, host: str) -> None:
        """Note that the server has removed the file, so that only `host` has its download."""
        self.served_once, self.host = True, host

    def rescue(self, copy: str, host: str) -> None:
        """Make a download on that host's disk the source, because the original is gone."""
        self.rescued_from = f"{self.connection}:{self.source}"
        self.move("", copy, copy, self.path)
        self.origin, self.host, self.served_once = "rescued", host, False
        self.set_stamp("")

    def note_replaced(self) -> None:
        if self.source_state == "present":
            self.source_state = "replaced"

    def reinstate(self) -> None:
        """Stand for the file again, after its rule has read the same path on another server."""
        self.source_state = "present"

    def end_removal_wait(self) -> None:
        """Note that a removal that was put off now begins. Its rename may change the mtime."""
        if self.removal_wait:
            self.removal_wait = "begun"

    def note_removed(self) -> None:
        self.source_state = "removed"

    def note_removed_by_another(self) -> None:
        if self.is_latest:
            self.note_removed()

    # Deciding the outcome.

    def decide(self, outcome: Outcome, reason: str = "", step: str = "") -> None:
        if self.outcome:
            raise IllegalTransition(f"transfer {self.id} is {self.outcome}, not {outcome}")
        self.outcome, self.reason, self.reason_step = outcome, reason, step

    def supersede(self) -> None:
        self.decide("superseded", _SUPERSEDED)

    def supersede_as_partial(self) -> None:
        """Take back `delivered`, since the copy has turned out to be only the file's beginning."""
        self._clear_outcome("delivered")
        reason = f"its upload went on later, so the delivered copy of {self.size} bytes is partial"
        self.decide("superseded", reason)
        self.readiness = "partial"

    def reopen(self) -> None:
        """Take back an outcome that left the file undelivered. Its deliveries so far stand."""
        self._clear_outcome("vanished", "skipped", "left")

    def spare(self) -> None:
        """Take back `deleted`, since the file has changed, or is needed after all."""
        self._clear_outcome("deleted")
        self.removal_wait = ""

    def _clear_outcome(self, *expected: Outcome) -> None:
        if self.outcome not in expected:
            raise IllegalTransition(f"transfer {self.id} is {self.outcome}, which is final")
        self.outcome = self.finished_at = None
        self.reason = self.reason_step = ""

    def accept(self) -> None:
        self.accepted = True

    # Beginning and ending an attempt.

    def take(self, claim: str, now: float) -> None:
        """Begin an attempt under a worker's claim."""
        if self.claim or self.due is None:
            raise IllegalTransition(f"transfer {self.id} is claimed, or not due")
        self.claim, self.taken_at = claim, self.taken_at or now
        self.attempts += 1

    def release(self, due: float | None) -> None:
        """Free the transfer for an attempt at `due`, and leave its state as it was."""
        self.claim, self.due = None, due

    def wait(self, reason: str, due: float | None) -> None:
        """End an attempt that found the file not ready."""
        self._enter("waiting", due, waits=self.waits + 1)
        self.wait_reason = reason

    def fail(
        self,
        step: str,
        cause: str,
        remedy: str,
        failures: int,
        due: float | None,
        in_doubt: bool,
        kind: str = "",
    ) -> None:
        self._enter("in_doubt" if in_doubt else "failed", due, waits=self.waits)
        self.error_step, self.error_cause, self.error_remedy = step, cause, remedy
        self.failures, self.has_failed = failures, True
        self.error_kind = kind or cause

    def finish(self, now: float, removal_wait: RemovalWait = "", wait_reason: str = "") -> None:
        """End the work. If the source's removal waits, `look_again` takes the transfer up later."""
        if not self.outcome:
            raise IllegalTransition(f"transfer {self.id} has no outcome")
        self._enter("done", None)
        self.finished_at, self.seen_with = self.finished_at or now, None
        self.removal_wait, self.wait_reason = removal_wait, "" if self.reason else wait_reason
        if self.seen:
            self.seen = self.stamp  # The next scan then finds a version that came meanwhile.

    def hand_over(self, new_rule: str, now: float) -> None:
        """End the transfer, because the rule `new_rule` does all that is left of it."""
        self.decide("skipped", f"the rule {new_rule} {_TAKEN_OVER}")
        self.end_replaced(now)

    def end_replaced(self, now: float) -> None:
        self.note_replaced()
        self.finish(now)

    def give_up(self, now: float, *, as_seen: bool) -> None:
        """Skip this version or, with `as_seen`, the version that the last scan saw."""
        cause, wait_reason = self.error_cause, self.wait_reason
        self.set_stamp(self.seen if as_seen else self.stamp)
        self.outcome = "skipped" if self.outcome in (None, "deleted") else self.outcome
        self.finish(now)
        self.error_cause, self.wait_reason = cause, wait_reason

    def _enter(self, state: State, due: float | None, waits: int = 0) -> None:
        self.state, self.due, self.claim, self.failures, self.waits = state, due, None, 0, waits
        self.error_step = self.error_cause = self.error_remedy = self.wait_reason = ""

    # Making an unclaimed transfer due.

    def make_due(self, now: float) -> None:
        self._enter("waiting", now)

    def look_again(self, seen: str, due: float) -> None:
        """Have a worker look at the file, which now has the stamp `seen`."""
        self.seen, self.due, self.waits = seen, due, 0
        if self.state == "done":
            self.state = "waiting"

    def compare_again(self, now: float) -> None:
        """Have a worker compare the file's content, which has changed while its stamp has not."""
        self.distrust_stamp()
        self.look_again("", now)

    def reset_retries(self, now: float) -> None:
        self.failures = self.waits = 0
        if self.state != "waiting":
            self.due = now

    def note_stored(self, values: tuple[Any, ...]) -> None:
        self.stored = values
