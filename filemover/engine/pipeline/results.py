"""What a stage can find out about a transfer. `finalize` uses the last result."""

from typing import Literal, NamedTuple

from filemover.core.transfer import Outcome, RemovalWait
from filemover.model import Entry, Item


class Ready(NamedTuple):
    """The source may be delivered, as these outputs."""

    outputs: list[Item]
    outcome: Outcome = "delivered"
    reason: str = ""


class Ended(NamedTuple):
    """The source is no longer this transfer's: it is gone, replaced, or another rule's."""

    successor: Entry | None = None
    """The new version, if it needs a transfer of its own."""
    has_read_successor: bool = False
    leaves_no_trace: bool = False
    """True if nothing was ever done with the file, so its transfer is deleted."""
    new_rule: int | None = None
    """The id of the rule that has taken the file over."""


class Kept(NamedTuple):
    """The source has to stay: for now or, if `wait` is empty, until the rules are edited."""

    wait: RemovalWait
    reason: str


Result = Ready | Ended | Kept | Literal["joined", "set aside", "removed"] | None
"""`joined` means that the file is ready for a bundle, or for the file that it travels with.
`set aside` means that an earlier attempt began to remove the source."""
