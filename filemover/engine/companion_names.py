"""The names of the files that travel `with` a matched file, which is called their lead."""

import re
import unicodedata
from collections.abc import Collection
from datetime import UTC, datetime

from filemover.core.transfer import Transfer
from filemover.engine.sidecar_paths import owner_names, sidecar_path
from filemover.rules.rule import Rule
from filemover.text import names
from filemover.text.patterns import Pattern, Patterns, hidden_affixes
from filemover.text.templates import Template

_ANY_TIME = datetime.fromtimestamp(0, UTC)  # The names hold no time.
_MOST_PATTERNS = 50
# `comparable` also makes an i or a k out of letters beyond ASCII.
_MAY_BE_SPELT_OTHERWISE = re.compile(r"[^a-hjl-z0-9._/ -]+")


def companion_paths(rule: Rule, lead: Transfer) -> list[str]:
    """Return the paths, below `from`, of the files that travel with this one."""
    file = lead.entry._replace(path=lead.path)
    paths = (sidecar_path(rule, each, file, lead.path, _ANY_TIME) for each in rule.companions)
    return list({comparable(each): each for each in paths}.values())


def comparable(path: str) -> str:
    """Return the spelling by which a lead finds a file, since `match` too ignores letter case."""
    return unicodedata.normalize("NFC", path).lower()


def lead_patterns(rule: Rule, companions: Collection[str]) -> list[str]:
    """Return SQL patterns that cover the leads of these comparable paths, or none for any path."""
    patterns = []
    for folder, name in map(names.split, companions):
        owners = owner_names(rule.companions, name, comparable)
        patterns += [
            _MAY_BE_SPELT_OTHERWISE.sub("%", names.join(folder, it)) + "%" for it in owners
        ]
        if not owners or len(patterns) > _MOST_PATTERNS:
            return []
    return patterns


class CompanionPattern:
    """The file names that one template under `with` gives for the files that `match` takes."""

    def __init__(self, template: Template, match: Patterns | None) -> None:
        own = next(it for it in template.fields if it.name.endswith(("name", "stem")))
        at = template.parts.index(own)
        before, after = Template(template.parts[:at]), Template(template.parts[at + 1 :])
        expression = f"{before.pattern(re.escape)}(.+){after.pattern(re.escape)}"
        self._names = re.compile(expression, re.DOTALL | re.IGNORECASE)
        self._affixes = set(hidden_affixes(str(template)))
        self._leads = match if match is None or own.name.endswith("name") else _stems_of(match)

    def matches(self, path: str) -> bool:
        folder, name = names.split(path)
        if not (found := self._names.fullmatch(name)) or {*hidden_affixes(path)} - self._affixes:
            return False
        return not self._leads or bool(self._leads.any_date.search(names.join(folder, found[1])))


def _stems_of(match: Patterns) -> Patterns | None:
    """Return patterns for the stems of the matched names, or None if they could be anything."""
    if any(each.is_regex for each in match.items):
        return None
    stems = []
    for pattern in match.items:
        *start, last = pattern.template.parts
        if isinstance(last, str) and "." in names.split(last)[1]:
            folder, name = names.split(last)
            stem = names.split_extension(f"_{name}")[0].removeprefix("_")
            last = f"{folder.rstrip('/')}/{stem}" if folder else stem
        stems.append(Pattern(Template((*start, last))))
    return Patterns(tuple(stems))
