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


class Member(NamedTuple):
    """A file that another transfer delivers: a bundle, or the file that it travels `with`."""

    transfer: int
    parent: int
    """The id of that other transfer, or 0 while the file waits for one."""
    name: str
    """For a file of `with`, its path below `from` in lower case. Empty for a file of a bundle."""
    stamp: str
    size: int | None
    md5: str | None
    """With `stamp` and `size`, the version that the parent has read. None until it has."""


class ListedFile(NamedTuple):
    """What a manifest can say about a file. The last two are measured only if one asks for them."""

    name: str
    size: int
    md5: str
    sha256: str | None
    lines: int | None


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
    only_deletes: bool
    is_deleted: bool
    """True once an edit has taken the rule out of its rules file."""
    up_to_date_at: float | None
    """The last reload or stop at which the rule had missed no slot of its schedule."""


class Trouble(NamedTuple):
    """A failure of a rule as a whole, such as of its scan."""

    rule: int
    step: str
    cause: str
    remedy: str
    failures: int
    since: float
