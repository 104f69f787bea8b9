"""What to ask the other side about a file in doubt."""

from collections.abc import Iterable

from filemover.app.view import View, plain_time
from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.rules.location import format_location
from filemover.text.units import format_size

_MOST_NAMED = 5


def question(view: View, transfer: Transfer, deliveries: Iterable[Delivery]) -> str:
    """Return the question whose answer resolves the doubt, or nothing if there is no doubt."""
    if transfer.state != "in_doubt":
        return ""
    since = plain_time(view.iso_time(transfer.found_at))
    if not (doubts := [_describe(each) for each in deliveries if each.state == "in_doubt"]):
        step = transfer.error_step
        return f"Has the {step} command done its work for {transfer.path} since {since}?"
    if more := doubts[_MOST_NAMED:]:
        doubts[_MOST_NAMED:] = [f"{len(more)} more"]
    return f"Have you received {' and '.join(doubts)} since {since}?"


def _describe(delivery: Delivery) -> str:
    size = None if delivery.size is None else format_size(delivery.size)
    facts = ", ".join(filter(None, (size, delivery.md5 and f"MD5 {delivery.md5}")))
    return format_location(delivery.connection, delivery.path) + (f" ({facts})" if facts else "")
