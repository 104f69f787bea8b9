"""The names that Azure does not allow."""

import re

from filemover.errors import NeedsOperator

# Azure or the HTTP client would refuse each of these, or take it for another name.
_BAD_NAMES = {
    re.compile(r"\\"): "holds a backslash",
    re.compile(r"[\x00-\x1f\x7f]"): "holds a control character",
    re.compile(r"\.(/|\Z)"): "ends with a dot",
    re.compile(r"[\ud800-\udfff]"): "is not UTF-8",
    re.compile(r"\A.{1025}"): "is over 1,024 characters long",
}


def problem_in(path: str) -> str | None:
    """Return what is wrong with a name. It completes "the name …"."""
    for pattern, problem in _BAD_NAMES.items():
        if pattern.search(path):
            return f"{problem}, which Azure does not allow"
    return None


def require_usable(path: str) -> None:
    if problem := problem_in(path):
        raise NeedsOperator(
            f"the name '{path}' {problem}", "rename it; a rename step does that for a copy"
        )
