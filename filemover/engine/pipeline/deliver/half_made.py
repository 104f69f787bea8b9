"""Passes a half-made delivery on, when an edit has given its file to another destination."""

from filemover.engine import redirection
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver import former_destinations, leftovers
from filemover.model import Item


def pass_on(attempt: Attempt, outputs: list[Item]) -> None:
    """Give each fragment, or mail that only some have had, to a destination that will finish it.

    Otherwise an equivalent destination would take it for the whole delivery.
    """
    context, deliveries = attempt.context, attempt.deliveries
    targets = redirection.targets_of(context, attempt.transfer.resend_to)
    for row in [each for each in deliveries.values() if each.is_half_made]:
        items = [item for item in outputs if row.member.startswith(item.member)]
        takers = [it.id for it in targets if any(it.takes(x, attempt) for x in items)]
        if row.target in takers:
            continue
        heirs = (each for each in takers if row.target in context.equivalents.get(each, ()))
        if heir := next((it for it in heirs if (it, row.member, row.role) not in deliveries), None):
            former_destinations.move(attempt, [row], heir)
        elif row.state == "partial":
            leftovers.report(context, row, "no destination is left to overwrite this fragment")
