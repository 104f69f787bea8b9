"""Reads the `rules` section, completing each rule from `defaults`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from filemover.config.disabled import is_disabled, read_unused
from filemover.config.field_types import keys_of
from filemover.config.gaps import report_gaps
from filemover.config.problems import Position, Problems
from filemover.config.references import Expansion
from filemover.config.tree import Map, leaves
from filemover.config.validation import EXPECTED_MAP, validate
from filemover.core.variables import Variables
from filemover.errors import suggest
from filemover.options import Scope, parse_patterns
from filemover.rules.calendars import find_calendar
from filemover.rules.rule import Rule
from filemover.system.secrets import has_reference
from filemover.text.calendars import OnHoliday

_MERGED = ("notify", "vars")
_TAKE_REFERENCES = ("notify",)
_CHOOSING = ("from", "match", "exclude", "with")


def written_rules(section: Map, defaults: Map, problems: Problems) -> dict[str, Map]:
    """Return each rule's map, merged with the defaults."""
    problems.rule_count = len(section)
    written = {}
    for name, own in section.items():
        if isinstance(own, Map):
            written[name] = _with_defaults(own, defaults, section.positions[name])
            if "on_holiday" in own and "calendar" not in written[name]:
                remedy = "give the rule one, as in 'calendar: XFED'"
                problems.add(own.positions["on_holiday"], "on_holiday needs a calendar", remedy)
        elif name in keys_of(Rule):
            remedy = "indent it below a rule's name, as in 'rules: {copy: {from: in, to: out}}'"
            problems.add(section.positions[name], f"'{name}' stands outside any rule", remedy)
        else:
            problems.add(section.positions[name], EXPECTED_MAP)
    return written


def read_rules(
    written: Mapping[str, Map], variables: Mapping[str, str], scope: Scope, problems: Problems
) -> dict[str, Rule]:
    """Return the valid rules, and report the problems of the others."""
    if variables:
        _check_variables(variables, written.values(), problems)
    rules = {}
    for name, each in written.items():
        read = partial(_read_rule, name, each, variables)
        rule = read_unused(read, scope, problems) if is_disabled(each) else read(scope, problems)
        if rule:
            rules[name] = rule
    return rules


def used_variables(written: Map, given: Mapping[str, str]) -> Variables:
    """Return the values of the variables that a rule's text uses."""
    own = written.get("vars")
    own = own if isinstance(own, Map) else {}
    used = set(_mentioned("var", written.without("vars", "description"))) if own or given else ()
    own_values, given = ({name: it[name] for name in it if name in used} for it in (own, given))
    choosing = _mentioned("var", written.only(_CHOOSING)) if used else ()
    return Variables(own_values, given, frozenset(choosing))


def read_plain_rules(
    written: Mapping[str, Map], variables: Mapping[str, Variables], scope: Scope, path: Path
) -> dict[str, Rule]:
    """Return the rules that `--set` changes, without it. A variable not in `vars` is its name."""
    rules = {}
    for name, each in variables.items():
        if each.values != each.own:
            lacking = {it: it for it in each.given if it not in each.own}
            if rule := _read_rule(name, written[name], lacking, scope, Problems(path)):
                rules[name] = rule
    return rules


def check_unused_defaults(defaults: Map, section: Map, scope: Scope, problems: Problems) -> None:
    """Check the defaults that every rule replaces, since a new rule may come to use them."""
    rules = [own for own in section.values() if isinstance(own, Map)]
    unused = defaults.only(key for key in defaults if all(key in own for own in rules))
    if "from" not in unused:
        unused.put("from", ".", unused.position)
    variables = {name: name for name in _mentioned("var", unused)}
    groups = {f"match.{group}" for group in _mentioned("match", unused)}
    _read_rule("defaults", unused, variables, replace(scope, groups=groups), problems)


def _with_defaults(own: Map, defaults: Map, position: Position) -> Map:
    rule = own.over(defaults).at(position)
    for key in _MERGED:
        if isinstance(own.get(key), Map) and isinstance(defaults.get(key), Map):
            rule[key] = own[key].over(defaults[key])
    if "remove_source" not in own and not rule.keys() & {"to", "archive", "before", "after"}:
        return rule.without("remove_source")  # A forgotten `to` must not make it delete its files.
    return rule


def _read_rule(
    name: str, written: Map, variables: Mapping[str, str], scope: Scope, problems: Problems
) -> Rule | None:
    if written.get("description", "") is None:
        written = written.without("description")
    report_gaps(written, problems)
    expansion = Expansion(Rule, scope.vault, problems, scope.needs_secrets)
    written = expansion.apply(written, *_TAKE_REFERENCES)
    if not scope.needs_secrets:
        written = written.without(*expansion.unresolved)

    values = {**_own_variables(written, problems), **variables}
    constants = {"rule": name} | {f"var.{key}": value for key, value in values.items()}
    scope = _with_calendar(written, replace(scope, constants=constants))
    groups = {f"match.{group}" for group in _groups(written, scope)}
    scope = replace(scope, groups=groups.union(scope.groups))
    rule = validate(Rule, written, scope, problems, rule=name, references=expansion.references)
    return rule.model_copy(update={"vars": values}) if rule and variables else rule


def _with_calendar(written: Map, scope: Scope) -> Scope:
    """Add what the rule's cron lines and templates depend on. The model reports bad values."""
    name, on_holiday = written.get("calendar"), written.get("on_holiday", "skip")
    if isinstance(name, str) and on_holiday in get_args(OnHoliday):
        with suppress(ValueError):
            return replace(scope, calendar=find_calendar(name, scope), on_holiday=on_holiday)
    return scope


def _own_variables(written: Map, problems: Problems) -> dict[str, str]:
    own = written.get("vars")
    if not isinstance(own, Map):
        return {}
    for name, value in own.items():
        if isinstance(value, str) and has_reference(value):
            cause = "${…} does not work in vars"
            problems.add(own.positions[name], cause, f"write the value, or use --set {name}=VALUE")
    # The model reports a value that is not text. Until then the name is its placeholder.
    return {name: value if isinstance(value, str) else name for name, value in own.items()}


def _groups(written: Map, scope: Scope) -> Iterator[str | int]:
    if "match" not in written:
        return
    try:
        patterns = parse_patterns(written["match"], scope)
    except ValueError:
        # The model reports the bad pattern. Fields that use its groups get no error of their own.
        yield from _mentioned("match", written)
        return
    for pattern in patterns.items:
        if pattern.is_regex:
            expression = pattern.compile()
            yield from expression.groupindex
            yield from range(1, expression.groups + 1)


def _mentioned(owner: str, written: Map) -> Iterator[str]:
    """Yield the NAME of each `{owner.NAME}` in the map."""
    for _, _, text in leaves(written, written.position):
        yield from re.findall(rf"\{{{owner}\.([^{{}}]+)\}}", text or "")


def _check_variables(variables: Iterable[str], rules: Iterable[Map], problems: Problems) -> None:
    known: set[str] = set()
    for rule in rules:
        known.update(_mentioned("var", rule), _own_variables(rule, problems))
    for name in variables:
        if name not in known:
            where = f"write {{var.{name}}} where it should go"
            advice = suggest(name, known, likeness=0.6) if known else where
            problems.add(Position(0), f"--set {name}: no rule has this variable", advice)
