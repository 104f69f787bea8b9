"""The small records that never change."""

from typing import Literal, NamedTuple

from filemover.core.transfer import Readiness, Transfer
from filemover.model import Entry

CommandKey = Literal["before", "after"]


class Sighting(NamedTuple):
    """A file that a scan found for a rule."""

    entry: Entry
    path: str
    due: float
    readiness: Readiness = ""
    quiet_at: float | None = None
    previous_marker: str | None = None


class Claim(NamedTuple):
    """One worker's right to work on some transfers. It lapses when the worker's process dies."""

    token: str
    transfers: list[Transfer]


class RuleRecord(NamedTuple):
    """A rule's row in the journal."""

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
