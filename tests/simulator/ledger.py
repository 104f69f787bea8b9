"""Records all that the oracle may know: files, commands, the job log and the versions of the rules.

It never sees the journal. Each event is handed to the checks in `safety` as it happens.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulator import groups, routing, safety
from tests.simulator.contents import parts_of
from tests.simulator.kernel import kernel
from tests.simulator.servers import FILEMOVER, File

_FAILURES = ("retrying", "failed", "in_doubt")


class Violation(NamedTuple):
    kind: str
    detail: str


@dataclass(eq=False)
class Offer:
    """One version of a file in a folder that a rule reads."""

    place: routing.Place
    path: str
    file: File
    numbers: list[int]
    """The numbers of the contents in the file."""
    first_version: int
    """The oldest version of the rules under which the file can have been taken."""
    since: float
    """A copy counts as its delivery if it was at the destination at this time or later."""
    states: list[bytes]
    """Each content that the file has had."""
    mtime: float
    """The file's mtime when it came, by the true time. A rename may change the file's own."""
    came_at: float = field(default_factory=lambda: kernel.now)
    counts_as_new: bool = True
    is_visible: bool = True
    """False if nothing in its stamp tells it from the version before."""
    is_known: bool = True
    """False if the version after it may have been taken for it."""
    gone_by: str | None = None
    gone_at: float = math.inf
    was_replaced: bool = False
    failing_under: set[str] = field(default_factory=set)
    """The families of rules that have logged a failure for it."""
    seen_at: dict[str, float] = field(default_factory=dict)
    """For each family of rules, the end of the first whole pass that it made over the file."""
    queued_under: set[str] = field(default_factory=set)
    """The families of rules that have seen it again after it had settled."""

    @property
    def name(self):
        return self.path.rpartition("/")[2]

    @property
    def relative_path(self):
        return self.path.partition("/")[2]

    @property
    def is_in_subfolder(self):
        return "/" in self.relative_path

    def __str__(self):
        return f"{self.place.server}:{self.path} {self.numbers}"


@dataclass(eq=False)
class Arrival:
    """A file that filemover has put somewhere."""

    place: routing.Place
    path: str
    data: bytes
    parts: tuple
    at: float
    gone_at: float = math.inf
    was_kept_for: float = 0
    """If `keep_for` has pruned it, how long that keeps each file that it stands for."""
    acknowledged_to: object = None
    """The thread to which the server has confirmed the file."""

    def holds(self, number):
        return (number, True) in self.parts

    def __str__(self):
        return f"{self.place.server}:{self.path} {[part.number for part in self.parts]}"


class CommandRun(NamedTuple):
    family: str
    key: str
    numbers: list[int]
    at: float
    name: str


class Ledger:
    def __init__(self):
        self.violations = []
        self.story = []
        """The steps, the changes of files and the job log, for people to read."""
        self.has_deleting_rule = self.has_mail = False
        self.versions = []
        self.oldest_in_force = 0
        self.families = {}
        self.offers = {}
        self.arrivals = {}
        self.commands = []
        self.log = []
        self.damaged = set()
        self.given_up = set()
        """Each (family, content) that the operator has skipped."""
        self.withdrawn = set()
        """Each (family, content) that the operator has taken out of a bundle or pair."""
        self.delivered_by_hand = set()
        self.resends = Counter()
        self.cleared_since = {}
        """For each rule and folder, when the last undisturbed run began that cleared it."""
        self.sidecar_writes = Counter()
        self.removed_sources = []
        self.doubts = {}
        """For each id that was in doubt about a delivery, its arrival if that is known."""
        self.inheriting = set()
        """The ids of the transfers that have inherited another transfer's work and doubts."""
        self.kills = self.threads_killed = self.power_cuts = 0
        self.on_arrival = lambda server, arrival: None
        self._at_path = defaultdict(list)

    def violate(self, kind, detail):
        self.violations.append(Violation(kind, detail))
        self.story.append(f"    !! {kind}: {detail}")

    def note_rules(self, rules):
        self.versions.append([routing.Rule(name, keys) for name, keys in rules.items()])
        self.families |= {rule.name: rule.family for rule in self.versions[-1]}

    def note_idle(self):
        """Note that no thread is at work, so that older rules are no longer in force."""
        self.oldest_in_force = len(self.versions) - 1

    def note_undisturbed_run(self, began_at, first_line):
        cleared = (line for line in self.log[first_line:] if line["event"] == "cleared")
        self.cleared_since |= {(line["rule"], line["folder"]): began_at for line in cleared}

    def note_kill(self, busy_threads):
        self.kills += 1
        self.threads_killed += busy_threads

    def note_power_cut(self):
        self.power_cuts += 1

    def note_same_stamp(self, old, new, habits):
        """Apply the manual's limits to a file that has replaced another of its size and time."""
        earlier, offer = self.offers[old], self.offers[new]
        offer.is_visible = "whole_seconds" not in habits
        # A version that was never read is known only by its size and time.
        earlier.is_known = False
        offer.is_visible &= not self.logged(("unrouted", "left"), offer.relative_path)
        for decisions in (self.given_up, *[self.delivered_by_hand] * ("local" not in habits)):
            families = [family for family, number in decisions if number in earlier.numbers]
            decisions.update((family, offer.numbers[0]) for family in families)

    def note_command(self, rule, key, name, data):
        numbers = [part.number for part in parts_of(name, data) if part.is_whole]
        self.commands.append(CommandRun(self.families[rule], key, numbers, kernel.now, name))
        self.story.append(f"      {key} of {rule} does its work on {name} {numbers}")
        safety.check_command(self, self.commands[-1])

    def note_log_line(self, line):
        self.log.append(line)
        self.story.append(line)
        if line["event"] in _FAILURES and "file" in line and line["rule"] != groups.TIDY:
            family = self.families[line["rule"]]
            offers = self.offers_at(self.source_of(family), line["file"])
            # After a second version, the line could be about either.
            if len(offers) == 1 and not offers[0].gone_by:
                offers[0].failing_under.add(family)
        is_doubt = line["event"] == "in_doubt" and line["step"] not in ("before", "after")
        if is_doubt and line["id"] not in self.doubts:
            self.doubts[line["id"]] = self._arrival_named_in(line)
            safety.check_doubt(self, self.doubts[line["id"]])
        if line["event"] == "inherited":
            self.inheriting.add(line["id"])
        safety.check_log_line(self, line)

    def _arrival_named_in(self, line):
        """Return the arrival that an `in_doubt` line is about, if only one can be meant."""
        offers = self.offers_at(self.source_of(self.families[line["rule"]]), line["file"])
        paths = re.findall(r"(?:(\w+):|disk/|link/)(\S+) ", line["cause"])
        files = {(server or "disk", path) for server, path in paths}
        named = [it for it in self.arrivals.values() if (it.place.server, it.path) in files]
        is_plain = len(offers) == len(named) == 1 and named[0].parts and not self.resends
        # A second destination in that folder, or a marker as data, may have put it there since.
        sent = (it["to"] for it in self.log if it["event"] in ("delivered", "archived"))
        return named[0] if is_plain and not any(it.endswith(named[0].path) for it in sent) else None

    def appeared(self, server, file, by):
        place, parts = routing.place_of(server.name, file.path), parts_of(file.path, file.data)
        if by == FILEMOVER and file.is_open:
            return
        is_arrival = file.author == FILEMOVER and place.role != "in" and file not in self.arrivals
        if is_arrival:
            arrival = self.arrivals[file] = Arrival(place, file.path, file.data, parts, kernel.now)
            self.story.append(f"      + {arrival}")
            safety.check_arrival(self, arrival)
            groups.check_arrival(self, arrival, self.writers_of(place))
            self.on_arrival(server, arrival)
        if place.role in ("in", "mid"):
            self._note_offer(place, file, [part.number for part in parts], file.mtime + server.lag)

    def _is_known_as_removed(self, versions):
        """Return False if filemover has not removed the last version, or has yet to log that."""
        removed = [each for each in versions if each.gone_by == FILEMOVER]
        lines = (it for it in self.log if it["event"] == "removed")
        logged = sum(line["file"] == versions[-1].relative_path for line in lines)
        return versions[-1] in removed and logged >= len(removed)

    def _note_offer(self, place, file, numbers, mtime):
        if (known := self.offers.get(file)) and known.path == file.path:
            known.states.append(file.data)
            return
        offer = Offer(
            place, file.path, file, numbers, self.oldest_in_force, kernel.now, [file.data], mtime
        )
        earlier = self._at_path[place, offer.relative_path]
        if earlier and earlier[-1].numbers == numbers and not self._is_known_as_removed(earlier):
            # The file was only away for a while. A rule that was about to remove it cannot know.
            offer.first_version, offer.since = earlier[-1].first_version, earlier[-1].since
            rules = self.rules_reading(place)
            offer.counts_as_new = any(each.removes or "quarantine" in each.keys for each in rules)
            offer.counts_as_new |= self.has_deleting_rule
            # A rule that has rescued the file, as if it were served once, cannot know either.
            offer.counts_as_new |= bool(self.logged(("rescued",), offer.relative_path))
        if place.role == "mid":
            offer.since, offer.counts_as_new = 0, True
            offer.first_version = min(each.first_version for each in (offer, *earlier))
        earlier.append(offer)
        if known:
            # A removal has put it back under another name.
            known.gone_by = "renaming"
            self.offers[object()] = known
        self.offers[file] = offer

    def vanished(self, server, file, by, successor):
        if by == FILEMOVER:
            self.story.append(f"      - {server.name}:{file.path}")
            safety.check_removal(self, server, file, successor)
        if arrival := self.arrivals.get(file):
            arrival.gone_at = kernel.now
        if offer := self.offers.get(file):
            offer.gone_at, offer.was_replaced = kernel.now, successor is not None
            offer.gone_by = "upstream" if by == FILEMOVER and successor else by

    def acknowledged(self, server, token):
        for file, arrival in self.arrivals.items():
            if file.token == token:
                arrival.acknowledged_to = kernel.task

    def reverted(self, server, file, *, is_back):
        self.story.append(f"      {'back' if is_back else 'undone'}: {server.name}:{file.path}")
        if offer := self.offers.get(file):
            offer.gone_by = None if is_back else "power cut"
        if not is_back:
            self.arrivals.pop(file, None)
            if offer:
                self.offers[object()] = self.offers.pop(file)
        elif file in self.arrivals:
            self.arrivals[file].gone_at = math.inf

    def offers_at(self, place, relative_path):
        return self._at_path.get((place, relative_path), [])

    def offers_of(self, number, place):
        return [it for it in self.offers.values() if number in it.numbers and it.place == place]

    def copies_of(self, number, place):
        return [it for it in self.arrivals.values() if it.place == place and it.holds(number)]

    def all_rules(self):
        return [rule for rules in self.versions for rule in rules]

    def rules_reading(self, place):
        return [rule for rule in self.all_rules() if rule.source == place]

    def writers_of(self, place):
        """Return each rule that has ever written to a place, with its keys for that place."""
        return [
            (rule, keys) for rule in self.all_rules() for it, keys in rule.targets if it == place
        ]

    def source_of(self, family):
        return next(rule.source for rule in self.all_rules() if rule.family == family)

    def _may_be_half_mailed(self, arrival):
        return self.has_mail and arrival.place.server == "far" and not arrival.acknowledged_to

    def is_encrypted_anew(self, arrival):
        """Return True if a later recipient may have got other bytes, which checksums then fit."""
        return self._may_be_half_mailed(arrival) and ".enc" in arrival.path

    def is_half_mailed_for_good(self, arrival):
        """Return True if the source was lost while another recipient may have lacked the file."""
        if not self._may_be_half_mailed(arrival):
            return False
        offers = (it for it in self.offers.values() if any(map(arrival.holds, it.numbers)))
        return any(self.logged(("vanished", "superseded"), it.relative_path) for it in offers)

    def logged(self, events, path):
        return any(line["event"] in events and line.get("file") == path for line in self.log)
