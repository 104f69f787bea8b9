"""Describes a miss of `expect`: what is lacking, and what became of the files that came."""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.core.transfer import Transfer
from filemover.engine.restrictions import Restriction
from filemover.text.names import printable

MOST_NAMED = 3
_BUT = ", though "
_NOW = "; at present "


class Miss(NamedTuple):
    summary: str
    lacking: int = 1
    """How many more files were expected."""
    undelivered: Sequence[Transfer] = ()
    """Files that have come, and do not count."""
    restriction: Restriction | None = None

    @property
    def cause(self) -> str:
        named, restriction = self.undelivered[:MOST_NAMED], self.restriction
        states = "; ".join(_describe_state(each, is_free=not restriction) for each in named)
        more = "; and more" if len(self.undelivered) > MOST_NAMED else ""
        cause = f"{self.summary}{_BUT}{states}{more}" if states else self.summary
        if restriction and (states or restriction.kind == "paused"):
            cause += f"{_NOW}{restriction.cause}"
        return printable(cause)

    def remedy(self, rule: str) -> str:
        if self.restriction and self.restriction.remedy:
            return self.restriction.remedy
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
    return cause.partition(_BUT)[0].partition(_NOW)[0]


def _describe_state(transfer: Transfer, *, is_free: bool) -> str:
    why = transfer.cause
    if transfer.state == "failed":
        state = f"failed at {transfer.error_step}"
    elif transfer.state == "in_doubt":
        state = "is in doubt"
    elif transfer.state == "waiting":
        state = "is on its way" if is_free and not why else "is waiting"
    elif transfer.outcome == "empty":
        state, why = "was skipped as empty", ""
    else:
        state, why = f"was {transfer.outcome}", transfer.reason
    return f"{transfer.path} (id {transfer.id}) has come and {state}" + f": {why}" * bool(why)
