"""Histories in which `once --set` lets one rule serve several customers.

Each file is written for one customer, and that customer's `once` is the first to scan it. The
oracle demands that it reaches all their destinations once, and no other customer's folders.
"""

import hashlib
import re
import tempfile
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache
from pathlib import Path
from random import Random
from unittest.mock import patch

from filemover.config.loader import load
from tests.simulator import clients, lookup
from tests.simulator.faults import Cut
from tests.simulator.host import Host, prepare_folder
from tests.simulator.kernel import kernel
from tests.simulator.servers import FILEMOVER, File, Server, Unobserved
from tests.simulator.substitutes import substituted

CUSTOMERS = ("ann", "bob", "cyd")
_STEPS = 12
_WEIGHTS = {"send": 5, "run_once": 2, "outage": 2, "heal": 2, "cut": 1, "pause": 1, "resume": 2}
_WEIGHTS |= {"overwrite": 2, "touch": 1, "retry": 2, "resend": 2}
_IDLE = {"match": "*.none", "to": [{"path": "far:unused"}]}
_ALL = {"match": "*", "remove_source": True}
_KEYS = (
    {"from": "near:in/{var.who}"},
    {"archive": {"path": "far:old/{var.who}"}},
    {"remove_source": True},
    {"order": "oldest"},
    {"steps": [{"bundle": "{seq}.txt"}]},
    {"steps": [{"rename": "{var.who}-{name}"}]},
    {"with": "{stem}.xml", "match": "*.txt"},
)


def _draw_rule(random):
    to = [{"path": "far:out/{var.who}"}, {"path": "near:copy/{var.who}"}][: random.randint(1, 2)]
    to = [each | {"if_exists": "replace"} for each in to]
    if random.random() < 0.4:
        random.choice(to)["manifest"] = "list.csv"
    rule = {"from": "near:in", "to": to, "vars": {"who": CUSTOMERS[0]}, "retries": 0}
    for keys in _KEYS:
        rule |= keys if random.random() < 0.3 else {}
    return rule | {"settle": "0s"}


def _draw_second_rule(first, random):
    """Return no rule, or one that takes the same files and runs only at the end of the history."""
    if "{var.who}" not in first["from"] or random.random() < 0.3:
        return {}
    to = [{"path": "far:second/{var.who}"}]
    return {"second": {key: first[key] for key in ("from", "vars", "settle")} | _ALL | {"to": to}}


class Oracle(Unobserved):
    """Sees the files that appear, and takes the place of the host's ledger."""

    def __init__(self):
        self.story, self.violations = [], []
        self.owners = {}
        """The customer of each content, and of its MD5, which manifests list."""
        self.arrivals = Counter()

    def meant_for(self, who):
        content = f"[{len(self.owners)}]\n"
        self.owners |= {content: who, hashlib.md5(content.encode()).hexdigest(): who}
        return content

    def appeared(self, server, file, by):
        self.story.append(f"    + {server.name}:{file.path} {file.data!r}")
        if by != FILEMOVER or file.path.startswith("in/"):
            return
        for content in self.owners.keys() & re.findall(r"\[\d+\]\n|\w{32}", file.data.decode()):
            self.arrivals[file.path.split("/")[0], content] += 1
            if set(re.findall("|".join(CUSTOMERS), file.path)) != {self.owners[content]}:
                self.violations.append(f"leak: {file.path} is for {self.owners[content]}")

    def note_log_line(self, line):
        self.story.append(f"    {line}")

    def _ignore(self, *_):
        pass

    note_rules = note_command = note_kill = _ignore


class Customers:
    """One history. The methods that `_WEIGHTS` names are its steps."""

    def __init__(self, seed, folder):
        kernel.reset(seed)
        self._random = Random(seed)
        self.oracle = Oracle()
        self._servers = {name: Server(name, (), self.oracle) for name in ("disk", "near", "far")}
        self._near, self._far = self._servers["near"], self._servers["far"]
        clients.SERVERS.update(self._servers)
        self.host = Host(folder, self._servers["disk"], self.oracle, 2, ())
        self._rule = _draw_rule(self._random)
        self._second = _draw_second_rule(self._rule, Random(f"second {seed}"))
        if self._second:
            self._rule = _ALL | self._rule  # Without `match`, it would yield to the second.
        self.oracle.story.append(str(self._rule))
        self.name = "job"
        """The rule that takes the files. A new `heir` would count as a rename of `job`."""
        self._save_rules(heir={"from": self._rule["from"], "vars": self._rule["vars"]} | _IDLE)
        self._takeover_step = Random(f"takeover {seed}").randrange(2 * _STEPS)
        self._owed = {}
        """The contents of the last version at each path, and of its companion."""
        self._has_resent = False
        for who in CUSTOMERS:
            self._near.make_folder(self._folder_of(who))

    def play(self):
        steps = self._random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=_STEPS)
        for number, step in enumerate(steps):
            if number == self._takeover_step and "bundle" not in str(self._rule):
                self.oracle.story.append("heir takes over")
                self.name = "heir"
                self._save_rules()
            self.oracle.story.append(step)
            getattr(self, step)(self._random.choice(CUSTOMERS))
        self._come_to_rest()
        return [*kernel.tracebacks, *self.oracle.violations]

    def _save_rules(self, **others):
        rules = {self.name: self._rule, **self._second, **others}
        assert not (problems := self.host.save_rules(rules)), problems

    def _folder_of(self, who):
        return self._rule["from"].removeprefix("near:").replace("{var.who}", who)

    def _run(self, *words, killed_at=None):
        kernel.now += 60
        self.oracle.story.append(f"$ filemover {' '.join(map(str, words))}")
        process = self.host.start(*words)
        if kernel.run(
            lambda: process.is_alive, **({"calls": 1, "at": killed_at} if killed_at else {})
        ):
            self.oracle.story.append(f"    kill -9 at {killed_at}")
            self.host.kill(process)

    def run_once(self, who, killed_at=None):
        is_plain = who == CUSTOMERS[0] and self._random.random() < 0.7
        words = ["once", self.name] if self._second else ["once"]
        self._run(*words, *() if is_plain else ("--set", f"who={who}"), killed_at=killed_at)

    def send(self, who, stem=None):
        stem = stem or f"{self._folder_of(who)}/{len(self.oracle.owners)}"
        self._owed[stem] = []
        for extension in (".xml", ".txt")["with" not in self._rule :]:
            self._owed[stem].append(content := self.oracle.meant_for(who))
            self._near.put(stem + extension, File(content.encode(), kernel.now, "producer"))
        if self._random.random() < 0.2:
            self.retry(who)
        self.run_once(who, self._random.choice((None, None, None, "publish", "after publish")))

    def overwrite(self, who):
        if stems := [it for it in self._owed if it.startswith(self._folder_of(who))]:
            self.send(who, self._random.choice(stems))

    def touch(self, who):
        """Give the files a new stamp, as `chmod` does, which must not make them anyone else's."""
        for path, file in self._near.files.items():
            if path.startswith("in/"):
                file.changed_at = kernel.now
        self.run_once(who)

    def outage(self, _who):
        self._far.fault = self._random.choice(("down", "full", "refusing"))

    def cut(self, _who):
        self._far.cuts += [None] * self._random.randint(0, 3) + [Cut(True, False)]

    def heal(self, _who):
        self._far.fault, self._far.cuts = None, []

    def pause(self, _who):
        self._run("pause", self.name)

    def resume(self, _who):
        self._run("resume", self.name)

    def retry(self, _who):
        self._run("retry", "--rule", self.name)

    def resend(self, _who):
        if delivered := lookup.transfers("outcome = 'delivered'"):
            self._has_resent = True
            self._run("resend", self._random.choice(delivered).id)

    def _come_to_rest(self):
        self.heal(None)
        self.resume(None)
        kernel.now += 1000
        self.oracle.story.append("Every customer's once runs, at the same time")
        # Under `order`, a companion's new version passes the queue only at the next scan.
        # An heir may pass a file on to a customer whose run has already ended.
        for _ in range(2 if self._rule.keys() >= {"order", "with"} or self.name == "heir" else 1):
            for who in CUSTOMERS:
                self.host.start("once", "--set", f"who={who}")
            kernel.run(self.host.is_busy)
        # A rule that takes a file over may be in doubt about a delivery that a kill has cut.
        # It also holds the files of a pair that the deleted rule has half sent.
        needs_operator = "state = 'in_doubt' OR error_remedy LIKE 'put that rule back%'"
        is_held = self.name == "heir" and lookup.transfers(needs_operator)
        for each in (it for rule in (self._rule, *self._second.values()) for it in rule["to"]):
            top = re.split("[:/]", each["path"])[1]
            for content in (it for contents in self._owed.values() for it in contents):
                count = self.oracle.arrivals[top, content]
                if not (count or is_held) or (count > 1 and not self._has_resent):
                    self.oracle.violations.append(f"{content!r} came to {top} {count} times")


@contextmanager
def customer_histories():
    """Yield a function that plays a seed's history, and returns its violations and its story."""
    history = None

    @lru_cache(maxsize=len(CUSTOMERS) + 1)
    def rulebook(of, _name, *variables):
        return load(of.host.rules_file, variables=dict(variables))

    def play(seed):
        nonlocal history
        history = Customers(seed, folder)
        with redirect_stdout(history.host), redirect_stderr(history.host):
            try:
                return history.play(), "\n".join(history.oracle.story)
            finally:
                kernel.close()

    def load_with(_path, *, variables={}, **_):
        return rulebook(history, history.name, *variables.items())

    with (
        tempfile.TemporaryDirectory() as name,
        substituted(lambda: history.host),
        patch("filemover.cli.options.load", load_with),
        patch("filemover.app.variable_contexts.load", load_with),
    ):
        prepare_folder(folder := Path(name).resolve())
        yield play
