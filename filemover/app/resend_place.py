"""Resolves the one place that an operator wants a file resent to."""

import time
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from filemover.app.arguments import Usage
from filemover.engine.redirection import to_elsewhere
from filemover.engine.restrictions import restriction_on_connection
from filemover.engine.rule_context import RuleContext
from filemover.errors import suggest
from filemover.journal.pauses import Pauses
from filemover.options import Scope
from filemover.rules.location import DestinationLocation, Location
from filemover.system.secrets import Vault
from filemover.text import names


def resend_place(context: RuleContext, text: str, *, anywhere: bool) -> str:
    """Return the `resend_to` for a location. Without `anywhere` it must be a destination."""
    known = [str(each.path) for each in context.rule.to]
    if text in known:
        return text
    if text != names.printable(text):
        raise Usage(f"'{names.printable(text)}' is not a folder", "leave out control characters")
    # A relative folder is read as in the rules file first, and else as a shell would read it.
    for folder in (context.engine.rulebook.path.parent, *[Path.cwd()] * anywhere):
        location = _parse(context, text, folder, explains=anywhere)
        for each in context.rule.to:
            if location and _is_same(context, each.path, location):
                return str(each.path)
    if not (anywhere and location):
        cause = f"'{text}' is not a destination of the rule {context.name}"
        raise Usage(cause, suggest(text, known))
    _check_elsewhere(context, location)
    return to_elsewhere(location)


def _parse(context: RuleContext, text: str, folder: Path, *, explains: bool) -> Location | None:
    rulebook = context.engine.rulebook
    connections = {name: each.normalize for name, each in rulebook.connections.items() if name}
    variables = {f"var.{name}": value for name, value in context.rule.vars.items()}
    scope = Scope(
        Vault(folder, rulebook.secrets_file), connections, {"rule": context.name, **variables}
    )
    try:
        return TypeAdapter[Location](DestinationLocation).validate_python(
            text.strip(), context=scope
        )
    except ValidationError as error:
        if not explains:  # The message may name connections that the user must not know of.
            return None
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise Usage(f"cannot resend to '{text}': {reason}") from None


def _is_same(context: RuleContext, one: Location, other: Location) -> bool:
    places = context.engine.places
    return str(one.rest) == str(other.rest) and places.of(one) == places.of(other)


def _check_elsewhere(context: RuleContext, location: Location) -> None:
    name, source, place = (
        location.connection,
        context.selection.root,
        context.engine.places.of(location),
    )
    if location.rest or not str(location).isprintable():
        raise Usage(
            f"{location} is not a plain folder", "write it without fields or control characters"
        )
    if not context.pool(name).traits.writable:
        raise Usage(f"nothing can be written to the connection {name}", "choose another place")
    if place.address == source.address and names.below(source.path, place.path) is not None:
        raise Usage(f"{location} is within the rule's source", "choose another place")
    if context.journal.host.owns(name, location.root) and context.home != context.journal.host.name:
        raise Usage(
            f"another host may do the resend, and has its own {location}",
            "choose a server, or a folder in settings.shared_folders",
        )
    now, connection = time.time(), context.pool(name).connection
    pauses = Pauses(context.journal.database).in_force(now)
    if name and (it := restriction_on_connection(name, connection, pauses, context.zone, now)):
        raise Usage(it.cause, in_shell=it.remedy)
