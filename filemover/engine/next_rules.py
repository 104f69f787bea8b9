"""Tells retention and `clear` what the rules that take files from a target still need."""

import math
from contextlib import suppress

from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.engine.other_accounts import OtherLogins
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import NameTaken, NotFound
from filemover.model import Entry
from filemover.rules.location import Location


class NextRules:
    """Judges a target's files as a rule that deletes old files there would."""

    def __init__(self, context: RuleContext, target: Target) -> None:
        self._context = context.with_source(Location(target.connection, target.options.path.root))
        self._rules = self._context.other_rules()
        self._logins = OtherLogins(self._context)
        self._gone: list[int] = []

    def need(self, delivery: Delivery) -> bool:
        """Return True if a rule has yet to deliver the file, or one that it is the sidecar of."""
        path, logins = delivery.path, self._logins
        newest = Entry(path, path, delivery.size, math.inf, delivery.stamp)
        # Most targets have no such rule, which the records show without a request.
        if self._context.selection.other_logins or logins.sources or self._rules.objection(newest):
            with suppress(NotFound, NameTaken):
                entry = self._context.source.stat(path, None)
                return bool(entry and self.objection(entry))
        return False

    def objection(self, entry: Entry) -> str:
        """Return why the file must stay, or ''. Call it while no client is borrowed."""
        return self._rules.objection(entry, self._logins)

    def note_removed(self, entry: Entry) -> None:
        theirs = (*self._rules.transfers(entry), *self._logins.transfers(entry))
        self._gone += (each.id for each in theirs if each.stamp == entry.stamp)

    def save(self) -> None:
        """Let the next files with the removed names count as new. Call it in a transaction."""
        self._context.journal.transfers.change(self._gone, Transfer.note_removed_by_another)
        self._gone = []
