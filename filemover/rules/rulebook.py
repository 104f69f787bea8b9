"""A whole rules file, validated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filemover.backends.base import Connection
from filemover.core.variables import Variables
from filemover.rules.include import Include
from filemover.rules.rule import Rule
from filemover.rules.settings import SECRETS_FILE, Settings, default_state_dir


@dataclass(frozen=True)
class Rulebook:
    path: Path
    """The rules file, absolute."""
    settings: Settings
    connections: Mapping[str, Connection]
    """The connections by name, with the local disks under `LOCAL`."""
    rules: Mapping[str, Rule]
    fingerprint: str = ""
    """With `settings.database`, a hash of the rules that ignores comments and layout."""
    tolerated: tuple[str, ...] = ()
    """What disabled rules and unused connections lack, such as their secrets."""
    warnings: tuple[str, ...] = ()
    """What is likely a mistake in the files, and yet lets the rules run."""
    includes: tuple[Include, ...] = ()
    included: tuple[Path, ...] = ()
    """The files that `includes` matched when the rules were loaded."""
    written: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict, repr=False, compare=False
    )
    """Each rule's text, merged with the defaults. It may hold secrets that are written in place."""
    variables: Mapping[str, Variables] = field(default_factory=dict, repr=False)
    """By rule, the variables that it uses."""
    plain_rules: Mapping[str, Rule] = field(default_factory=dict, repr=False, compare=False)
    """The rules that `--set` has changed, as they are without it."""
    written_connections: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """Each connection's text. It may hold secrets that are written in place."""

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.included

    @property
    def state_dir(self) -> Path:
        return self.settings.state_dir or default_state_dir(self.path)

    @property
    def secrets_file(self) -> Path:
        return self.settings.secrets_file or self.path.with_name(SECRETS_FILE)

    @property
    def groups(self) -> dict[str, str]:
        """Each rule's group, which may be empty."""
        return {name: rule.group for name, rule in self.rules.items()}
