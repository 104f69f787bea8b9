"""Joins the servers, the host and the people of one history, and carries out its steps."""

import json
from copy import deepcopy
from random import Random
from typing import NamedTuple

from tests.simulator import clients, rest
from tests.simulator.consumer import Consumer
from tests.simulator.edits import EDITS
from tests.simulator.host import Host
from tests.simulator.kernel import kernel
from tests.simulator.ledger import Ledger
from tests.simulator.operator import Operator
from tests.simulator.producer import Producer
from tests.simulator.rules import RuleDrawer
from tests.simulator.servers import Server
from tests.simulator.service import Service

_PRODUCER_STEPS = {
    *("new_file", "new_version", "same_stamp", "old_date", "empty_file", "damaged"),
    *("slow_writer", "finish", "take_away", "put_back"),
}
_OPERATOR_STEPS = {"resolve", "advice", "bulk", "give_up", "skip_all", "by_hand", "resend"}
_TELLING_MOMENTS = (
    *("publish", "after publish", "after publish", "after publish", "remove", "after remove"),
    *("end of read", "commit", "committed", "command", "after command"),
)
_MOST_FRUITLESS_PASSES = 5
_FIRST_FREE_NUMBER = 7


class Cut(NamedTuple):
    takes_effect: bool
    is_answered: bool


class Refused(Exception):
    """The loader does not accept the rules that the history starts with."""


class World:
    def __init__(self, history, folder):
        self.ledger = ledger = Ledger()
        self.servers = {
            name: Server(name, habits, ledger) for name, habits in history.habits.items()
        }
        clients.SERVERS.update(self.servers)
        self.host = Host(folder, self.servers["disk"], ledger, history.sessions)
        if objections := self.host.save_rules(history.rules):
            raise Refused(objections)
        for rule in ledger.versions[0]:
            self.servers[rule.source.server].folders.add(rule.source.folder)
        self._history = history
        self._rules = history.rules
        source = self.servers[ledger.versions[0][0].source.server]
        self.producer = Producer(source, ledger, history.features)
        self.consumer = Consumer(
            self.servers, ledger, is_eager="eager_consumer" in history.features
        )
        self._operator = Operator(self)
        self._service = None

    def take_step(self, step):
        random = kernel.random = Random(step.seed)
        if step.action in _PRODUCER_STEPS:
            self._tell_of("The producer", getattr(self.producer, step.action), random)
        elif step.action in _OPERATOR_STEPS:
            self._settle()
            getattr(self._operator, step.action)(random)
        elif step.action in EDITS:
            self._edit(EDITS[step.action], random)
        else:
            getattr(self, f"_{step.action}")(random)

    def _tell(self, text):
        self.ledger.story.append(text)

    def _tell_of(self, who, act, random):
        if done := act(random):
            self._tell(f"{who} {done}")

    def run_command(self, *words):
        self._tell(f"$ filemover {' '.join(map(str, words))}")
        process = self.host.run(*words)
        self._tell(f"    exit status {process.status}")
        return process

    def _settle(self):
        """Let the commands that are running end, and the service fall idle."""
        if self.host.living():
            kernel.run(self.host.is_busy)
        self.ledger.note_idle()

    @property
    def _has_service(self):
        return bool(self._service and self._service.process.is_alive)

    def _begin_work(self, random):
        """Start a pass, or have the service scan."""
        if "service" not in self._history.features or (
            "two_workers" in self._history.features and self._has_service and random.random() < 0.4
        ):
            self._tell("$ filemover once &")
            return self.host.start("once")
        if not self._has_service:
            self._tell("$ filemover run &")
            self._service = Service(self.host)
        is_slot = random.random() < 0.6
        self._tell("The service scans" + ", also by cron" * is_slot)
        self._service.scan(cron_slot=is_slot)
        return None

    def _work(self, random):
        """Let filemover deal with what is there."""
        if "two_workers" not in self._history.features:
            self._settle()
        ready, is_calm, began_at = self.producer.ready_files(), self._is_calm(), kernel.now
        once = self._begin_work(random)
        if once:
            kernel.run(self.host.is_busy)
            self._tell(f"    exit status {once.status}")
            if is_calm:
                rules = [it for it in self.ledger.versions[-1] if it.runs_once]
                self.producer.note_seen(ready, rules, began_at)
        else:
            self._pass_time(0)
            self._pass_time(31)
        self.ledger.note_idle()

    def _is_calm(self):
        source = self.servers[self.ledger.versions[0][0].source.server]
        return not (
            source.fault or source.cuts or self.host.is_busy() or "session_limit" in source.habits
        )

    def _interrupt(self, random):
        """Let filemover work up to some store call or commit, where the next step finds it."""
        if "burst" in self._history.features and random.random() < 0.3:
            self._tell_of("The producer", self.producer.burst, random)
        if not self.host.is_busy() or (
            "two_workers" in self._history.features and len(self.host.living()) < 2
        ):
            self._begin_work(random)
        at = random.choice(_TELLING_MOMENTS) if random.random() < 0.6 else None
        calls = random.randint(1, 4) if at else random.randint(1, 70)
        deadline = kernel.now + 40
        kernel.run(
            lambda: self.host.is_busy() or (kernel.has_timers and kernel.now < deadline),
            calls=calls,
            at=at,
        )
        self._tell(f"    ... as far as {at or 'call'} number {calls}")

    def _kill(self, random):
        self._interrupt(random)
        if living := self.host.living():
            process = random.choice(living)
            self._tell(f"kill -9 of filemover {process.name}")
            self.host.kill(process)

    def _stop(self, random):
        self._interrupt(random)
        self._tell("SIGTERM")
        self._stop_all()

    def _stop_all(self):
        for process in self.host.living():
            self.host.terminate(process)
        kernel.run(self.host.living)

    def _power_cut(self, random):
        self._interrupt(random)
        self._tell("The power fails")
        self.host.lose_power(random)
        self.producer.known_markers.clear()

    def _wait(self, random):
        seconds = random.choice((5, 60, 1000, 7200))
        self._tell(f"{seconds} seconds pass")
        self._settle()
        self._pass_time(seconds)

    def _pass_time(self, seconds):
        """Move the clock on at once, so that a failing file is retried once and not for ever."""
        kernel.now += seconds
        if self._has_service and seconds:
            kernel.run(self.host.is_busy)
            self._service.keep_house()
        kernel.run(self.host.is_busy)

    def _used_servers(self):
        names = [place.server for rule in self.ledger.versions[-1] for place, _ in rule.targets]
        return [
            self.servers[name]
            for name in (*names, *names, self.ledger.versions[0][0].source.server)
        ]

    def _outage(self, random):
        if random.random() < 0.4:
            self._interrupt(random)
        server = random.choice(self._used_servers())
        server.fault = random.choice(("down", "down", "full", "refusing"))
        self._tell(f"The server {server.name} is {server.fault}")

    def _cut(self, random):
        if servers := [each for each in self._used_servers() if each.name != "disk"]:
            server, cut = random.choice(servers), Cut(random.random() < 0.6, random.random() < 0.6)
            server.cuts += [None] * random.randint(0, 7) + [cut]
            self._tell(f"Change number {len(server.cuts)} at {server.name} will meet a {cut}")

    def _mishap(self, random):
        self.host.programs.mishaps.append(random.choice(("fails", "hangs", "hangs after its work")))
        self._tell(f"The next command {self.host.programs.mishaps[-1]}")

    def _heal(self, random):
        self._tell("All faults are healed")
        self.host.programs.mishaps.clear()
        for server in self.servers.values():
            server.fault, server.cuts = None, []

    def _consumer(self, random):
        self._tell_of("The consumer", self.consumer.take_all, random)

    def _foreign(self, random):
        self._tell_of("The consumer", self.consumer.foreign, random)

    def _edit(self, edit, random):
        rules, name = deepcopy(self._rules), random.choice(list(self._rules))
        drawer = RuleDrawer(self._history.features, self._history.habits, random)
        done = edit(rules, name, drawer, _FIRST_FREE_NUMBER + len(self.ledger.versions), random)
        if not done:
            return
        if objections := self.host.save_rules(rules):
            self._tell(f"An edit of {name} is refused: {done}; {objections.splitlines()[0]}")
            return
        self._tell(f"The operator edits {name}: {done}")
        self._rules = rules
        self.producer.known_markers.clear()
        if self._has_service:
            self._service.reload()

    def come_to_rest(self):
        """Heal everything, give filemover and the operator time, and see what is left."""
        random = kernel.random = Random(self._history.seed)
        self._heal(random)
        self._settle()
        if self.producer.has_unfinished_files:
            self._work(random)
            self._tell_of("The producer", self.producer.finish_all, random)
        if self._has_service:
            self._check_status()
            self._stop_all()
        fruitless, earlier = 0, None
        if random.random() < 0.5:
            self._consumer(random)
        while left := self._pass_at_rest():
            # Under `order`, each doubt that is settled lets only the next file go.
            arrivals = len(self.ledger.arrivals)
            self._operator.resolve_all()
            self._tell("An hour passes")
            kernel.now += 3600
            self._consumer(random)
            fruitless += arrivals == earlier
            earlier = arrivals
            if fruitless == _MOST_FRUITLESS_PASSES:
                break
        self._report([*left, *rest.final_faults(self)])

    def _pass_at_rest(self):
        """Return what is still outstanding after it."""
        status = self.run_command("once").status
        return [] if self.ledger.violations else list(rest.outstanding(self, status))

    def _check_status(self):
        if any("wait_for" in rule.keys for rule in self.ledger.versions[-1]):
            self._tell("Some minutes pass, without a cron slot")
            self._service.scan(cron_slot=False)
            for _ in range(4):
                self._pass_time(301)
            status = json.loads("".join(self.run_command("status", "--json").output))
            self._report(rest.untrue_status(self, status))

    def _report(self, violations):
        for violation in violations:
            self.ledger.violate(*violation)
