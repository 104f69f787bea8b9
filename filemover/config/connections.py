"""Reads the `connections` section."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from filemover.backends.base import Connection, Source
from filemover.backends.jump_hosts import JumpHost
from filemover.backends.local import LocalConnection
from filemover.config.disabled import read_unused
from filemover.config.gaps import report_gaps
from filemover.config.jump_hosts import find_jump_hosts, names_jump_host, way_to, within_limit
from filemover.config.problems import Problems
from filemover.config.references import Expansion
from filemover.config.tree import Map
from filemover.config.validation import EXPECTED_MAP, unknown_key, validate
from filemover.errors import NeedsOperator, suggest
from filemover.options import Scope
from filemover.rules.location import LOCAL
from filemover.system import plugins


def read_connections(
    section: Map, in_use: Iterable[str], scope: Scope, problems: Problems
) -> dict[str, Connection]:
    """Read the connections. A faulty one gets a placeholder, so that its rules can be checked."""
    kinds = {name: _kind_of(name, section, problems) for name in section}
    jump_hosts = find_jump_hosts(section, kinds, problems)
    used = {hop for name in in_use for hop in way_to(name, jump_hosts)}
    loaded: dict[str, Connection | None] = {}
    # A jump host is read before the connections that lead through it.
    for name in sorted(section, key=lambda name: len(way_to(name, jump_hosts))):
        if kind := kinds[name]:
            written = section[name].at(section.positions[name]).without("type")
            jump_host = loaded.get(jump_hosts.get(name, ""))
            is_cut_off = names_jump_host(kind, written) and not jump_host
            if is_cut_off:
                written = written.without("via")
            elif jump_host:
                written["via"] = JumpHost(jump_hosts[name], jump_host)
            read = partial(_read_options, kind, written)
            options = read(scope, problems) if name in used else read_unused(read, scope, problems)
            loaded[name] = None if is_cut_off else options and within_limit(options, jump_host)
    return {
        name: loaded.get(name) or _placeholder(name, kind or LocalConnection)
        for name, kind in kinds.items()
    } | {LOCAL: LocalConnection()}


def _kind_of(name: str, section: Map, problems: Problems) -> type[Connection] | None:
    if not isinstance(section[name], Map):
        problems.add(section.positions[name], EXPECTED_MAP)
        return None
    written = section[name].at(section.positions[name])
    report_gaps(written, problems)
    return _kind(written, problems)


def _kind(written: Map, problems: Problems) -> type[Connection] | None:
    name = written.get("type")
    if not isinstance(name, str):
        misspelt = [key for key in written if "'type'" in suggest(key, ["type"]) and key != "type"]
        if misspelt:
            problems.add(written.positions[misspelt[0]], unknown_key(misspelt[0], ["type"]))
        else:
            advice = suggest("", plugins.available("backends"))
            problems.add(written.locate(("type",)), "'type' is missing", advice)
        return None
    try:
        return plugins.load("backends", name, Connection)  # type: ignore[type-abstract]
    except ValueError as error:
        problems.add(written.positions["type"], str(error))
        return None


def _read_options(
    kind: type[Connection], written: Map, scope: Scope, problems: Problems
) -> Connection | None:
    expansion = Expansion(kind, scope.vault, problems, scope.needs_secrets)
    written = expansion.apply(written, *written)
    if expansion.unresolved and not scope.needs_secrets:
        return None
    return validate(kind, written, scope, problems, references=expansion.references)


def _placeholder(name: str, kind: Any) -> Connection:
    class Unresolved(kind):  # type: ignore[misc]
        def connect(self) -> Source:
            raise NeedsOperator(f"the options of '{name}' were not read", "run filemover check")

        def address(self) -> str:
            return f"unresolved:{name}"

        def account_options(self) -> object:
            return None

        def address_without_user(self) -> None:
            return None

        def __reduce__(self) -> tuple[object, ...]:
            # A second process gets the rulebook by pickle, which cannot name this class.
            return _placeholder, (name, kind)

    connection: Connection = Unresolved.model_construct()
    return connection
