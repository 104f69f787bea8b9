"""`match` and `exclude`: globs and regular expressions, which may hold dates."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from filemover.text.templates import Template

_GLOB_TOKEN = re.compile(r"\*\*/|\*+|\?|\[!?\]?[^\]]*\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
_ANY_DEPTH = ("/**", "/**/*")
_LOOKS_AHEAD = re.compile(r"\$|\\[bBZz]|\(\?!")
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload")
# File servers and desktops keep their thumbnails, deleted files and snapshots under these names.
_SYSTEM_NAMES = frozenset(
    {
        *("@eadir", "#recycle", "#snapshot", "@sharebin", "@tmp"),
        *("@recycle", "@recently-snapshot", "@transcode", "~snapshot", "lost+found"),
        *("$recycle.bin", "system volume information", "dfsrprivate", "thumbs.db", "desktop.ini"),
    }
)


def glob_to_regex(glob: str) -> str:
    return "".join(map(_translate, _GLOB_TOKEN.findall(unicodedata.normalize("NFC", glob))))


def _translate(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token.startswith("**"):
        return ".*"
    if len(token) > 2 and token.startswith("["):
        negated = token[1] == "!"
        members = re.sub(r"([\\\[\]^&~|]|(?<=-)-)", r"\\\1", token[1 + negated : -1])
        return f"(?!/)[{'^' * negated}{members}]"
    return re.escape(token)


@dataclass(frozen=True)
class Pattern:
    template: Template
    is_regex: bool = False

    def compile(self, now: datetime | None = None) -> re.Pattern[str]:
        """Compile the pattern for the date `now`, or else for any date. Raises re.error."""
        if self.is_regex:
            return re.compile(self.template.pattern(str, now))
        expression = self.template.pattern(glob_to_regex, now)
        return re.compile(rf"\A{expression}\Z", re.IGNORECASE | re.DOTALL)

    @cached_property
    def on_path(self) -> bool:
        return "/" in str(self)

    def spells_out(self, affix: str) -> bool:
        """Return True if the pattern names this prefix or suffix of hidden or unfinished files."""
        text = str(self).lower()
        if affix in _SYSTEM_NAMES:
            return affix in text.replace("\\", "")
        if not self.is_regex:
            return text.endswith(affix) if affix in _UNFINISHED else f"/{affix}" in f"/{text}"
        if affix in _UNFINISHED:
            return affix[1:] in text
        escaped = "\\." if affix == "." else "~\\$"
        return f"/{escaped}" in f"/{text.lstrip('^')}"

    def matches_all_below(self, folder: str) -> bool:
        """Return True if the pattern surely matches every file in the folder, at any depth."""
        text = str(self)
        is_open_ended = (
            not _LOOKS_AHEAD.search(text) if self.is_regex else text.endswith(_ANY_DEPTH)
        )
        return (
            self.on_path
            and is_open_ended
            and not self.template.fields
            and bool(self.compile().search(unicodedata.normalize("NFC", f"{folder}/")))
        )

    def may_match_below(self, folder: str) -> bool:
        """Return False if the pattern surely matches no file in the folder, at any depth."""
        if self.is_regex or not self.on_path or self.template.fields:
            return True
        *globs, last = str(self).split("/")
        parts = unicodedata.normalize("NFC", folder).split("/")
        for glob, part in zip(globs, parts, strict=False):
            if "**" in glob:
                return True
            if not re.fullmatch(glob_to_regex(glob), part, re.IGNORECASE | re.DOTALL):
                return False
        return len(parts) <= len(globs) or "**" in last

    def __str__(self) -> str:
        return str(self.template)


class Matcher:
    """Patterns, compiled for some dates."""

    def __init__(self, patterns: Iterable[Pattern], dates: Sequence[datetime | None]) -> None:
        self._compiled = [
            (pattern, expression)
            for pattern in patterns
            for expression in {pattern.compile(date) for date in dates}
        ]

    def search(self, path: str, spelling_out: Sequence[str] = ()) -> re.Match[str] | None:
        # macOS spells accents as two characters; people type them as one.
        path = unicodedata.normalize("NFC", path)
        name = path[path.rfind("/") + 1 :]
        for pattern, expression in self._compiled:
            found = expression.search(path if pattern.on_path else name)
            if found and (not spelling_out or all(map(pattern.spells_out, spelling_out))):
                return found
        return None


@dataclass(frozen=True)
class Patterns:
    items: tuple[Pattern, ...]

    @cached_property
    def any_date(self) -> Matcher:
        return Matcher(self.items, [None])

    def matches(self, path: str, now: datetime) -> bool:
        matcher = Matcher(self.items, [now]) if self.dated else self.any_date
        return matcher.search(path) is not None

    @cached_property
    def dated(self) -> bool:
        return any(pattern.template.fields for pattern in self.items)

    def __str__(self) -> str:
        return ", ".join(map(str, self.items))


def hidden_affixes(path: str) -> list[str]:
    """Return the affixes that mark `path` as hidden or unfinished. `match` must name them."""
    affixes = []
    if path[0] == "." or "/." in path:
        affixes.append(".")
    if "~$" in path and path[path.rfind("/") + 1 :].startswith("~$"):
        affixes.append("~$")
    lower = path.lower()
    if lower.endswith(_UNFINISHED):
        affixes.append(lower[lower.rfind(".") :])
    affixes += _SYSTEM_NAMES.intersection(lower.split("/"))
    return affixes


def hidden_folder_affix(name: str) -> str:
    """Return what marks a folder of this name as hidden, or else an empty string."""
    if name.startswith("."):
        return "."
    return name.lower() if name.lower() in _SYSTEM_NAMES else ""
