"""Finds a rule that would remove the files that another rule takes under other `--set` values.

A run knows only its own values, so the first rule could not tell that it has to wait.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from filemover.config.folders import Layout
from filemover.config.problems import Keys
from filemover.config.rules import used_variables
from filemover.config.tree import Map
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.text import names
from filemover.text.patterns import Pattern

_NOT_LITERAL = re.compile(r"[*?\[\]{}/]")


def unaware_removers(
    rulebook: Rulebook, written: Mapping[str, Map]
) -> Iterator[tuple[str, Keys, str]]:
    """Yield each such rule's name, with the keys at which to report it and 'cause; remedy'."""

    def set_in(name: str, *keys: str) -> set[str]:
        return set(used_variables(written[name].only(keys), rulebook.variables[name].given).given)

    # This run would not wait for the files that a rule takes with its own `vars` either.
    plain = {f"plain {name}": rule for name, rule in rulebook.plain_rules.items()}
    removers = [name for name, it in rulebook.rules.items() if it.enabled and it.removes_source]
    if not (plain and removers):
        return
    layout = Layout(replace(rulebook, rules={**rulebook.rules, **plain}))
    for name in rulebook.plain_rules:
        own, given = rulebook.variables[name]
        choosing = set_in(name, "from", "match", "exclude", "with")
        changed = {each for each in choosing if own.get(each) != given[each]}
        for remover in (each for each in removers if changed and each != name):
            unused = min(changed - set_in(remover, "from", "match"), default=None)
            takers = name, f"plain {name}"
            if unused and any(_may_share_files(layout, remover, each) for each in takers):
                cause = f"it could remove files that '{name}' takes with another --set {unused}"
                remedy = f"use {{var.{unused}}} in this rule's from or match, or exclude them"
                yield remover, (), f"{cause}; {remedy}"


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
