"""The names of a rule's marker and checksum files, and how to tell them from its data."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from filemover.model import Entry
from filemover.rules.rule import Rule
from filemover.text import names
from filemover.text.patterns import Matcher, Patterns
from filemover.text.templates import Template, Values

_WORD = re.compile(r"[^\W_]+")


def sidecar_path(rule: Rule, template: Template, file: Entry, path: str, now: datetime) -> str:
    """Return the whole path of a file's sidecar. `path` is the file's, below `from`."""
    values = Values(now, path, path, file.mtime, rule.groups(path))
    return names.join(names.split(file.path)[0], names.confined(template.render(values)))


def marker_stamp(marker: Entry) -> str:
    """Return a text that changes when the marker is written again, even with the same content.

    A store that has ids for its files may make a stamp of only the id and the MD5.
    """
    may_lack_time = marker.md5 and marker.key != marker.path
    return f"{marker.stamp}@{marker.mtime}" if may_lack_time else marker.stamp


def owner_names(
    templates: Sequence[Template], name: str, spelling: Callable[[str], str] = str
) -> list[str]:
    """Return the names or stems for which the templates give `name`, in the same folder.

    Return none if any template is more than fixed text around a name or stem.
    """
    found = []
    for template in templates:
        if len(template.fields) != 1 or not template.is_named_for_file or "/" in str(template):
            return []
        at = template.parts.index(template.fields[0])
        sides = template.parts[:at], template.parts[at + 1 :]
        before, after = (spelling(str(Template(side))) for side in sides)
        if name.startswith(before) and name.endswith(after):
            found.append(name.removeprefix(before).removesuffix(after))
    return found


class SidecarPattern:
    """The file names that one `wait_for` or `verify_against` template can give."""

    def __init__(self, template: Template, match: Patterns | None) -> None:
        self._names = re.compile(template.pattern(lambda text: f"({re.escape(text)})"), re.DOTALL)
        self._matchers = [Matcher([each], [None]) for each in (match.items if match else ())]

    def matches(self, path: str) -> bool:
        return self._names.fullmatch(names.split(path)[1]) is not None

    def is_data(self, path: str) -> bool:
        """Return True if the rule's `match` asks for this sidecar by spelling out its suffix.

        A pattern spells a word out if it stops matching once that word is changed. A rule's only
        pattern must spell out all the fixed words, as `*.csv` is not meant for `a_ready.csv`.
        """
        changed = list(self._with_a_word_changed(path))
        if len(self._matchers) > 1:
            changed = changed[-1:]
        return bool(changed) and any(
            matcher.search(path) and not any(map(matcher.search, changed))
            for matcher in self._matchers
        )

    def _with_a_word_changed(self, path: str) -> Iterator[str]:
        folder, name = names.split(path)
        found = self._names.fullmatch(name)
        assert found
        for group in range(1, self._names.groups + 1):
            for word in _WORD.finditer(name, *found.span(group)):
                other = "".join("j" if each in "qQ" else "q" for each in word.group())
                yield names.join(folder, name[: word.start()] + other + name[word.end() :])
