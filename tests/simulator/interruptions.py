"""Steps that cut into a run of the service, and check what becomes of the rest of that run."""

from tests.simulator.edits import disable
from tests.simulator.kernel import kernel
from tests.simulator.timing import WORK_EVENTS


class Interruptions:
    """The methods that take `random` are steps of a history. They need a service with one rule."""

    def __init__(self, world):
        self._world = world
        self._workers = world.workers
        self._ledger = world.ledger

    def _only_rule(self):
        self._workers.run_until_idle()
        rule, *others = self._ledger.versions[-1]
        is_alone = not (others or self._ledger.has_deleting_rule)
        return rule if is_alone and rule.is_enabled and self._workers.service else None

    def disable_during_scan(self, random):
        """Disable the rule while its listing hangs. It must then do no more work."""
        if not self._only_rule():
            return
        # Work that is due goes first, so that the next listing is the scan's.
        self._workers.pass_time(random.choice((0, 7200)))
        if random.random() < 0.5:
            self._world.act("new_file")
        self._ledger.story.append("The service scans, also by cron, and the listing hangs")
        self._workers.service.scan(cron_slot=True)
        if not kernel.run(lambda: False, calls=1, at="list"):
            return
        with kernel.holding_last_thread():
            self._world.edit(disable, random)
            self._workers.run_until_idle()
        start = len(self._ledger.log)
        self._workers.run_until_idle()
        for line in self._ledger.log[start:]:
            if line["event"] in WORK_EVENTS and "id" in line:
                self._ledger.violate("work-under-old-rules", str(line))
        self._world.edit(disable, random)

    def kill_during_cron_run(self, random):
        """Kill the service in a cron run. The next one must write that run's report."""
        rule = self._only_rule()
        if not rule or "report" not in rule.keys or "*" not in str(rule.keys.get("schedule")):
            return
        start, known = len(self._ledger.log), set(self._ledger.offers)
        self._world.act("new_file")
        new = {it.relative_path for file, it in self._ledger.offers.items() if file not in known}
        kernel.now += 60
        self._ledger.story.append("The service scans, also by cron, and is killed")
        self._workers.service.scan(cron_slot=True)
        kernel.run(lambda: False, calls=random.randint(1, 12), at="committed")
        self._world.host.kill(self._workers.service.process)
        self._workers.start_service()
        for _ in range(3):
            self._workers.pass_time(31)
        lines = self._ledger.log[start:]
        is_delivered = any(it["event"] == "delivered" and it["file"] in new for it in lines)
        may_go_on = any(it["event"] in ("retrying", "failed") for it in lines)
        may_go_on |= self._world.timing.may_hide_source()
        if is_delivered and not may_go_on and all(it["event"] != "reported" for it in lines):
            self._ledger.violate("run-not-reported", str(new))
