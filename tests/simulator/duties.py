"""Works out what the rules owe a file, when they may have been edited while it was there."""

from collections import defaultdict

from tests.simulator.routing import rules_taking


class Duty:
    """What one family of rules owes one offer.

    The file may have been finished under any version of the rules that took it, so only what all
    those versions ask for is owed.
    """

    def __init__(self, ledger, offer, family, rules_by_version, is_constant):
        self._ledger = ledger
        self._offer = offer
        self._rules_by_version = rules_by_version
        self.family = family
        self.rules = [rule for rules in rules_by_version for rule in rules]
        self.rules_now = rules_by_version[-1]
        self.is_constant = is_constant
        """True if every version of the rules has taken the file."""

    @property
    def may_remove(self):
        return any(rule.removes for rule in self.rules)

    @property
    def is_given_up(self):
        return self._is_in(self._ledger.given_up)

    @property
    def is_delivered_by_hand(self):
        return self._is_in(self._ledger.delivered_by_hand)

    @property
    def archives(self):
        return self.always_has("archive")

    def always_has(self, key):
        return all(key in rule.keys for rule in self.rules)

    def _is_in(self, decisions):
        return any((self.family, number) in decisions for number in self._offer.numbers)

    def unmet(self):
        """Return what has yet to be done, in words."""
        offer, missing = self._offer, []
        if not (self.is_delivered_by_hand or self._is_skipped_duplicate()):
            missing += [str(place) for place in self._places() if not self._has_reached(place)]
            missing += [key for key in ("before", "after") if self._lacks_command(key)]
        if self.archives and not is_copied_to("archive", self._ledger, offer):
            missing.append("the archive")
        return missing

    def _is_skipped_duplicate(self):
        offer, ledger = self._offer, self._ledger
        if not any(rule.keys.get("duplicates") == "skip" for rule in self.rules):
            return False
        return len(ledger.offers_of(offer.numbers[0], offer.place)) > 1 and (
            len(ledger.versions) > 1
            or all(ledger.copies_of(it, place) for it in offer.numbers for place in self._places())
        )

    def _places(self):
        each_version = [
            {place for rule in rules for place in rule.places_for(self._offer)}
            for rules in self._rules_by_version
        ]
        return sorted(it for it in set.intersection(*each_version) if it.role != "archive")

    def _has_reached(self, place):
        offer = self._offer
        return all(
            any(
                copy.gone_at - copy.was_kept_for >= offer.since
                for copy in self._ledger.copies_of(number, place)
            )
            for number in offer.numbers
        )

    def _lacks_command(self, key):
        if not (self.always_has(key) and self._offer.file.data):
            return False
        if key == "before" and any(rule.has_companion(self._offer.name) for rule in self.rules):
            return False
        runs = [run for run in self._ledger.commands if (run.family, run.key) == (self.family, key)]
        return not {number for run in runs for number in run.numbers} >= {*self._offer.numbers}


def duties_to(ledger, offer):
    versions = ledger.versions[offer.first_version :]
    by_family = defaultdict(list)
    for rules in versions:
        taking = rules_taking(rules, offer)
        for family in dict.fromkeys(rule.family for rule in taking):
            by_family[family].append([rule for rule in taking if rule.family == family])
    return [
        Duty(ledger, offer, family, taken, len(taken) == len(versions))
        for family, taken in by_family.items()
    ]


def is_copied_to(role, ledger, offer):
    """Return True if an archive, or a quarantine, has had the file's own bytes."""
    arrivals = ledger.arrivals.values()
    return any(each.place.role == role and each.data in offer.states for each in arrivals)
