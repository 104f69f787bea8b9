"""Histories in which three rules keep passing the files of one folder among themselves.

Each edit gives every file to one rule at most. Whichever rules have had a file, it must come to a
place or to `after` only once in each form, and be removed only when it has been everywhere.

    python -m tests.simulator.takeovers 0 5000
"""

import re
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from random import Random

from tests.simulator import clients, lookup
from tests.simulator.faults import Cut
from tests.simulator.host import Host, prepare_folder
from tests.simulator.kernel import kernel
from tests.simulator.servers import FILEMOVER, File, Server, Unobserved
from tests.simulator.substitutes import substituted

_RULES = ("a", "b", "c")
_GLOBS = ("p*.pdf", "p*.xml", "q*.pdf", "q*.xml")
_PLACES = ("far:one", "disk/two", "far:three")
_KEYS = {
    "with": "{stem}.xml",
    "steps": [{"bundle": "{rule}-{seq}.txt"}],
    "after": "after {name}",
    "archive": {"path": "far:archive"},
    "remove_source": True,
}
_STEPS = 14
_WEIGHTS = {"send": 3, "overwrite": 1, "run_once": 4, "kill": 3, "edit": 5, "edit_midway": 1}
_WEIGHTS |= {"outage": 2, "cut": 1, "mishap": 1, "heal": 2, "retry": 1, "skip": 0.5, "age": 0.5}
_MOMENTS = ("publish", "after publish", "after publish", "after command", "remove", "committed")


def _contents(data):
    return re.findall(r"\[\d+\]", data.decode())


class Oracle(Unobserved):
    """Sees the files and commands, and takes the place of the host's ledger."""

    def __init__(self):
        self.story, self.violations = [], []
        self.rules = {}
        self.arrivals = Counter()
        """By place or command, content, and whether it was in a bundle."""
        self.owed = {}
        """For each content, the places and commands that all its rules so far have had."""
        self.globs = {}

    def note_rules(self, rules):
        self.rules = rules
        for content in self.globs:
            self.note_taker(content)

    def taker_of(self, content):
        """Return the name of the rule that now takes a content, if any."""
        glob = self.globs[content]
        for name, rule in self.rules.items():
            if glob.replace("xml", "pdf" if "with" in rule else "xml") in rule["match"]:
                return name
        return None

    def note_taker(self, content):
        if rule := self.rules.get(self.taker_of(content)):
            places = {re.split("[:/]", each["path"])[1] for each in rule["to"]}
            places |= rule.keys() & {"after"}
            self.owed[content] = self.owed.get(content, places) & places

    def lacking(self, content):
        """Return the places and commands that are still owed a content."""
        had = {place for place, each, _ in self.arrivals if each == content}
        return self.owed.get(content, set()) - had if had - {"after"} else {"any place"}

    def _arrive(self, place, name, data):
        for content in _contents(data):
            self.arrivals[key := (place, content, name.endswith(".txt"))] += 1
            if self.arrivals[key] > 1:
                self.violations.append(f"duplicate: {content} came to {place} again")

    def appeared(self, server, file, by):
        if by == FILEMOVER and not file.path.startswith(("in/", "archive/")):
            self.story.append(f"    + {file.path} {file.data!r}")
            self._arrive(file.path.split("/")[0], file.path, file.data)

    def note_command(self, _rule, command, name, data):
        self.story.append(f"    + {command} {name} {data!r}")
        self._arrive(command, name, data)

    def vanished(self, server, file, by, successor):
        if by == FILEMOVER and file.path.startswith("in/"):
            self.story.append(f"    - {file.path}")
            for content in _contents(file.data):
                if lacking := self.lacking(content):
                    self.violations.append(f"loss: {content} has not been to {sorted(lacking)}")

    def note_log_line(self, line):
        hidden = ("time", "level", "md5", "took", "size", "verified", "resolve")
        self.story.append("    " + " ".join(str(it) for k, it in line.items() if k not in hidden))

    def note_kill(self, _threads):
        self.story.append("    kill -9")


class Takeovers:
    """One history. The methods that `_WEIGHTS` names are its steps."""

    def __init__(self, seed, folder):
        kernel.reset(seed)
        random = Random(seed)
        self.oracle = Oracle()
        self._servers = {name: Server(name, (), self.oracle) for name in ("disk", "near", "far")}
        clients.SERVERS.update(self._servers)
        self._near = self._servers["near"]
        self._near.make_folder("in")
        features = ("keep_history",) * (random.random() < 0.2)
        self.host = Host(folder, self._servers["disk"], self.oracle, 2, features)
        self._usable = [key for key in _KEYS if random.random() < 0.5]
        keys = {key: _KEYS[key] for key in self._usable if random.random() < 0.7}
        self._keys = dict.fromkeys(_RULES, keys | {"to": self._draw_places(random)})
        self._owners = dict.fromkeys(_GLOBS, "a")
        self._save_rules(random)
        self.send(random)

    def play(self, steps):
        for step, seed in steps:
            self.oracle.story.append(step)
            kernel.random = Random(seed)
            getattr(self, step)(kernel.random)
        self._come_to_rest()
        return [*kernel.tracebacks, *self.oracle.violations]

    def _draw_places(self, random):
        places = _PLACES[: random.randint(1, 2)] if random.random() < 0.8 else _PLACES[1:]
        return [{"path": each} for each in places]

    def _save_rules(self, random):
        rules = {}
        for name, keys in self._keys.items():
            match = [glob for glob, owner in self._owners.items() if owner == name]
            leads = [each for each in match if each.endswith("pdf")]
            if "with" in keys and match == [it for it in _GLOBS if f"{it[:3]}pdf" in leads]:
                match = leads
            else:
                keys = {key: value for key, value in keys.items() if key != "with"}
            if match or random.random() < 0.5:
                rules[name] = {"from": "near:in", "match": match or ["*.none"], **keys}
        self.oracle.story += [f"  {name}: {rule}" for name, rule in rules.items()]
        usual = {"settle": "0s", "retries": 0}
        problems = self.host.save_rules({name: rule | usual for name, rule in rules.items()})
        assert not problems, problems

    def edit(self, random):
        """Give some files to another rule, which mostly works like theirs, or change one rule."""
        name = random.choice(_RULES)
        if random.random() < 0.8:
            start = random.randrange(len(_GLOBS))
            globs = random.choice(([_GLOBS[start]], _GLOBS[:2], _GLOBS[2:], _GLOBS, _GLOBS[1::2]))
            if random.random() < 0.8:
                self._keys[name] = self._keys[self._owners[globs[0]]]
            self._owners |= dict.fromkeys(globs, name)
        if random.random() < 0.4:
            name, key = random.choice(_RULES), random.choice([*self._usable, "to"])
            keys = self._keys[name] = dict(self._keys[name])
            if key == "to":
                keys[key] = self._draw_places(random)
            elif not keys.pop(key, None):
                keys[key] = _KEYS[key]
        self._save_rules(random)

    def edit_midway(self, random):
        """Let the old rules finish their work beside the new ones, as after a reload."""
        self._start("once")
        kernel.run(self.host.is_busy, calls=random.randint(1, 3), at=random.choice(_MOMENTS))
        self.edit(random)
        self._run("once")

    def _start(self, *words):
        kernel.now += 60
        self.oracle.story.append(f"$ filemover {' '.join(map(str, words))}")
        return self.host.start(*words)

    def _run(self, *words):
        process = self._start(*words)
        kernel.run(self.host.is_busy)
        self._consume()
        return process.status

    def _consume(self):
        """Take the delivered files, so that a repeat is not hidden by the file that is there."""
        for server in (self._servers["disk"], self._servers["far"]):
            for path, file in list(server.files.items()):
                if file.path == path and not path.startswith("archive/"):
                    server.remove(path, "consumer")

    def _put(self, path):
        content = f"[{len(self.oracle.globs)}]"
        self.oracle.story.append(f"  {path} {content}")
        self.oracle.globs[content] = f"{path[3]}*{path[-4:]}"
        self.oracle.note_taker(content)
        self._near.put(path, File(f"{content}\n".encode(), kernel.now, "producer"))

    def send(self, random):
        stem = f"in/{random.choice('pq')}{len(self.oracle.globs)}"
        self._put(f"{stem}.xml")
        self._put(f"{stem}.pdf")

    def overwrite(self, random):
        if stems := sorted({it[:-4] for it in self._near.files if it.endswith((".pdf", ".xml"))}):
            kernel.now += 60
            stem = random.choice(stems)
            self._put(f"{stem}.xml")
            self._put(f"{stem}.pdf")

    def run_once(self, _random):
        self._run("once")

    def kill(self, random):
        process = self._start("once")
        if kernel.run(self.host.is_busy, calls=random.randint(1, 3), at=random.choice(_MOMENTS)):
            self.host.kill(process)
        self._consume()

    def outage(self, random):
        self._servers[random.choice(("far", "disk"))].fault = random.choice(("full", "refusing"))

    def cut(self, random):
        self._servers["far"].cuts += [None] * random.randint(0, 3) + [Cut(True, False)]

    def mishap(self, random):
        self.host.programs.mishaps.append(random.choice(("fails", "hangs after its work")))

    def heal(self, _random):
        self.host.programs.mishaps.clear()
        for server in self._servers.values():
            server.fault, server.cuts = None, []

    def retry(self, random):
        self._run("retry", "--rule", random.choice(list(self.oracle.rules)))

    def skip(self, random):
        if stuck := lookup.transfers(lookup.STUCK):
            self._run("skip", random.choice(stuck).id)

    def age(self, _random):
        kernel.now += 7200
        self._run("once")

    def _come_to_rest(self):
        """Demand that each source has been everywhere, unless an operator has been told."""
        self.heal(None)
        for _ in range(3):
            kernel.now += 1000
            self._run("once")
        if self._run("status") or lookup.transfers("outcome IN ('skipped', 'left')"):
            return
        for path, file in self._near.files.items():
            for content in _contents(file.data):
                is_paired = "with" in self.oracle.rules[self.oracle.taker_of(content)]
                if (lacking := self.oracle.lacking(content)) and not is_paired:
                    self.oracle.violations.append(f"stuck: {path} lacks {sorted(lacking)}")


def draw_steps(seed):
    random = Random(f"steps {seed}")
    steps = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=_STEPS)
    return [(step, random.getrandbits(32)) for step in steps]


@contextmanager
def takeover_histories():
    """Yield a function that plays a seed's steps, and returns their violations and their story."""
    history = None

    def play(seed, steps):
        nonlocal history
        history = Takeovers(seed, folder)
        with redirect_stdout(history.host), redirect_stderr(history.host):
            try:
                return history.play(steps), "\n".join(history.oracle.story)
            finally:
                kernel.close()

    with tempfile.TemporaryDirectory() as name, substituted(lambda: history.host):
        prepare_folder(folder := Path(name).resolve())
        yield play


def _kind(violations):
    return violations and re.sub(r"\[\d+\] |in/\S+ ", "", violations[0])


def _shrunk(play, seed, kind):
    steps = draw_steps(seed)
    for step in reversed(steps):
        fewer = [each for each in steps if each != step]
        steps = fewer if _kind(play(seed, fewer)[0]) == kind else steps
    return steps


def main(first, end=None):
    """Print the failing seeds of a range by kind, or else the story of one seed."""
    failures = defaultdict(list)
    with takeover_histories() as play:
        for seed in range(first, end or first + 1):
            if kind := _kind(play(seed, draw_steps(seed))[0]):
                failures[kind].append(seed)
        if not end:
            violations, story = play(
                first, _shrunk(play, first, kind) if kind else draw_steps(first)
            )
            print(story, *violations, sep="\n")
    for kind, seeds in failures.items():
        print(f"{kind}: {len(seeds)}, at", *seeds[:12])
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
