"""Tells retention whether a file has come to stand for another delivery, under any rule."""

from collections.abc import Iterable
from functools import cached_property

from filemover.core.delivery import Delivery
from filemover.engine.places import Place
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.rules.location import Location
from filemover.text import names

Spelling = tuple[str, str]
"""A connection and a path, as the journal has them."""


class LaterUses:
    def __init__(self, context: RuleContext, target: Target) -> None:
        self._context = context
        self._target = target
        self._places = context.engine.places
        self._unconfirmed: set[str] = set()

    @cached_property
    def _folders(self) -> dict[Spelling, Place]:
        """The folders of all rules' destinations that may hold the target's files."""
        places, ours = self._places, self._target.options.path
        place, account = places.of(ours), places.account_of(ours.connection)
        rules = self._context.engine.rulebook.rules.values()
        return {
            (each.path.connection, each.path.root): theirs
            for each in (destination for rule in rules for destination in rule.to)
            if places.may_overlap(place, theirs := places.of(each.path))
            and places.account_of(each.path.connection) == account
        }

    def spellings(self, delivery: Delivery) -> set[Spelling]:
        """Return the names of a delivery's file, through other connections and symbolic links."""
        file = self._places.of(Location(self._target.connection, delivery.path))
        found = {(delivery.connection, delivery.path)}
        for (connection, root), folder in self._folders.items():
            if tail := self._places.below(folder, file):
                found.add((connection, names.join(root, tail)))
        return found

    def note_unconfirmed(self) -> None:
        self._unconfirmed = self._context.journal.deliveries.unconfirmed_paths()

    def is_any_unconfirmed(self, spellings: Iterable[Spelling]) -> bool:
        """Return True if a new copy may be at one of the names, as of `note_unconfirmed`."""
        return any(path in self._unconfirmed for _, path in spellings)

    def has_later(self, delivery: Delivery, spellings: set[Spelling]) -> bool:
        """Return True if the file at the delivery's name belongs to another delivery by now."""
        for spelling in spellings:
            last = self._context.journal.deliveries.last_at(*spelling, delivery)
            if not last or last.transfer == delivery.transfer:
                continue
            is_later = (last.delivered_at or 0) > (delivery.delivered_at or 0)
            # Another rule may have found this very content there before it came to ours again.
            is_theirs = last.verified == "already-there" and last.rule != delivery.rule
            is_shared = last.md5 == delivery.md5 and (is_later or is_theirs)
            if is_shared or spelling == (delivery.connection, delivery.path):
                return True
        return False
