"""A resend that goes to one place only. `Transfer.resend_to` names it."""

from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import NeedsOperator
from filemover.rules.destination import Destination
from filemover.rules.location import LOCAL, Location
from filemover.text.names import printable

# The mark is stored, so that no edit turns a destination into a place that lacks its steps.
_ELSEWHERE = "elsewhere "


def to_elsewhere(location: Location) -> str:
    """Return the `resend_to` for a folder that is none of the rule's destinations."""
    return f"{_ELSEWHERE}{location}"


def place_of(resend_to: str) -> str:
    return resend_to.removeprefix(_ELSEWHERE)


def targets_of(context: RuleContext, resend_to: str) -> list[Target]:
    """Return where a transfer goes. Raise if an edit of the rules has taken that away."""
    if not resend_to:
        return context.destinations
    place = place_of(resend_to)
    if place != resend_to:
        connection, _, root = (LOCAL, "", place) if place.startswith("/") else place.partition(":")
        context.pool(connection)
        options = Destination.model_construct(path=Location(connection, root))
        return [Target(printable(resend_to), "output", options, printable(place))]
    if targets := [each for each in context.destinations if str(each.options.path) == place]:
        return sorted(targets, key=lambda each: each.options.publish_last)
    raise NeedsOperator(
        f"{place} is no longer one of the rule's destinations", "put it back, or skip this resend"
    )
