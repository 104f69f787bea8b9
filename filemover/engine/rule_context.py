"""One rule, ready to run: its pools, its targets, and what its threads share."""

import threading
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime

from filemover.core.delivery import Delivery
from filemover.core.records import RuleRecord
from filemover.core.transfer import Transfer
from filemover.engine import pacing, targets
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.error_kinds import without_shared_reason
from filemover.engine.folder_history import SharedSource
from filemover.engine.listing import Listing, files_in
from filemover.engine.old_files import OtherRules
from filemover.engine.output_names import may_replace_each_other
from filemover.engine.restrictions import Restrictions
from filemover.engine.state import EngineState
from filemover.engine.targets import Target
from filemover.errors import NeedsOperator
from filemover.journal.claims import Queue
from filemover.journal.folders import FolderRecord
from filemover.model import Entry
from filemover.rules.location import Location
from filemover.rules.timing import Timing
from filemover.system import joblog
from filemover.text import names
from filemover.text.templates import Values

# Locks below this number stand for rules, and for names that are being published.
_FIRST_PRUNING_LOCK = 2**33


@dataclass
class RuleStats:
    """What this process has done for a rule since it started."""

    outcomes: Counter[str] = field(default_factory=Counter)
    bytes_read: int = 0
    bytes_finished: int = 0
    failed_attempts: int = 0

    def add(self, other: "RuleStats") -> None:
        self.outcomes.update(other.outcomes)
        self.bytes_read += other.bytes_read
        self.bytes_finished += other.bytes_finished
        self.failed_attempts += other.failed_attempts


class RuleContext:
    def __init__(
        self, engine: EngineState, name: str, siblings: Mapping[str, "RuleContext"]
    ) -> None:
        self.engine = engine
        self.journal = engine.journal
        self.name = name
        self.id = engine.rule_ids[name]
        self.rule = rule = engine.rulebook.rules[name]
        self.variables = engine.rulebook.variables[name]
        self.siblings = siblings
        """The context of each rule in the rules file, this rule included."""
        self.selection = engine.selections[name]
        self.zone = engine.rulebook.settings.timezone
        self.log = joblog.Log(name)
        self.last_found_at: float | None = None
        """The `found_at` of the latest files that these very rules have chosen in a scan."""
        self.restrictions = Restrictions(Timing(rule, engine.rulebook), name, self.id, self.journal)

        self.source = engine.pools[rule.source.connection]
        records = engine.registration.destinations[name]
        self.records = {record.id: record for record in records}
        self.destinations = [
            replace(target, id=record.id)
            for target, record in zip(targets.destinations(rule), records, strict=True)
        ]
        stored = self.journal.destinations.of(self.id)
        self.equivalents = {
            record.id: [
                it.id for it in stored if it.id != record.id and it.makes_same_files(record)
            ]
            for record in records
        }
        """By destination, the ids of the others, past or present, that put the same files there."""
        self.former_ids = {
            record.id: [it.id for it in stored if not it.is_current and it.is_at(record)]
            for record in records
        }
        """By destination, the ids of the removed ones that had the same folder."""
        self.manifests = {
            it.id: targets.manifest(it) for it in self.destinations if it.options.manifest
        }
        """By destination, the target of its manifests."""
        self.has_groups = bool(rule.bundle or rule.companions or self.manifests)
        self.equivalents |= {target.id: [] for target in self.manifests.values()}
        self.oldest_first = any(may_replace_each_other(rule, each) for each in rule.to)
        self.oldest_first |= rule.is_numbered and not rule.bundle
        self.clearing = [each for each in self.destinations if each.options.clear]
        self.may_leave_outputs = bool(rule.to) and all(it.match or it.exclude for it in rule.to)
        self.archive = targets.archive(rule)
        self.quarantine = targets.quarantine(rule)
        outputs = (*self.destinations, *self.manifests.values())
        every_target = filter(None, (*outputs, self.archive, self.quarantine))
        self.targets = {target.id: target for target in every_target}

        pools = [self.source, *map(self.pool_of, self.targets.values())]
        sessions = [pool.connection.max_connections for pool in pools if not pool.is_local]
        self.is_all_local = not sessions
        self.max_batches = min(sessions, default=1)
        """How many batches run at once. On local disks, threads would only contend for the GIL."""
        files = pacing.REMOTE_BATCH_FILES if sessions else pacing.LOCAL_BATCH_FILES
        self.batch_files = 1 if rule.commands else files

        self.command_lock = threading.Lock()
        self.names_in_use: dict[str, dict[str, Delivery]] = defaultdict(dict)
        """The delivery that is about to publish each name, by connection and then by path."""
        self.distinct_from_source: set[str] = set()
        """The ids of the targets that are known not to be the source under another name."""
        self.stats = RuleStats()
        self.again = False
        """True under `once --again`, which sends delivered files again."""
        self.serves_once: bool | None = None
        """True if the source's server removed the last file that was read. None before a read."""
        self.downloads: set[int] = set()
        """The ids of the downloads that a stop waits for, as a file may be served only once."""
        self.must_ask_again = threading.Event()
        """Set if a source had to stay because another account could not be asked about it."""
        self.knows_past_contents = False
        """True once the rule's history has been searched for what `duplicates` compares with."""
        self.last_new_time = 0.0
        """The latest `{now}` that was given to a file because its name was taken."""
        self._shared_sources: tuple[int, list[SharedSource]] = (0, [])
        self._noted_folders: set[FolderRecord] = set()

    @property
    def is_serial(self) -> bool:
        """True if the rule's batches must run one at a time, because their order matters."""
        return bool(self.rule.order or self.oldest_first)

    @property
    def queue(self) -> Queue:
        queue = Queue(self.id, self.variables, self.rule.order)
        return queue._replace(oldest_first=self.oldest_first, has_groups=self.has_groups)

    def queue_of(self, ids: Sequence[int]) -> Queue:
        """Return a queue of only these transfers, which `order` does not hold up."""
        return Queue(self.id, self.variables, only=ids)

    def values_of(self, transfer: Transfer, parent: Transfer | None = None) -> Values:
        """Return the template fields' values. A member has its parent's `{now}` and `{seq}`."""
        taken_at, seq = (parent or transfer).taken_at, (parent or transfer).seq
        now = datetime.fromtimestamp(taken_at or time.time(), self.zone)
        # A file that is not delivered gets no number, but its archive copy may be named by one.
        extra = {"rule": self.name, "seq": str(seq or 0), **self.rule.groups(transfer.path)}
        return Values(now, transfer.path, transfer.path, transfer.mtime, extra)

    def listing(self, record: RuleRecord) -> Listing:
        """Return the files that a scan would want now, given the rule's record."""
        catches_up = self.rule.date_fields and not self.engine.fixed_now
        last_scan = self.journal.scans.last(record, self.variables) if catches_up else None
        return Listing(self.selection, self.now(), record.first_scan, last_scan)

    def other_rules(self) -> OtherRules:
        def files(folder: str) -> list[Entry]:
            with self.source.source() as source:
                return files_in(source, folder)

        ids, shared = self.engine.rule_ids, self.shared_sources()
        return OtherRules(self.selection, self.journal, ids, shared, self.now(), files)

    def takes(self, transfer: Transfer) -> bool:
        """Return True if the rule, as it is now, takes the transfer's file."""
        is_same_connection = transfer.connection == self.source.name
        return is_same_connection and self.selection.could_take(transfer.source)

    def former_source(self, transfer: Transfer) -> Location | None:
        """Return the `from` of a file that an edit, or another `--set`, has left outside ours."""
        source = self.rule.source
        is_below = names.below(source.root, transfer.source) is not None
        is_within = is_below and transfer.connection == source.connection
        if is_within or transfer.origin != "file" or transfer.connection not in self.engine.pools:
            return None
        folder = transfer.source
        for _ in transfer.path.split("/"):
            folder = names.split(folder)[0]
        return Location(transfer.connection, folder)

    def with_source(self, source: Location) -> "RuleContext":
        """Return a stand-in that sees the other rules as this one would with that `from`."""
        moved = copy(self)
        moved.selection = self.selection.moved_to(source, self.engine.selections.values())
        moved.source = self.engine.pools[source.connection]
        moved._shared_sources = (0, [])
        return moved

    def shared_sources(self) -> list[SharedSource]:
        """Return each `from` that overlaps with this rule's, its own included.

        It also brings the selection's former paths up to date.
        """
        history = self.engine.folder_history
        if (version := history.refresh()) != self._shared_sources[0]:
            self.selection.former_paths = history.former_paths(self.id, self.selection)
            self._shared_sources = version, history.shared_sources(self.selection)
        return self._shared_sources[1]

    def note_folder(self, record: FolderRecord) -> None:
        if record not in self._noted_folders:
            with self.journal.commit(durable=False):
                self.journal.folders.note(record)
            self._noted_folders.add(record)

    @property
    def home(self) -> str:
        """The only one of several hosts that may run the rule. Empty if any host may."""
        return self.engine.homes.get(self.id, "")

    def has_other_home_than(self, rule_id: int) -> bool:
        """Return True if the two rules' local destinations are on different hosts' disks."""
        return bool(self.home) and self.engine.homes.get(rule_id, self.home) != self.home

    @property
    def is_here(self) -> bool:
        return self.home in ("", self.journal.host.name)

    def continue_from(self, previous: "RuleContext") -> None:
        """Keep the rule's lock and statistics across a reload, as old batches may still run."""
        self.command_lock, self.stats = previous.command_lock, previous.stats

    def for_its_group(self, message: str) -> str:
        """Return a line of a notice or report, without a server's words to another group."""

        def is_shared(connection: str) -> bool:
            others = (it for it in self.siblings.values() if it.rule.group != self.rule.group)
            return any(connection in it.restrictions.timing.connections for it in others)

        return without_shared_reason(message, is_shared) if self.rule.group else message

    def pool(self, connection: str) -> ConnectionPool:
        if connection not in self.engine.pools:
            raise NeedsOperator(
                f"the connection '{connection}' is no longer in the rules", "put it back"
            )
        return self.engine.pools[connection]

    def pool_of(self, target: Target) -> ConnectionPool:
        return self.engine.pools[target.connection]

    def pruning_lock(self, path: str) -> AbstractContextManager[None]:
        """Keep retention, in any process, from a file of this name, however its folder is spelt."""
        name = names.to_bytes(names.split(path)[1].lower())
        return self.journal.owners.exclusive(_FIRST_PRUNING_LOCK + zlib.crc32(name))

    def now(self) -> datetime:
        return self.engine.fixed_now or datetime.fromtimestamp(time.time(), self.zone)
