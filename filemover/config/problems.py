"""What is wrong with a rules file, and where."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from filemover.errors import with_remedy
from filemover.text.names import printable

Keys = tuple[str | int, ...]
"""The path to a value: keys of maps, and indexes of lists from 0."""

_MAX_RULES_NAMED = 3


class Position(NamedTuple):
    """Where a value is written, which for defaults and anchors is not where it is used."""

    line: int
    keys: Keys = ()
    file: Path | None = None
    """The included file, or None for the main one."""

    @property
    def where(self) -> str:
        steps = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        # What follows `=` in a key is a value in the wrong place, and may be a secret.
        steps = (step.partition("=")[0] for step in steps)
        return "".join(steps).removeprefix(".")


class Problem(NamedTuple):
    file: Path
    line: int
    """The line's number from 1, or 0 for the file as a whole."""
    where: str
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        position = f"{self.file}:{self.line}" if self.line else str(self.file)
        advice = with_remedy(self.cause, self.remedy)
        return printable(": ".join(filter(None, (position, self.where, advice))))


class RulesError(Exception):
    """The rules cannot be used."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Problems:
    """Collects the problems of the rules, each once, however many rules share the faulty text."""

    def __init__(self, file: Path) -> None:
        self.rule_count = 0
        self.file = file
        self.tolerated: list[Problem] = []
        """The problems of disabled rules and unused connections, which are only warnings."""
        self.warnings: list[Problem] = []
        self._found: dict[tuple[Position, str, str], dict[str, None]] = {}
        self._explained: set[Position] = set()

    def add(self, position: Position, cause: str, remedy: str = "", *, rule: str = "") -> None:
        if position in self._explained:
            return
        if not remedy:
            cause, _, remedy = cause.partition("; ")
        rules = self._found.setdefault((position, cause, remedy), {})
        if rule and position.keys[:2] != ("rules", rule) and position.keys[:1] != (rule,):
            rules[rule] = None

    def explain(self, position: Position, cause: str, remedy: str = "") -> None:
        """Add a problem, and ignore later problems at that position, which follow from it."""
        self.add(position, cause, remedy)
        self._explained.add(position)

    def warn(self, position: Position, cause: str, remedy: str) -> None:
        file = position.file or self.file
        self.warnings.append(Problem(file, position.line, position.where, cause, remedy))

    def has(self, line: Position, cause: str) -> bool:
        """Return True if this cause has been added anywhere on the line."""
        return any((at._replace(keys=()), found) == (line, cause) for at, found, _ in self._found)

    def __bool__(self) -> bool:
        return bool(self._found)

    def error(self) -> RulesError:
        problems = []
        for (position, cause, remedy), rules in self._found.items():
            where = position.where + self._users(position, [*rules])
            problems.append(
                Problem(position.file or self.file, position.line, where, cause, remedy)
            )
        return RulesError(sorted(problems, key=lambda it: (it.file != self.file, it.file, it.line)))

    def _users(self, position: Position, rules: list[str]) -> str:
        """Name the rules for which shared text is wrong, unless it is wrong for all rules."""
        if len(rules) + (position.keys[:1] == ("rules",)) >= self.rule_count or not rules:
            return ""
        more = len(rules) - _MAX_RULES_NAMED
        listed = ", ".join(rules[:_MAX_RULES_NAMED]) + (f" and {more} more" if more > 0 else "")
        return f" (as used by {listed})"
