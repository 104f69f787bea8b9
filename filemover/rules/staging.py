"""A destination's `staging`: where a copy is written before it gets its final name."""

import re
from dataclasses import dataclass

from pydantic import ValidationInfo

from filemover.backends.renaming import STAGED_SUFFIX, VISIBLE_PREFIX
from filemover.options import as_text, scope_of
from filemover.rules.location import LOCAL, Location, format_location, parse_fixed
from filemover.text import names

_TOKEN = "{token}"
_LONGEST_PATTERN = 200
_ADVICE = 'write a folder, or a name like "{token}.tmp"'


@dataclass(frozen=True)
class Staging:
    folder: str | None
    """None if the copy lies beside its final name."""
    name: str = _TOKEN + STAGED_SUFFIX

    def path_for(self, final_path: str, token: str) -> str:
        """Return the copy's path. Its name tells any scan, under any rules, to leave it."""
        folder = names.split(final_path)[0] if self.folder is None else self.folder
        return names.join(folder, self.name.replace(_TOKEN, VISIBLE_PREFIX + token))


VISIBLE = Staging(None, "{token}.tmp")
"""The staging for a server that refuses or hides names with a leading dot."""


def parse_staging(value: object, info: ValidationInfo) -> Staging | None:
    """Parse the key, whose folder is on the connection of the `path` that was parsed before it."""
    text, scope = as_text(value), scope_of(info)
    destination: Location | None = info.data.get("path")
    if destination is None:
        return None  # The mistake in the path is reported.
    if not text.strip():
        raise ValueError(f"this is empty; {_ADVICE}")
    if text != text.strip():
        raise ValueError("this starts or ends with a space; remove it")
    folder, name = _split(text)
    _check_fields(folder, name)
    if not folder:
        return Staging(None, name)
    if destination.connection != LOCAL and not re.match(r"[^/{:]*:", folder):
        folder = format_location(destination.connection, folder)
    location = parse_fixed(folder, scope)
    if location.connection != destination.connection:
        raise ValueError(
            f"a copy cannot be renamed from {location} to {destination}; "
            "choose a folder on the destination's own connection or disk"
        )
    return Staging(location.root, name) if name else Staging(location.root)


def _split(text: str) -> tuple[str, str]:
    """Return the folder, with any connection, and the name that holds the token, if one does."""
    start = max(text.rfind("/"), text.find(":")) + 1
    return (text[:start], text[start:]) if _TOKEN in text[start:] else (text, "")


def _check_fields(folder: str, name: str) -> None:
    if _TOKEN in folder or name.count(_TOKEN) > 1:
        raise ValueError(f"{_TOKEN} may stand once, in the file's name; {_ADVICE}")
    rest = re.sub(r"\{(rule|var\.[^{}]*)\}", "", folder) + name.replace(_TOKEN, "")
    if field := re.search(r"\{[^{}]*\}?|\}", rest):
        raise ValueError(f"{field[0]} does not work here, only {_TOKEN}; {_ADVICE}")
    if "\\" in name or "$" + _TOKEN in name:
        raise ValueError(f"'{name}' is not a plain name; part folders with /, and write no $")
    if "*" in rest or re.fullmatch(r"(?i)true|false|yes|no|on|off", folder):
        raise ValueError(f"'{folder}{name}' names no folder; {_ADVICE}")
    if len(names.to_bytes(name)) > _LONGEST_PATTERN:
        raise ValueError(f"this name is over {_LONGEST_PATTERN} bytes long; shorten it")
