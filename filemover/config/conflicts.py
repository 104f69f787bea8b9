"""Finds keys or rules that are valid alone, but conflict with each other."""

from collections.abc import Container, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise, product

from filemover.config.bundles import bundle_mistakes
from filemover.config.folders import Folder, Layout, Target, local
from filemover.config.letter_case import mixed_spellings
from filemover.config.problems import Keys
from filemover.config.senders import unsupported_by_senders
from filemover.config.windows import never_open
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.schedule import Interval

Conflict = tuple[Keys, str]
"""The keys at which to report a rule's conflict, and 'cause; remedy'."""


def conflicts(rulebook: Rulebook) -> Iterator[tuple[str, Keys, str]]:
    """Yield each conflict, after the name of its rule."""
    layout = Layout(rulebook)
    checks = (
        _basic_mistakes,
        _unsupported,
        _duplicate_destinations,
        _hidden_overwrites,
        _loops,
        _unsafe_clearing,
    )
    for name, check in product(rulebook.rules, checks):
        yield from ((name, keys, message) for keys, message in check(name, rulebook, layout))
    yield from _cycles(rulebook, layout)
    yield from never_open(rulebook)
    yield from mixed_spellings(rulebook, layout)


def missing_settings(rule: Rule, written: Container[str]) -> Iterator[Conflict]:
    """Yield the settings that the rule needs and that are not `written`, validly or not."""
    if rule.host and "database" not in written:
        yield ("host",), "this needs settings.database; set that, or remove this"
    for key, recipients in rule.notify:
        if any(each.is_address for each in recipients) and "email" not in written:
            cause = "an email address needs a mail server"
            yield ("notify", key), f"{cause}; give settings.email a host and a from"


def _basic_mistakes(name: str, rulebook: Rulebook, _: Layout) -> Iterator[Conflict]:
    rule = rulebook.rules[name]
    if not (rule.to or rule.commands or rule.archive or rule.only_deletes):
        remedy = "give it 'to', 'before', 'after' or 'archive'"
        if rule.older_than is not None:
            remedy += ", or write remove_source: true in the rule itself to delete old files"
        elif rule.remove_source:
            remedy += ", or older_than to delete old files"
        yield (), f"this rule has nothing to do; {remedy}"
    if rule.min_size and rule.max_size and rule.min_size > rule.max_size:
        yield ("min_size",), "this is more than max_size, so no file is taken; correct one of them"
    yield from bundle_mistakes(rule, rulebook.settings.timezone)
    if rule.group in rulebook.rules:
        yield ("group",), f"'{rule.group}' is also the name of a rule; rename one of them"


def _unsupported(name: str, rulebook: Rulebook, layout: Layout) -> Iterator[Conflict]:
    rule, connections = rulebook.rules[name], rulebook.connections
    for target in layout.targets[name]:
        connection = target.location.connection
        if not (connections[connection].traits.writable or connections[connection].traits.sends):
            yield target.keys, f"'{connection}' can only be read; put the {target.role} elsewhere"
    if rule.removes_source and not connections[rule.source.connection].traits.writable:
        key = "remove_source" if rule.remove_source else "archive"
        cause = f"files cannot be removed from '{rule.source.connection}'"
        yield (key,), f"{cause}; write remove_source: false"
    yield from unsupported_by_senders(rule, connections, layout.targets[name])
    for index, destination in enumerate(rule.to):
        connection, keys = destination.path.connection, ("to", index)
        traits = connections[connection].traits
        yield from (((*keys, key), text) for key, text in destination.unworkable_keys(traits))
        if traits.file_system:
            continue
        if destination.mode is not None:
            yield (*keys, "mode"), f"files on '{connection}' have no mode; remove this"
        if not destination.atomic:
            yield (*keys, "atomic"), f"files always appear whole on '{connection}'; remove this"


def _duplicate_destinations(name: str, rulebook: Rulebook, layout: Layout) -> Iterator[Conflict]:
    seen: list[object] = []
    for destination, target in zip(rulebook.rules[name].to, layout.targets[name], strict=False):
        account = rulebook.connections[destination.path.connection].account_options()
        route = (target.folder, account, destination.match, destination.exclude, destination.steps)
        if route in seen:
            earlier = seen.index(route) + 1
            yield target.keys, f"destination {earlier} puts the same files there; remove one"
        seen.append(route)


def _hidden_overwrites(name: str, rulebook: Rulebook, layout: Layout) -> Iterator[Conflict]:
    """Two outputs of one file are seen to share a name only if their folder is spelt alike."""
    pairs = combinations(zip(rulebook.rules[name].to, layout.targets[name], strict=False), 2)
    for (one, first), (other, second) in pairs:
        may_replace = one.steps != other.steps and "replace" in (one.if_exists, other.if_exists)
        if may_replace and first.folder == second.folder and str(one.path) != str(other.path):
            ours, theirs = (rulebook.connections[it.path.connection] for it in (one, other))
            if ours.account_options() == theirs.account_options():
                cause = f"this is the folder {one.path} too, where files could replace each other"
                yield second.keys, f"{cause}; write both paths alike"


def _loops(name: str, rulebook: Rulebook, layout: Layout) -> Iterator[Conflict]:
    for role, keys, location, folder in layout.targets[name]:
        if folder.is_same(layout.sources[name]):
            yield keys, f"the {role} {location} is the rule's own source; choose another folder"
        elif layout.scans(name, folder):
            cause = f"the rule would find its own files again in the {role} {location}"
            yield keys, f"{cause}; put a fixed folder before the first field"


def _unsafe_clearing(name: str, rulebook: Rulebook, layout: Layout) -> Iterator[Conflict]:
    rule = rulebook.rules[name]
    for index, destination in enumerate(rule.to):
        if not destination.clear:
            continue
        keys = ("to", index, "clear")
        if isinstance(rule.schedule, Interval):
            yield keys, "clear needs runs with a start; give the rule a cron or manual schedule"
        if destination.path.rest:
            yield keys, "only a fixed folder can be cleared; take the fields out of its path"
            continue
        cleared = layout.targets[name][index].folder
        if what := next(_lost_by_clearing(cleared, name, rulebook, layout), None):
            yield keys, f"this would delete {what}; clear a folder that holds nothing else"
            continue
        # A run spares its own files only where their paths show that they are in the folder.
        for other in layout.targets[name]:
            if cleared.holds(other.folder) and not other.location.is_within(destination.path):
                remedy = f"write that path as a part of {destination.path}"
                yield keys, f"this would delete the new files in {other.location}; {remedy}"


def _lost_by_clearing(
    cleared: Folder, clearer: str, rulebook: Rulebook, layout: Layout
) -> Iterator[str]:
    protected = [("the rules file", local(rulebook.path))]
    included = (*rulebook.included, *(each.folder for each in rulebook.includes))
    protected += [("included rules files", local(path)) for path in included]
    protected.append(("the state folder", local(rulebook.state_dir)))
    if rulebook.settings.log_file:
        protected.append(("the log", local(rulebook.settings.log_file)))
    protected.append(("the secrets file", local(rulebook.secrets_file)))
    for name, targets in layout.targets.items():
        protected.append((f"the source of '{name}'", layout.sources[name]))
        others = (each for each in targets if name != clearer or each.role != "destination")
        protected += [(f"the {each.role} of '{name}'", each.folder) for each in others]
    yield from (what for what, it in protected if cleared.holds(it) or it.may_be(cleared))
    if local(rulebook.state_dir).holds(cleared):
        yield "a part of the state folder"
    for name in rulebook.rules:
        if layout.scans(name, cleared):
            yield f"a part of the source of '{name}'"
        for target in layout.targets[name]:
            # An archive may copy the source's subfolders, so any folder below it may be in use.
            if target.role != "destination" and cleared.is_inside(target.folder):
                yield f"a part of the {target.role} of '{name}'"


def _cycles(rulebook: Rulebook, layout: Layout) -> Iterator[tuple[str, Keys, str]]:
    rules = [name for name, rule in rulebook.rules.items() if rule.enabled]
    writers: dict[str, dict[str, Target]] = {name: {} for name in rules}
    for writer in rules:
        for target in layout.targets[writer]:
            for reader in rules:
                if reader != writer and layout.scans(reader, target.folder):
                    writers[reader][writer] = target
    while True:
        try:
            TopologicalSorter(writers).prepare()
            return
        except CycleError as error:
            cycle = error.args[1]
        route = " → ".join(cycle)
        keys = writers[cycle[1]][cycle[0]].keys
        yield cycle[0], keys, f"files would go round for ever: {route}; change one of the folders"
        for writer, reader in pairwise(cycle):
            del writers[reader][writer]
