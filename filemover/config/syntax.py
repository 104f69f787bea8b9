"""Says what a YAML syntax error means. It never quotes the line, which may hold a password."""

import json
import re

from yaml import MarkedYAMLError

from filemover.config.problems import Position

PUT_IN_QUOTES = ("YAML gives *, {, [, @, % and the like a meaning of its own", "put this in quotes")
NO_BREAK_SPACE = ("this line has a no-break space", "type a plain space in its place")

_FIELD = r"\{[\w.+-]+(?::[^\s{}][^{}]*)?\}"
_CLASS = r"\[[^\s\[\],]+\]"
_NEEDS_QUOTES = re.compile(
    rf"""(?:(?<=[:,-][ ])|(?<=\[)) [ ]*+
    (?P<value>
        (?: [*@%`] | {_CLASS}(?=[^\s,\]}}]) | (?:[^\s"'\[{{,]|(?<![:-])[ ])*+ {_FIELD} )
        (?: {_FIELD} | {_CLASS} | ,(?=\d) | [ ]++(?=[^\s\#]) | [^\s,\]}}] )*+
    )""",
    re.VERBOSE,
)
_LONGEST_LINE_REPAIRED = 1000
_INDENT = "line it up with its neighbours, and put text with special characters in quotes"
_MISTAKES = {
    r"[ -]*\t\s*[^\s#]": ("this line is indented with a tab", "indent with spaces"),
    r"[ -]*(\w+:)?\xa0": NO_BREAK_SPACE,
    r" *[a-z_]+:[^\s:]+$": ("this key's colon has no space", "put a colon and a space after it"),
    r"```": ("this line is Markdown, not YAML", "remove it"),
}
_MEANINGS = {
    "mapping values are not allowed": (
        "a colon stands where no key can",
        "check the indentation and the line above; if the colon is text, put this in quotes",
    ),
    "expected ':'": ("this is not 'key: value'", "put a colon and a space after the key"),
    "escape": ("a backslash is special in double quotes", "put this in single quotes"),
    "hexdecimal": ("a backslash is special in double quotes", "put this in single quotes"),
    "nesting depth": ("this is nested too deep", "check the brackets"),
    "quoted scalar": ("this quote is never closed", "close it"),
    "flow sequence": ("this [ is not closed, or a comma is missing", "correct the list"),
    "flow mapping": ("this { is not closed, or a comma is missing", "correct the map"),
    "flow node": ("a value is missing or a bracket is not closed", "complete it"),
}


def quote_value_at(error: MarkedYAMLError, lines: list[str]) -> int | None:
    """If missing quotes caused `error`, add them to `lines` and return the line's number."""
    mark = error.problem_mark
    if not mark or mark.line >= len(lines) or len(lines[mark.line]) > _LONGEST_LINE_REPAIRED:
        return None
    line = lines[mark.line]
    for found in _NEEDS_QUOTES.finditer(line):
        start, end = found.span("value")
        if start <= mark.column <= end:
            quoted = json.dumps(found["value"], ensure_ascii=False)
            lines[mark.line] = line[:start] + quoted + line[end:]
            return mark.line + 1
    return None


def explain(error: MarkedYAMLError, lines: list[str]) -> tuple[Position, str, str]:
    """Return the error's position, cause and remedy."""

    def position(mark: object) -> Position:
        return Position(min(getattr(mark, "line", 0) + 1, len(lines)))

    noticed = position(error.problem_mark)
    # The parser may notice a mistake only on the next line.
    for number in range(max(noticed.line - 1, 1), noticed.line + 1):
        for start, meaning in _MISTAKES.items():
            if re.match(start, lines[number - 1]):
                return Position(number), *meaning
    for words, meaning in _MEANINGS.items():
        if words in f"{error.context} {error.problem}":
            return position(error.context_mark or error.problem_mark), *meaning
    return noticed, "this line does not fit those above it", _INDENT
