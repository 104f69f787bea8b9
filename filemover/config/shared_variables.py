"""Finds the rules that a `--set` would let remove or take the files of other values.

A run knows only its own values, so such a rule could not tell that a file is another's.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from filemover.config.folders import Layout
from filemover.config.problems import Keys
from filemover.config.rules import used_variables
from filemover.config.tree import Map, leaves
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.text import names
from filemover.text.patterns import Pattern

_NOT_LITERAL = re.compile(r"[*?\[\]{}/]")


def unsafe_values(
    rulebook: Rulebook, written: Mapping[str, Map]
) -> Iterator[tuple[str, Keys, str]]:
    """Yield each such rule's name, with the keys at which to report it and 'cause; remedy'."""
    if not rulebook.plain_rules:
        return
    # This run would not wait for the files that a rule takes with its own `vars` either.
    plain = {f"plain {name}": rule for name, rule in rulebook.plain_rules.items()}
    layout = Layout(replace(rulebook, rules={**rulebook.rules, **plain}))
    for name in rulebook.plain_rules:
        own, given, choosing = rulebook.variables[name]
        changed = {each for each in given if own.get(each) != given[each]}
        for variable in sorted(it for it in changed if not given[it].strip("./")):
            if _names_folders_or_files(written[name], variable):
                cause = f"--set {variable} names nothing, so the rule could reach others' files"
                yield name, (), f"{cause}; give it a value"
        others = (each for each, rule in rulebook.rules.items() if rule.enabled and each != name)
        for other, variable in product(others, sorted(changed & choosing)):
            dangers = (
                _danger(layout, other, written[other], taker, variable)
                for taker in (name, f"plain {name}")
            )
            if danger := next(filter(None, dangers), None):
                verb, remedy = danger
                cause = f"it could {verb} files that '{name}' takes with another --set {variable}"
                yield other, (), f"{cause}; use {{var.{variable}}} in this rule's {remedy}"


def _uses(written: Map, variable: str, *keys: str) -> bool:
    return variable in used_variables(written.only(keys), {variable: ""}).given


def _names_folders_or_files(written: Map, variable: str) -> bool:
    return any(
        f"{{var.{variable}}}" in (text or "")
        and (keys[0] in ("from", "match") or (keys[0] == "to" and _is_path(keys[1:])))
        for keys, _, text in leaves(written, written.position)
    )


def _is_path(keys: Keys) -> bool:
    return all(isinstance(each, int) or each == "path" for each in keys)


def _danger(
    layout: Layout, name: str, written: Map, taker: str, variable: str
) -> tuple[str, str] | None:
    """Return what the rule could do to the taker's files, and where it needs the variable."""
    rule = layout.rules[name]
    if not _uses(written, variable, "from", "match") and _may_share_files(layout, name, taker):
        if rule.removes_source:
            return "remove", "from or match, or exclude them"
        if not rule.match and layout.rules[taker].match:
            return "take", "from, or give it a match"
    if any(_prunes_source_of(layout, name, taker, variable, written)):
        return "prune", "path there, or take out keep_for and keep_last"
    return None


def _prunes_source_of(
    layout: Layout, name: str, taker: str, variable: str, written: Map
) -> Iterator[bool]:
    rule, source = layout.rules[name], layout.sources[taker]
    for options, target in zip((*rule.to, rule.archive), layout.targets[name], strict=False):
        is_output = target.role == "destination"
        if options and options.prunes and not _uses(written, variable, str(target.keys[0])):
            yield target.folder.holds(source) or (is_output and layout.scans(taker, target.folder))


def _may_share_files(layout: Layout, remover: str, taker: str) -> bool:
    shares_folder = _looks_into(layout, remover, taker) or _looks_into(layout, taker, remover)
    return shares_folder and _may_share_names(layout.rules[remover], layout.rules[taker])


def _looks_into(layout: Layout, outer: str, inner: str) -> bool:
    rule, folder = layout.rules[outer], layout.sources[inner]
    if not layout.scans(outer, folder):
        return False
    tail = names.below(layout.sources[outer].root, folder.root)
    excluded = rule.exclude.items if rule.exclude else ()
    return not (tail and any(each.matches_all_below(tail) for each in excluded))


def _may_share_names(remover: Rule, taker: Rule) -> bool:
    if not taker.match or taker.companions:
        return True
    exclude = remover.exclude.any_date if remover.exclude else None
    # A glob that matches another's text, as `*.csv` does `ann*.csv`, matches its files too.
    theirs = [
        it for it in taker.match.items if it.is_regex or not (exclude and exclude.search(str(it)))
    ]
    if not remover.match or remover.companions:
        return bool(theirs)
    return any(_may_match_one_name(*pair) for pair in product(remover.match.items, theirs))


def _may_match_one_name(one: Pattern, other: Pattern) -> bool:
    """Return False if both are globs whose fixed beginnings or ends contradict each other."""
    if one.is_regex or other.is_regex:
        return True
    ours, theirs = (
        _NOT_LITERAL.split(unicodedata.normalize("NFC", str(it)).lower()) for it in (one, other)
    )
    begin_alike = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    end_alike = ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1])
    return end_alike and (begin_alike or one.on_path or other.on_path)
