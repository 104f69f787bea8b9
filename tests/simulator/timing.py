"""Draws calendars and windows, pauses and resumes, and checks that no work starts against them.

It reads its own windows by the hour, without the product's parser.
"""

import math
from collections import defaultdict
from datetime import UTC, date, datetime

from tests.simulator.kernel import kernel

_HOUR = 3600
# A history begins on Monday 1 March 2021 at 10:00, and all these are open in the night.
_SHUT_HOURS = {
    "14:00-09:00": {9, 10, 11, 12, 13},
    "Mon-Sun 12:00-11:00": {11},
    ("11:00-12:00", "13:00-10:00"): {10, 12},
}
_CONNECTION_WINDOW = "Mon-Sun 12:00-11:00"
_CLOSED = {"firm": date(2021, 3, 1), "bank": date(2021, 3, 2)}
_CALENDARS = {
    "firm": {"closed": "1 March 2021", "weekend": "none"},
    "bank": {"closed": ["2021-03-02"], "holidays": "XFED", "weekend": "none"},
}
WORK_EVENTS = {"delivered", "removed", "pruned", "ran", "retrying", "quarantined"}
# Work that was claimed goes on, but none lasts this long on the virtual clock.
_LONGEST_WORK = 60


def draw_times(rule, wants, random):
    """Add the keys that say when a rule works."""
    if wants("window"):
        window = random.choice(list(_SHUT_HOURS))
        rule["window"] = window if isinstance(window, str) else list(window)
    if wants("calendar"):
        rule["calendar"] = random.choice(list(_CALENDARS))
        if "*" in rule.get("schedule", ""):
            rule["schedule"] = [rule["schedule"], "0 18 L * *"]
            rule["on_holiday"] = random.choice(("skip", "next", "previous"))


def add_times(document, features):
    """Add the calendars and the connections' windows to a rules file."""
    if "calendar" in features:
        document["calendars"] = _CALENDARS
    for name in _connections_with_windows(features).intersection(document["connections"]):
        document["connections"][name]["window"] = _CONNECTION_WINDOW


def _connections_with_windows(features):
    if "window" not in features:
        return set()
    servers = {"far_window": {"far"}, "near_window": {"near", "alias"}}
    return {name for feature, names in servers.items() if feature in features for name in names}


def _connections_of(rule):
    keys, archive = rule.keys, rule.keys.get("archive")
    paths = [keys["from"], keys.get("quarantine", ""), *(it["path"] for it in keys.get("to", ()))]
    paths += [archive.get("path", "")] if isinstance(archive, dict) else []
    return {path.partition(":")[0] for path in paths if ":" in path.partition("/")[0]}


class Timing:
    """The methods that take `random` are steps of a history."""

    def __init__(self, world):
        self._world = world
        self._ledger = world.ledger
        self._with_windows = _connections_with_windows(world.history.features)
        self._pauses = defaultdict(list)
        """The start and end of each pause, by the name of a rule or connection."""

    def pause(self, random):
        """Pause something, also while it is at work. The oracle counts from when that has ended."""
        rule = random.choice(self._ledger.versions[-1])
        words, names = [rule.name], [rule.name]
        if _connections_of(rule) and random.random() < 0.4:
            names = [random.choice(sorted(_connections_of(rule)))]
            words = ["--connection", *names]
        elif "group" in rule.keys and random.random() < 0.5:
            words = [rule.keys["group"]]
            names = [it.name for it in self._ledger.versions[-1] if "group" in it.keys]
        seconds = random.choice((math.inf, math.inf, 20, 3000))
        self._end_pauses(names)
        end = kernel.now + seconds
        self._run("pause", *words, *(["--for", f"{seconds}s"] if seconds < math.inf else []))
        self._world.workers.run_until_idle()
        for name in names:
            self._pauses[name].append([kernel.now, end])

    def resume(self, _random):
        rules = [rule.name for rule in self._ledger.versions[-1]]
        connections = [name for name in self._world.host.rulebook.connections if name]
        if self._pauses:
            self._end_pauses(self._pauses)
            self._run("resume", *rules, *(f"--connection={name}" for name in connections))

    def _end_pauses(self, names):
        for pause in (each for name in names for each in self._pauses.get(name, ())):
            pause[1] = min(pause[1], kernel.now)

    def _run(self, *words):
        process = self._world.workers.run_command(*words)
        if process.status:
            self._ledger.violate("command-refused", "".join(process.output))

    def end_of_hour(self, random):
        """Let time pass until just before a window may open or shut, and have filemover work."""
        workers = self._world.workers
        workers.run_until_idle()
        hours = random.choice((1, 1, 1, 2, 14))
        moment = (kernel.now // _HOUR + hours) * _HOUR - random.choice((0.02, 0.1, 5.05, 30.1))
        kernel.now = max(kernel.now, moment)
        self._ledger.story.append(f"It is {datetime.fromtimestamp(kernel.now, UTC):%a %H:%M:%S}")
        workers.work(random)

    def wait_until_open(self):
        """Let time pass until every rule may work for the next half hour."""
        rules, began = self._ledger.versions[-1], kernel.now
        while any(self._is_shut(it, kernel.now + ahead) for it in rules for ahead in (0, 1800)):
            kernel.now += 1800
        if kernel.now > began:
            self._ledger.story.append("Time passes until the windows are open")

    def _is_shut(self, rule, moment):
        windows = [_CONNECTION_WINDOW] * bool(_connections_of(rule) & self._with_windows)
        if own := rule.keys.get("window"):
            windows.append(own if isinstance(own, str) else tuple(own))
        when = datetime.fromtimestamp(moment, UTC)
        is_closed = when.date() == _CLOSED.get(rule.keys.get("calendar"))
        return any(is_closed or when.hour in _SHUT_HOURS[each] for each in windows)

    def _is_paused(self, rule, start, end):
        pauses = (
            it for name in (rule.name, *_connections_of(rule)) for it in self._pauses.get(name, ())
        )
        return any(since < start and end < until for since, until in pauses)

    def may_hide_source(self):
        """Return True if a pause or a window may keep filemover from finding or reading files."""
        rules = self._ledger.versions[-1]
        moments = (kernel.now, kernel.now + 10 * _LONGEST_WORK)
        return bool(self._pauses) or any(self._is_shut(it, at) for it in rules for at in moments)

    def forbidden_work(self):
        """Yield the kind and detail of each piece of work that cannot have started in time."""
        ledger, rules = self._ledger, self._ledger.all_rules()
        if not (self._pauses or self._with_windows or any("window" in it.keys for it in rules)):
            return
        work = [
            (str(each), each.at, each.at, [rule for rule, _ in ledger.writers_of(each.place)])
            for each in ledger.arrivals.values()
        ]
        for line in (each for each in ledger.log if each["event"] in WORK_EVENTS):
            if "id" in line:
                second = datetime.fromisoformat(line["time"]).timestamp()
                named = [rule for rule in rules if rule.name == line["rule"]]
                work.append((str(line), second, second + 1, named))
        for what, start, end, doers in filter(lambda each: each[-1], work):
            if all(self._is_paused(rule, start, end) for rule in doers):
                yield "work-while-paused", what
            if all(self._is_shut(it, at) for it in doers for at in (start - _LONGEST_WORK, end)):
                yield "work-outside-window", what
