"""Finds the keys that cannot work with a web API or a mailbox, where files are only sent."""

from collections.abc import Iterator, Mapping

from filemover.backends.base import Connection
from filemover.config.folders import Target
from filemover.config.problems import Keys
from filemover.rules.destination import Destination
from filemover.rules.rule import Rule


def unsupported_by_senders(
    rule: Rule, connections: Mapping[str, Connection], targets: list[Target]
) -> Iterator[tuple[Keys, str]]:
    """Yield the keys of each mistake, and 'cause; remedy'."""
    if not connections[source := rule.source.connection].is_readable:
        yield ("from",), f"files can only be sent to '{source}'; read from another connection"
    for role, keys, location, _ in targets:
        if role != "destination" and connections[location.connection].traits.sends:
            cause = f"files on '{location.connection}' cannot be verified or looked after"
            yield keys, f"{cause}; put the {role} elsewhere"
    for index, destination in enumerate(rule.to):
        connection = connections[destination.path.connection]
        if connection.traits.sends:
            mistakes = _mistakes(destination, connection)
            yield from ((("to", index, key), message) for key, message in mistakes)


def _mistakes(destination: Destination, connection: Connection) -> Iterator[tuple[str, str]]:
    name, written = destination.path.connection, destination.model_fields_set
    for key in ("keep_for", "keep_last", "clear"):
        if getattr(destination, key):
            yield key, f"a file that is sent to '{name}' cannot be removed again; remove this"
    if "verify" in written and destination.verify != "none":
        yield "verify", f"'{name}' has no staged copy to compare before delivery; remove this"
    if "if_exists" in written and not connection.is_readable:
        yield "if_exists", f"no name is ever taken on '{name}'; remove this"
