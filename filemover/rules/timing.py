"""When a rule runs and may work, as far as the rules file says."""

from collections.abc import Iterator
from functools import reduce
from operator import and_

from filemover.backends.base import Connection
from filemover.backends.jump_hosts import JumpHost
from filemover.rules.cron import Cron
from filemover.rules.location import LOCAL
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.text.windows import Window

OWN = ""
"""Stands for the connection's name beside a rule's own window."""


def route(name: str, connection: Connection) -> dict[str, Connection]:
    """Return, by name, the connection and each jump host that it leads through."""
    via = getattr(connection, "via", None)
    return {name: connection} | (
        route(via.name, via.connection) if isinstance(via, JumpHost) else {}
    )


class Timing:
    def __init__(self, rule: Rule, rulebook: Rulebook) -> None:
        self.rule = rule
        self.zone = rulebook.settings.timezone
        places = (rule.source, *(it.path for it in rule.to), rule.archive_location, rule.quarantine)
        names = dict.fromkeys(place.connection for place in places if place)
        servers = (route(name, rulebook.connections[name]) for name in names if name != LOCAL)
        self.connections = {name: it for hops in servers for name, it in hops.items()}
        """The servers that the rule's work may log in to."""
        windows = {OWN: rule.window} | {name: it.window for name, it in self.connections.items()}
        self.windows = {name: it.on(rule.calendar) for name, it in windows.items() if it}
        """The rule's own window and those of its connections, each on the rule's calendar."""
        self.window: Window | None = reduce(and_, self.windows.values()) if self.windows else None
        """The times at which all of `windows` are open."""

    def runs(self, now: float) -> Iterator[float]:
        """Yield the cron slots after `now`, without end. Other schedules have none."""
        while isinstance(self.rule.schedule, Cron):
            yield (now := self.rule.schedule.timestamp_after(now, self.zone))

    def next_deadline(self, now: float) -> float | None:
        """Return the next time of `expect.by` before which the rule can have worked."""
        if not (cron := self.rule.expect and self.rule.expect.by):
            return None
        deadline = cron.timestamp_after(now, self.zone)
        start = cron.timestamp_before(deadline, self.zone) if self.window else now
        if self.is_shut_throughout(start, deadline):
            opening = self.window and self.window.opens_at(deadline)
            return cron.timestamp_after(opening, self.zone) if opening else None
        return deadline

    def is_shut_throughout(self, start: float, end: float) -> bool:
        opening = self.window.opens_at(start) if self.window else start
        return opening is None or opening >= end
