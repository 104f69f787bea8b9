"""One rule, ready to run: its pools, its targets, and what its threads share."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from filemover import joblog
from filemover.engine import pacing, targets
from filemover.engine.pool import Pool
from filemover.engine.selection import Selection
from filemover.engine.targets import Target
from filemover.errors import NeedsOperator
from filemover.journal.records import Delivery

if TYPE_CHECKING:
    from filemover.engine.engine import Engine


@dataclass
class Tally:
    """What this process has done for a rule since it started."""

    outcomes: Counter[str] = field(default_factory=Counter)
    bytes_read: int = 0
    bytes_finished: int = 0
    failed_attempts: int = 0

    def add(self, other: "Tally") -> None:
        self.outcomes.update(other.outcomes)
        self.bytes_read += other.bytes_read
        self.bytes_finished += other.bytes_finished
        self.failed_attempts += other.failed_attempts


class Route:
    def __init__(self, engine: "Engine", name: str, selection: Selection) -> None:
        self.engine = engine
        self.journal = engine.journal
        self.name = name
        self.id = engine.rule_ids[name]
        self.rule = rule = engine.rulebook.rules[name]
        self.selection = selection
        self.zone = engine.rulebook.settings.timezone
        self.log = joblog.Log(name)
        self.loaded_at = time.time()

        self.source = engine.pools[rule.source.connection]
        self.destinations = targets.destinations(rule)
        self.clearing = [each for each in self.destinations if each.options.clear]
        self.may_leave_outputs = bool(rule.to) and all(it.match or it.exclude for it in rule.to)
        self.archive = targets.archive(rule)
        self.quarantine = targets.quarantine(rule)
        self.targets = {target.id: target for target in targets.all_targets(rule)}

        pools = [self.source, *map(self.pool_of, self.targets.values())]
        sessions = [pool.connection.max_connections for pool in pools if not pool.is_local]
        self.is_all_local = not sessions
        self.width = min(sessions, default=1)
        """Batches at once. On local disks, threads would only fight over the interpreter."""
        files = pacing.REMOTE_BATCH_FILES if sessions else pacing.LOCAL_BATCH_FILES
        self.batch_files = 1 if rule.commands else files

        self.command_turn = threading.Lock()
        self.names_in_use: dict[tuple[str, str], Delivery] = {}
        """Each (connection, path) that a batch is about to publish."""
        self.known_apart: set[str] = set()
        """The targets that have been shown not to be the source under another name."""
        self.tally = Tally()

    @property
    def home(self) -> str:
        """Among several hosts, the only one that may run it. Empty if any may."""
        return self.engine.homes.get(self.id, "")

    @property
    def is_here(self) -> bool:
        return self.home in ("", self.journal.host.name)

    def succeed(self, previous: "Route") -> None:
        """Take over from the same rule before a reload, whose batches may still be in flight."""
        self.command_turn, self.tally = previous.command_turn, previous.tally

    def pool(self, connection: str) -> Pool:
        if connection not in self.engine.pools:
            raise NeedsOperator(
                f"the connection '{connection}' is no longer in the rules", "put it back"
            )
        return self.engine.pools[connection]

    def pool_of(self, target: Target) -> Pool:
        return self.engine.pools[target.connection]

    def now(self) -> datetime:
        return self.engine.fixed_now or datetime.now(self.zone)
