"""What the journal says of all rules at one moment, in a few queries however many there are."""

import time
from dataclasses import dataclass
from functools import cached_property

from filemover.app.arguments import without_host
from filemover.app.view import View, plain_time
from filemover.core.records import Trouble
from filemover.core.transfer import Transfer
from filemover.engine.restrictions import Restriction, restriction_on_rule
from filemover.journal.backlog import WHOLE_SERVICE
from filemover.journal.hosts import SAME_RULES, STEP, HostRecord, Hosts, disagreement
from filemover.journal.pauses import Pause, Pauses
from filemover.journal.presence import Presence, presence, presence_among_hosts
from filemover.journal.stuck import Stuck, StuckGroup


@dataclass
class Hold:
    """A pause or a shut window."""

    cause: str
    until: str | None
    remedy: str


class Survey:
    """Each part is read when it is first used."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.now = time.time()

    @cached_property
    def presence(self) -> Presence:
        if not (tables := self.view.tables):
            return Presence()
        if tables.host.name:
            return presence_among_hosts(tables.database)
        return presence(self.view.state_dir, tables.database)

    @cached_property
    def hosts(self) -> list[HostRecord]:
        tables = self.view.tables
        return Hosts(tables.database).all() if tables and tables.host.name else []

    @cached_property
    def pauses(self) -> list[Pause]:
        return Pauses(self.view.tables.database).in_force(self.now) if self.view.tables else []

    @cached_property
    def stuck(self) -> list[StuckGroup]:
        return Stuck(self.view.tables.database).groups() if self.view.tables else []

    @cached_property
    def troubles(self) -> dict[int, list[tuple[Trouble, str]]]:
        """By rule, the troubles that the view shows, each with its kind of error."""
        view, found = self.view, dict[int, list[tuple[Trouble, str]]]()
        # A rule that does not run can never clear its troubles, so they are hidden.
        shown = {number for name, number in view.ids.items() if not self.inactivity(name)}
        if not view.is_limited:
            shown.add(WHOLE_SERVICE)
            if difference := disagreement(self.hosts):
                found[WHOLE_SERVICE] = [
                    (Trouble(WHOLE_SERVICE, STEP, difference, SAME_RULES, 1, 0), "")
                ]
        for trouble, kind in view.tables.rules.all_troubles() if view.tables else ():
            # The journal records a disagreement between hosts only once it is worth a notice.
            if trouble.rule in shown and trouble.step != STEP:
                found.setdefault(trouble.rule, []).append((trouble, kind))
        return found

    def inactivity(self, name: str) -> str:
        """Return `removed` or `disabled` for a rule that does not run."""
        if rule := self.view.rules.get(name):
            return "" if rule.enabled else "disabled"
        return "removed" if self.view.rulebook else ""

    def restriction(self, name: str) -> Restriction | None:
        view = self.view
        if name not in view.rules or self.inactivity(name):
            return None
        timing, number = view.timing(name), view.ids.get(name)
        return restriction_on_rule(timing, without_host(name), number, self.pauses, self.now)

    def holds(self, restriction: Restriction | None) -> tuple[Hold | None, Hold | None]:
        """Return the restriction as a pause, or else as a shut window."""
        if not restriction:
            return None, None
        hold = Hold(restriction.cause, self.view.iso_time(restriction.until), restriction.remedy)
        return (hold, None) if restriction.kind == "paused" else (None, hold)

    def why_stuck(self, name: str, transfer: Transfer) -> str:
        """Say when a failed file of this rule is tried again."""
        if transfer.claim:
            return self.why_claimed(transfer)
        if transfer.due is None:
            return "held until an operator decides"
        if restriction := self.restriction(name):
            return restriction.cause
        if transfer.due > self.now:
            return f"next retry at {plain_time(self.view.iso_time(transfer.due))}"
        return "its next retry is due"

    def why_claimed(self, transfer: Transfer) -> str:
        if transfer.claim in self.presence.lapsed_claims:
            return "its worker was stopped; the rule's next run takes it up"
        return "being worked on"
