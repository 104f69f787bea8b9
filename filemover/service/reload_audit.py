"""The audit's entries for edited rules, which the service takes up or refuses."""

import socket

from filemover.journal.events import Action, Actor
from filemover.journal.journal import Journal
from filemover.rules.rulebook import Rulebook

_MOST_NAMED = 20


def add_to_audit(journal: Journal, action: Action, detail: str) -> None:
    """Record what the service has done by itself. Call it in a transaction."""
    actor = Actor("filemover", "service", journal.host.name or socket.gethostname())
    journal.events.add_action(actor, action, detail=detail)


def describe_edit(old: Rulebook, new: Rulebook) -> str:
    """Name the rules and connections that differ. Their values may be secret."""
    parts = [
        *_differences("rules", dict(old.written), dict(new.written)),
        *_differences("connections", dict(old.connections), dict(new.connections)),
    ]
    parts += ["settings changed"] * (old.settings != new.settings)
    return "; ".join(parts) or "nothing has changed"


def _differences(noun: str, old: dict[str, object], new: dict[str, object]) -> list[str]:
    changes = {
        "added": [name for name in new if name not in old],
        "changed": [name for name in new if name in old and old[name] != new[name]],
        "removed": [name for name in old if name not in new],
    }
    return [f"{noun} {verb}: {_listed(names)}" for verb, names in changes.items() if names]


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
