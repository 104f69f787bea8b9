"""Joins the servers, the host and the people of one history, and carries out its steps."""

import json
from copy import deepcopy
from random import Random

from tests.simulator import clients, rest
from tests.simulator.consumer import Consumer
from tests.simulator.deletions import Deletions
from tests.simulator.edits import EDITS
from tests.simulator.faults import Faults
from tests.simulator.host import Host
from tests.simulator.interruptions import Interruptions
from tests.simulator.kernel import kernel
from tests.simulator.ledger import Ledger
from tests.simulator.operator import Operator
from tests.simulator.producer import Producer
from tests.simulator.rules import RuleDrawer
from tests.simulator.servers import Server
from tests.simulator.timing import Timing
from tests.simulator.workers import Workers

_MOST_FRUITLESS_PASSES = 5
# The first rules have used the lower numbers in their folders' names.
_FIRST_FREE_NUMBER = 7


class Refused(Exception):
    """The loader does not accept the rules that the history starts with."""


class World:
    def __init__(self, history, folder):
        self.history = history
        self.ledger = ledger = Ledger()
        ledger.has_deleting_rule = "deleting" in history.features
        ledger.has_mail = "mails" in history.habits["far"]
        self.servers = {name: Server(name, each, ledger) for name, each in history.habits.items()}
        clients.SERVERS.update(self.servers)
        self.host = Host(folder, self.servers["disk"], ledger, history.sessions, history.features)
        if objections := self.host.save_rules(history.rules):
            raise Refused(objections)
        self.rules = history.rules
        self.deleted_rules = {}
        for rule in ledger.versions[0]:
            self.servers[rule.source.server].folders.add(rule.source.folder)
        self.source = self.servers[ledger.versions[0][0].source.server]
        self.producer = Producer(self.source, ledger, history.features)
        self.consumer = Consumer(self.servers, ledger, history.features, self.host.is_busy)
        self.workers = Workers(self)
        self._operator = Operator(self)
        self.timing = Timing(self)
        self._actors = {
            "Time:": self.timing,
            "The producer": self.producer,
            "The consumer": self.consumer,
            "Faults:": Faults(self),
            "filemover": self.workers,
            "The operator": self._operator,
            "The editor": Deletions(self),
            "The service": Interruptions(self),
        }

    def take_step(self, step):
        kernel.random = Random(step.seed)
        self.act(step.action)

    def act(self, action):
        """Carry out an edit, or else the method of that name of whichever actor has one."""
        if action in EDITS:
            self.edit(EDITS[action], kernel.random)
            return
        ((who, actor),) = (each for each in self._actors.items() if hasattr(each[1], action))
        if actor is self._operator and action != "withdraw":
            # What the operator has looked up must still be true when the command runs.
            self.workers.run_until_idle()
        if done := getattr(actor, action)(kernel.random):
            self._narrate(f"{who} {done}")

    def _narrate(self, text):
        self.ledger.story.append(text)

    def edit(self, edit, random):
        rules, name = deepcopy(self.rules), random.choice(list(self.rules))
        drawer = RuleDrawer(self.history.features, self.history.habits, random)
        done = edit(rules, name, drawer, _FIRST_FREE_NUMBER + len(self.ledger.versions), random)
        if done:
            self.save_rules(rules, name, done)

    def save_rules(self, rules, name, done):
        """Put edited rules in force, and return True, unless the loader refuses them."""
        if objections := self.host.save_rules(rules):
            self._narrate(f"An edit of {name} is refused: {done}; {objections.splitlines()[0]}")
            return False
        self._narrate(f"The operator edits {name}: {done}")
        self.rules = rules
        self.producer.known_markers.clear()
        if self.workers.service:
            self.workers.service.reload()
        return True

    def come_to_rest(self):
        """Heal everything, give filemover and the operator time, and see what is left."""
        kernel.random = Random(self.history.seed)
        self.act("heal")
        self.act("resume")
        self.workers.run_until_idle()
        self.timing.wait_until_open()
        if self.producer.has_unfinished_files:
            self.act("work")
            self.act("finish_all")
        if self.workers.service:
            self._check_status()
            if kernel.set_back:
                self._check_progress()
            self.workers.stop_all()
        if kernel.random.random() < 0.5:
            self.act("take_all")
        fruitless, earlier = 0, None
        while (left := self._make_pass()) and fruitless < _MOST_FRUITLESS_PASSES:
            # Under `order`, each resolved doubt lets only the next file go.
            fruitless += len(self.ledger.arrivals) == earlier
            earlier = len(self.ledger.arrivals)
            self._operator.resolve_all()
            self._narrate("An hour passes")
            kernel.now += 3600
            if any("older_than" in rule.keys for rule in self.ledger.versions[-1]):
                kernel.now += kernel.set_back  # Until then, a server's files look too young.
            self.act("take_all")
        self._report([*left, *rest.final_faults(self), *self.timing.forbidden_work()])

    def _make_pass(self):
        """Run `once`, and return what is still outstanding."""
        self.timing.wait_until_open()
        status = self.workers.run_command("once").status
        return [] if self.ledger.violations else list(rest.outstanding(self, status))

    def _check_status(self):
        if any("wait_for" in rule.keys for rule in self.ledger.versions[-1]):
            self._narrate("Some minutes pass, without a cron slot")
            self.workers.service.scan(cron_slot=False)
            for _ in range(3):
                self.workers.pass_time(301)
            status = json.loads("".join(self.workers.run_command("status", "--json").output))
            self._report(rest.untrue_status(self, status))

    def _check_progress(self):
        """Check that the service does not wait for times that it planned by the earlier clock."""
        self._narrate("Half an hour passes, with cron slots")
        for _ in range(6):
            self.workers.service.scan(cron_slot=True)
            self.workers.pass_time(301)
        if self.workers.run_command("status").status == 0:
            self._report(rest.stalled(self))

    def _report(self, violations):
        for violation in violations:
            self.ledger.violate(*violation)
