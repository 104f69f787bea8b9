"""Compares what two rules do with a file, to tell whether one rule can replace the other."""

from typing import get_args

from filemover.core.records import CommandKey
from filemover.engine.registration import command_hashes
from filemover.engine.rule_context import RuleContext
from filemover.journal.destinations import DestinationRecord


class RuleComparison:
    """How our rule, `context`, relates to another rule with these destinations and commands."""

    def __init__(
        self, context: RuleContext, destinations: list[DestinationRecord], commands: str
    ) -> None:
        self.destinations = {each.id: each for each in destinations}
        self.shared = {
            theirs.id: ours
            for theirs in destinations
            if (ours := list(filter(theirs.is_at, context.records.values())))
        }
        """By the id of each of their destinations, ours in that place, with whatever steps."""
        self.equivalents: dict[str, DestinationRecord] = {}
        """By the id of each of their destinations, ours that puts the same files in that place."""
        for theirs in destinations:
            alike = [each for each in context.records.values() if each.makes_same_files(theirs)]
            if alike:
                same = [each for each in alike if each.selector == theirs.selector]
                self.equivalents[theirs.id] = (same or alike)[0]
        self.dropped = self.shared.keys() - {it.id for it in destinations if it.is_current}
        """The ids among `shared` that the other rule no longer delivers to."""
        self.has_same_places = {it.id for it in self.equivalents.values()} == context.records.keys()
        """True if each of our destinations is the equivalent of one of theirs."""
        own = command_hashes(context.rule).split()
        hashes = list(zip(get_args(CommandKey), own, commands.split(), strict=False))
        self.commands: list[CommandKey] = [key for key, mine, its in hashes if mine == its != "-"]
        """The commands that both rules run."""
        current = [each for each in destinations if each.is_current]
        self.alike = {self.equivalents[it.id].id for it in current if self._is_covered(it)}
        """The ids of our destinations that the other rule has too, with the same `match`."""
        self.covers = (
            bool(current or self.commands)
            and all(its in ("-", mine) for _, mine, its in hashes)
            and all(self._is_covered(each) for each in current)
        )
        """True if our rule does everything that the other rule would do."""

    def _is_covered(self, theirs: DestinationRecord) -> bool:
        equivalent = self.equivalents.get(theirs.id)
        return equivalent is not None and equivalent.selector == theirs.selector
