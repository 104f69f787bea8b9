"""Follows each connection's `via` to the connection that it names."""

from collections.abc import Mapping
from typing import get_args

from filemover.backends.base import Connection
from filemover.backends.jump_hosts import Via
from filemover.config.field_types import keys_of
from filemover.config.problems import Problems
from filemover.config.tree import Map
from filemover.errors import suggest


def names_jump_host(kind: type[Connection], written: Map) -> bool:
    return isinstance(written.get("via"), str) and Via in get_args(keys_of(kind).get("via"))


def find_jump_hosts(
    section: Map, kinds: Mapping[str, type[Connection] | None], problems: Problems
) -> dict[str, str]:
    """Return the name of each connection's jump host. Report and leave out each faulty `via`."""
    jump_hosts: dict[str, str] = {}
    for name, kind in kinds.items():
        if not (kind and names_jump_host(kind, section[name])):
            continue
        via, position = section[name]["via"], section[name].positions["via"]
        if via not in kinds:
            others = [each for each in kinds if kinds[each] is kind and each != name]
            remedy = suggest(via, others) if others else "describe the jump host under connections"
            problems.add(position, f"there is no connection named '{via}'", remedy)
        elif kinds[via] not in (kind, None):
            remedy = f"name a connection of type {section[name]['type']}"
            problems.add(position, f"'{via}' cannot be a jump host", remedy)
        elif name in (way := way_to(via, jump_hosts)):
            cause = f"the jump hosts form a loop: {' via '.join([name, *way])}"
            problems.add(position, cause, "remove `via` from the one that is reached directly")
        else:
            jump_hosts[name] = via
    return jump_hosts


def way_to(name: str, jump_hosts: Mapping[str, str]) -> list[str]:
    """Return the connection's name, then that of its jump host, and so on."""
    return [name, *way_to(jump_hosts[name], jump_hosts)] if name in jump_hosts else [name]


def within_limit(connection: Connection, jump_host: Connection | None) -> Connection:
    """Apply a jump host's `max_connections`, since each session logs in there too."""
    if not (jump_host and "max_connections" in jump_host.model_fields_set):
        return connection
    limit = min(connection.max_connections, jump_host.max_connections)
    return connection.model_copy(update={"max_connections": limit})
