"""Checks each rule's deadlines and notices: in a thread for the service, at the end for `once`."""

import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from filemover.core.records import Trouble
from filemover.core.variables import ANY_VALUES
from filemover.engine.engine import Engine
from filemover.engine.pacing import LONGEST_WAIT_IN_A_RUN
from filemover.engine.rule_context import RuleContext
from filemover.engine.run import Run
from filemover.errors import explained
from filemover.journal import hosts
from filemover.journal.backlog import WHOLE_SERVICE
from filemover.journal.claims import Queue
from filemover.journal.notices import Notices
from filemover.rules.notify import Notify
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.schedule import Interval
from filemover.service import deadlines
from filemover.service.notices.composer import Composer, service_name
from filemover.service.notices.pacing import Debouncer
from filemover.service.notices.sender import Sender
from filemover.service.notices.wording import Links
from filemover.service.reload_audit import add_to_audit, describe_edit
from filemover.system import joblog
from filemover.system.clock import ClockSteps
from filemover.system.secrets import mask
from filemover.text.names import printable

_TICK_SECONDS = 0.5
_IDLE_SECONDS = 30.0
_ONCE_WAITS_SECONDS = 15.0
_STOP_WAITS_SECONDS = 3.0
_MOST_PROBLEMS_LISTED = 10
# A daily run or deadline comes a little before or after 24 hours, and should make one message.
_REMIND_AFTER_A_RUN = 23 * 3600.0
_REMIND_WHEN_IDLE = 25 * 3600.0


def reload_step(host: str) -> str:
    """Return the step of the trouble that says this host has refused its edited rules."""
    return f"reload {host}".strip()


def _of_some_groups(rules: Collection[Rule]) -> set[str]:
    """Return the keys of the `failure` recipients who hear only of some groups' rules."""
    groups = defaultdict(set)
    for rule in rules:
        for recipient in rule.notify.failure:
            groups[recipient.key].add(rule.group)
    every = {rule.group for rule in rules}
    return {key for key, theirs in groups.items() if all(theirs) and theirs != every}


class _Tracker:
    """The deadlines and notices of one rule, or without a context those of the rules file."""

    def __init__(self, composer: Composer, context: RuleContext | None, now: float) -> None:
        composer.register(now)
        composer.readdress()
        self._composer = composer
        self._context = context
        self.expectation = deadlines.register(context, now) if context else None
        self.has_runs = bool(context and not isinstance(context.rule.schedule, Interval))
        self.is_needed = any((self.expectation, composer.notify.success, composer.notify.failure))
        self.run_has_ended = False
        self.forget_timers()

    def forget_timers(self) -> None:
        self._debouncer = Debouncer(has_runs=self.has_runs)
        self.next_check = self.paused_until = 0.0

    def check(self) -> None:
        now, started = time.time(), time.monotonic()
        self.next_check = now + _IDLE_SECONDS
        at_once, self.run_has_ended = self.run_has_ended, False
        next_miss = self.expectation.check_clock(now) if self.expectation else self.next_check
        remind_after = _REMIND_AFTER_A_RUN if at_once else _REMIND_WHEN_IDLE
        pending = self._composer.pending(now, remind_after)
        due = self._debouncer.due(pending, now, busy=bool(pending) and self._is_busy())
        if subscriptions := list(pending) if at_once else due:
            self._composer.compose(subscriptions, now, remind_after)
        self.next_check = min(self.next_check, now if pending else next_miss)
        # A huge backlog makes a check slow, and the rules need the journal meanwhile.
        self.paused_until = now + min(20 * (time.monotonic() - started), _IDLE_SECONDS)

    def _is_busy(self) -> bool:
        if not (context := self._context):
            return False
        claims = context.journal.claims
        rest_of_run = Queue(
            context.id, context.variables, most_failures=context.rule.retries, most_waits=1
        )
        if claims.any_open(context.id, ANY_VALUES):
            return True
        soon = time.time() + LONGEST_WAIT_IN_A_RUN
        return self.has_runs and bool(claims.upcoming(rest_of_run, due_by=soon))


class Notifier:
    def __init__(self, engine: Engine, *, once: bool = False) -> None:
        self._journal = engine.journal
        self._once = once
        self._reload_step = reload_step(engine.journal.host.name)
        self._log = joblog.Log()
        self._sender = Sender(engine.journal)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._rulebook: Rulebook | None = None
        self._refusal: list[Trouble] = []
        self.use_rules(engine)

    def use_rules(self, engine: Engine) -> None:
        """Switch to rules that have just been loaded."""
        now, trackers, console = time.time(), {}, engine.rulebook.settings.console
        composer = partial(
            Composer,
            self._journal,
            str(engine.rulebook.path),
            Links(console.public_url if console else None),
        )
        rules = [rule for rule in engine.rulebook.rules.values() if rule.enabled]
        # Another rules file's service may share the journal, with other recipients.
        own_id = -1 - zlib.crc32(self._journal.host.name.encode() + bytes(engine.rulebook.path))
        with self._journal.commit():
            Notices(self._journal.database).rewind()
            for name, context in engine.contexts.items():
                notify = context.rule.notify if context.rule.enabled else Notify()
                its_composer = composer(
                    context.id, name, notify, context.rule.retries, context.for_its_group
                )
                trackers[name] = _Tracker(its_composer, context, now)
            if not self._once:
                everyone = tuple(each for rule in rules for each in rule.notify.failure)
                notify = Notify.model_construct(failure=everyone)
                of_service = partial(
                    composer, name="", notify=notify, limited=_of_some_groups(rules)
                )
                refusals = of_service(rule=own_id, own_troubles=lambda: self._refusal)
                trackers[""] = _Tracker(refusals, None, now)
                if self._journal.host.name:
                    of_hosts = of_service(rule=WHOLE_SERVICE, own_troubles=self._hosts_troubles)
                    trackers["@hosts"] = _Tracker(of_hosts, None, now)
                for step in {reload_step(""), self._reload_step}:
                    self._journal.rules.clear_trouble(WHOLE_SERVICE, step)
            if self._rulebook:  # This is the last transaction of a reload that can still fail.
                add_to_audit(
                    self._journal, "reload", describe_edit(self._rulebook, engine.rulebook)
                )
        self._rulebook, self._refusal = engine.rulebook, []
        self._trackers = {name: tracker for name, tracker in trackers.items() if tracker.is_needed}
        self._sender.use_rules(engine.rulebook, [*map(service_name, (WHOLE_SERVICE, own_id))])

    def _hosts_troubles(self) -> list[Trouble]:
        troubles = self._journal.rules.troubles(WHOLE_SERVICE).values()
        return [each for each in troubles if each.step == hosts.STEP]

    def after_run(self, run: Run) -> None:
        if not (tracker := self._trackers.get(run.context.name)):
            return
        is_whole = run.scanned and (self._once or tracker.has_runs)
        if tracker.expectation:
            tracker.expectation.check_run(run, may_miss=is_whole)
        tracker.run_has_ended |= is_whole
        tracker.next_check = 0.0

    def reload_refused(self, problems: list[str]) -> None:
        more = len(problems) - _MOST_PROBLEMS_LISTED
        listed = problems[:_MOST_PROBLEMS_LISTED] + [f"and {more} more"] * (more > 0)
        cause = printable(mask(" | ".join(listed)))
        self._guard(partial(self._note_refusal, cause))
        if tracker := self._trackers.get(""):
            tracker.next_check = 0.0

    def _note_refusal(self, cause: str) -> None:
        rules, step = self._journal.rules, self._reload_step
        remedy = "correct the rules file, with the help of filemover check; the old rules go on"
        with self._journal.commit():
            add_to_audit(self._journal, "reload_refused", cause)
            earlier = rules.troubles(WHOLE_SERVICE).get(step)
            trouble = Trouble(WHOLE_SERVICE, step, cause, remedy, 1, time.time())
            if not earlier or earlier.cause != cause:
                rules.note_trouble(trouble)
        if [each.cause for each in self._refusal] != [cause]:
            self._refusal = [trouble]

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Stop the thread. What has not been sent stays in the journal for the next start."""
        self._stopping.set()
        self._thread.join()
        self._sender.wait(_STOP_WAITS_SECONDS)

    def _work(self) -> None:
        steps, checked = ClockSteps(), time.monotonic()
        rewind = None
        while not self._stopping.wait(_TICK_SECONDS):
            before, checked = checked, time.monotonic()
            if steps.since_last_call() < 0:
                rewind = rewind or partial(self._handle_clock_step_back, before)
            if rewind and self._guard(rewind):
                rewind = None
            now = time.time()
            for tracker in self._trackers.values():
                is_paused = 0 < tracker.paused_until - now <= _IDLE_SECONDS
                if tracker.next_check <= now and not is_paused:
                    self._guard(tracker.check)
            if not self._guard(self._sender.dispatch):
                self._stopping.wait(_IDLE_SECONDS)

    def _handle_clock_step_back(self, last_check: float) -> None:
        """Adjust to a clock that was set back after the monotonic time `last_check`."""
        for tracker in self._trackers.values():
            tracker.forget_timers()
        self._sender.try_all_now()
        with self._journal.commit():
            Notices(self._journal.database).rewind(time.monotonic() - last_check)

    def finish(self, names: Collection[str]) -> set[str]:
        """Send these rules' notices now. Return the rules that missed their `expect`."""
        missed = set()
        for name in filter(self._trackers.__contains__, names):
            tracker = self._trackers[name]
            # The first check reports a miss. If its files came late, the second clears it.
            for _ in range(2 if tracker.expectation else 1):
                tracker.run_has_ended = True
                self._guard(tracker.check)
            if tracker.expectation and (tracker.expectation.missed or tracker.expectation.trouble):
                missed.add(name)
        self._guard(self._sender.dispatch)
        if not self._sender.wait(_ONCE_WAITS_SECONDS):
            self._log.warning(
                "notice_failed", cause="no answer in time", remedy="the next run tries again"
            )
        return missed

    def _guard(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except Exception as raised:
            error = explained(raised)
            self._log.error("failed", step="notify", cause=error.cause, remedy=error.remedy)
            return False
        return True
