"""Reports missing values: keys with nothing after them, and gaps marked `TODO:`."""

import re

from filemover.config.problems import Keys, Problems
from filemover.config.tree import Map, leaves

_MARKED = re.compile(r"TODO:\s+(.+)", re.DOTALL)


def report_gaps(written: Map, problems: Problems) -> None:
    """Report the missing values in the settings, one connection, or one rule.

    A key without a value never counts as left out: `match:` would take every file.
    """
    for keys, position, value in leaves(written, written.position):
        marked = _MARKED.fullmatch(value or "")
        if marked and keys != ("description",):
            problems.explain(position, f"this is a marked gap: {marked[1]}", "fill it in")
        elif value is None and not _is_bare_step(keys):
            advice = "if it is ~ or null, or starts with # or &, put this in quotes"
            problems.explain(position, "this has no value", f"give one or remove it; {advice}")


def _is_bare_step(keys: Keys) -> bool:
    named = [key for key in keys if isinstance(key, str)]
    return named[:-1] in (["steps"], ["to", "steps"]) and isinstance(keys[-1], str)
