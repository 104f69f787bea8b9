"""Starts, suspends, stops and kills filemover's processes."""

from tests.simulator.kernel import kernel
from tests.simulator.service import Service

_CRITICAL_MOMENTS = (
    *("publish", "after publish", "after publish", "after publish", "remove", "after remove"),
    *("end of read", "commit", "committed", "command", "after command"),
)
_USUAL_SETTLE = 31
_IDLE_PASS_CHANCE = 0.15


class Workers:
    """The methods that take `random` are steps of a history."""

    def __init__(self, world):
        self._world = world
        self._host = world.host
        self._ledger = world.ledger
        self._narrate = world.ledger.story.append
        self._features = world.history.features
        self._service = None
        self._story_after_pass = 0

    @property
    def service(self):
        return self._service if self._service and self._service.process.is_alive else None

    def run_command(self, *words):
        self._narrate(self._host.without_folder(f"$ filemover {' '.join(map(str, words))}"))
        process = self._host.start(*words)
        kernel.run(lambda: process.is_alive)
        self._narrate(f"    exit status {process.status}")
        return process

    def run_until_idle(self):
        """Let the commands that are running end, and the service fall idle."""
        kernel.run(lambda: self._host.is_busy() or kernel.has_sleepers)
        self._ledger.note_idle()

    def start_service(self):
        self._narrate("$ filemover run &")
        self._service = Service(self._host)

    def _begin(self, random):
        """Start `once` and return its process, or else have the service scan."""
        is_beside = "two_workers" in self._features and self.service and random.random() < 0.4
        if is_beside or "service" not in self._features:
            self._narrate("$ filemover once &")
            return self._host.start("once")
        if not self.service:
            self.start_service()
        is_slot = random.random() < 0.6
        self._narrate("The service scans" + ", also by cron" * is_slot)
        self.service.scan(cron_slot=is_slot)
        return None

    def _is_pointless(self, random):
        """Return True for most passes that directly follow another, which show little."""
        is_idle = len(self._ledger.story) == self._story_after_pass
        return is_idle and random.random() > _IDLE_PASS_CHANCE

    def work(self, random):
        """Let filemover deal with what is there."""
        if self._is_pointless(random):
            return
        if "two_workers" not in self._features:
            self.run_until_idle()
        producer = self._world.producer
        ready, sees_source, began_at = producer.ready_files(), self._can_see_source(), kernel.now
        first_line = len(self._ledger.log)
        if once := self._begin(random):
            self.run_until_idle()
            self._narrate(f"    exit status {once.status}")
            if sees_source:
                rules = [rule for rule in self._ledger.versions[-1] if rule.runs_once]
                producer.note_seen(ready, rules, began_at)
                self._ledger.note_undisturbed_run(began_at, first_line)
        else:
            self.run_until_idle()
            self.pass_time(_USUAL_SETTLE)
        self._story_after_pass = len(self._ledger.story)

    def _can_see_source(self):
        """Return True if nothing can keep a pass from seeing all of the source."""
        source = self._world.source
        is_faulty = source.fault or source.cuts or "session_limit" in source.habits
        return not (is_faulty or self._host.is_busy() or self._world.timing.may_hide_source())

    def interrupt(self, random):
        """Let filemover work up to some store call or commit, where the next step finds it."""
        if "burst" in self._features and random.random() < 0.25:
            self._narrate(f"The producer {self._world.producer.burst(random)}")
        if self._is_pointless(random):
            return
        has_room = "two_workers" in self._features and len(self._host.living()) < 2
        if has_room or not self._host.is_busy():
            self._begin(random)
        at = random.choice(_CRITICAL_MOMENTS) if random.random() < 0.6 else None
        calls = random.choice((1, 1, 2, 2, 3, 4)) if at else random.randint(1, 70)
        deadline = kernel.now + _USUAL_SETTLE

        def is_awaited():
            return self._host.is_busy() or (kernel.has_timers and kernel.now < deadline)

        if kernel.run(is_awaited, calls=calls, at=at):
            self._narrate(f"    ... as far as {at or 'call'} number {calls}")
        else:
            self._story_after_pass = len(self._ledger.story)

    def kill(self, random):
        self.interrupt(random)
        if living := self._host.living():
            process = random.choice(living)
            self._narrate(f"kill -9 of filemover {process.name}")
            self._host.kill(process)

    def stop(self, random):
        self.interrupt(random)
        self.stop_all()

    def stop_all(self):
        for process in self._host.living():
            self._narrate(f"SIGTERM to filemover {process.name}")
            self._host.terminate(process)
        kernel.run(self._host.living)

    def power_cut(self, random):
        self.interrupt(random)
        self._narrate("The power fails")
        self._host.lose_power(random)
        self._world.producer.known_markers.clear()

    def wait(self, random):
        seconds = random.choice((5, 60, 1000, 7200))
        self.run_until_idle()
        self._narrate(f"{seconds} seconds pass")
        self.pass_time(seconds)

    def grow_old(self, _random):
        """Let the history expire. Only `once` prunes it, as the service here has no timers."""
        self.run_until_idle()
        self._narrate("Two hours pass")
        self.pass_time(7200)
        self.run_command("once")

    def pass_time(self, seconds):
        """Move the clock on at once, so that a failing file is retried once and not for ever."""
        kernel.now += seconds
        if self.service:
            self.run_until_idle()
            self.service.keep_house()
        self.run_until_idle()
