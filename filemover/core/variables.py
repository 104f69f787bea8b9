"""The values of a rule's variables in one run, and which transfers that run may work on.

A transfer keeps the `--set` of the run that found it. Only a run in which the rule's variables have
those values works on it. A variable that was not set follows `vars`, like any edit of the rules.
"""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode


def encode(values: Mapping[str, str]) -> str:
    """Return values as the journal stores them. Each stands between two `&`, for SQL to find."""
    return f"&{urlencode(sorted(values.items()), errors='surrogateescape')}&" if values else ""


def decode(stored: str) -> dict[str, str]:
    return dict(parse_qsl(stored, keep_blank_values=True, errors="surrogateescape"))


def as_options(stored: str) -> str:
    """Return stored values as an operator would name them."""
    return " ".join(f"--set {name}={it}" for name, it in decode(stored).items()) or "no --set"


class Variables(NamedTuple):
    """The variables that a rule's text uses. All fields are empty for most rules."""

    own: Mapping[str, str] = {}
    """The values in the rule's `vars`."""
    given: Mapping[str, str] = {}
    """The values from this run's `--set`."""
    choosing: frozenset[str] = frozenset()
    """The names of the variables that decide which files the rule takes."""

    @property
    def values(self) -> dict[str, str]:
        return {**self.own, **self.given}

    @property
    def stored(self) -> str:
        """The `variables` of a transfer that this run adds."""
        return encode(self.given)

    @property
    def choice(self) -> str:
        """The values that decide which files this run takes, encoded."""
        return encode({name: it for name, it in self.values.items() if name in self.choosing})

    def given_in(self, stored: str) -> dict[str, str]:
        """Return the stored values, except those of variables that the rule no longer uses."""
        return {name: it for name, it in decode(stored).items() if name in self.values}

    def values_in(self, stored: str) -> dict[str, str]:
        """Return the values that a transfer was found with."""
        return {**self.own, **self.given_in(stored)}

    def fit(self, stored: str) -> bool:
        """Return True if this run has the values that a transfer was found with."""
        return not (stored or self.given) or self.values_in(stored) == self.values


ANY_VALUES = Variables()
"""Has a query of the journal count every transfer, whatever its `--set`."""
