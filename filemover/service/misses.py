"""Describes a miss of `expect`: what is lacking, and what became of the files that came."""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.core.transfer import Transfer
from filemover.text.names import printable

MOST_NAMED = 3
_BUT = ", though "


class Miss(NamedTuple):
    summary: str
    lacking: int = 1
    """How many more files were expected."""
    undelivered: Sequence[Transfer] = ()
    """Files that have come, and do not count."""

    @property
    def cause(self) -> str:
        states = "; ".join(map(_describe_state, self.undelivered[:MOST_NAMED]))
        more = "; and more" if len(self.undelivered) > MOST_NAMED else ""
        return printable(f"{self.summary}{_BUT}{states}{more}" if states else self.summary)

    def remedy(self, rule: str) -> str:
        ours = [each for each in self.undelivered if each.outcome != "empty"]
        if not ours:
            return f"ask the sender, and see whether filemover status shows {rule} waiting"
        first = ours[0]
        advice = [first.error_remedy] if first.error_remedy and first.state == "failed" else []
        advice += [f"see filemover history {first.id}"]
        if len(ours) < min(self.lacking, MOST_NAMED + 1):
            advice += ["ask the sender for the rest"]
        return printable("; ".join(advice))


def summary_in(cause: str) -> str:
    """Return the part of a cause that stays the same while the files' states change."""
    return cause.partition(_BUT)[0]


def _describe_state(transfer: Transfer) -> str:
    why = transfer.cause
    if transfer.state == "failed":
        state = f"failed at {transfer.error_step}"
    elif transfer.state == "in_doubt":
        state = "is in doubt"
    elif transfer.state == "waiting":
        state = "is waiting" if why else "is on its way"
    elif transfer.outcome == "empty":
        state, why = "was skipped as empty", ""
    else:
        state, why = f"was {transfer.outcome}", transfer.reason
    return f"{transfer.path} (id {transfer.id}) has come and {state}" + f": {why}" * bool(why)
