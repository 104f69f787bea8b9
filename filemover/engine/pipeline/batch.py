"""What the transfers under one claim share: a spool, reserved names and commits."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Protocol

from filemover.core.delivery import Delivery
from filemover.core.records import Claim
from filemover.core.transfer import Transfer
from filemover.engine.content import SourceContent
from filemover.engine.old_files import OtherRules
from filemover.engine.other_accounts import OtherLogins
from filemover.engine.pipeline.checksums import Checksums
from filemover.engine.pipeline.spool import Spool
from filemover.engine.rule_context import RuleContext


class Commits(Protocol):
    """The commits that a stage needs in the middle of its work. `process.py` explains each."""

    def commit_hidden_names(self, deliveries: Sequence[Delivery]) -> None: ...
    def commit_intent(self, deliveries: Sequence[Delivery]) -> None: ...
    def commit_only_copy(self, transfer: Transfer) -> None: ...
    def commit_cleared(self, folder: str, cleared_at: float) -> None: ...
    def save_lazily(self, deliveries: Sequence[Delivery]) -> None: ...


@dataclass
class Sidecar:
    """A source's marker or checksum file that a batch has read."""

    content: SourceContent
    checksums: Checksums | None = None
    copied_to: set[str] = field(default_factory=set)
    """The ids of the targets to which one of the batch's attempts is already copying it."""


class Batch:
    def __init__(self, context: RuleContext, claim: Claim, commits: Commits) -> None:
        self.context = context
        self.token, self._transfers = claim
        self.commits = commits
        self.started = time.monotonic()
        self.spool = Spool(context.journal.spool / claim.token)
        self.scratch = self.spool.scratch
        """Bound once, since each of a zip's many uploads refers to it."""
        self.reserved_names: dict[str, list[str]] = defaultdict(list)
        self.sidecars: dict[tuple[str, str], Sidecar] = {}
        """The sidecars read so far, by path and stamp, so that a shared sidecar is read once."""
        self.woken: set[int] = set()
        """The ids of the leads whose companions came in this batch, so that their wait is over."""
        self.resources = ExitStack()
        self.resources.callback(self.spool.remove)
        self.resources.callback(self._free_names)
        self._numbers = count()

    @cached_property
    def listed_too_late(self) -> set[int]:
        """The ids of the transfers that a scan added for files which were just being removed."""
        return self.context.journal.transfers.already_removed(self.context.id, self._transfers)

    @cached_property
    def last_found_at(self) -> float | None:
        """When the journal's newest transfer was found."""
        transfers = self.context.journal.transfers
        newest = transfers.get(transfers.last_id())
        return newest.found_at if newest else None

    def part(self) -> "Batch":
        """Return this batch with a spool and resources of its own, which can be freed early."""
        part = copy(self)
        part.spool, part.resources = Spool(self.spool.scratch()), ExitStack()
        part.scratch = part.spool.scratch
        part.resources.callback(part.spool.remove)
        return part

    @cached_property
    def other_rules(self) -> OtherRules:
        return self.context.other_rules()

    @cached_property
    def other_logins(self) -> OtherLogins:
        return OtherLogins(self.context)

    def _free_names(self) -> None:
        for connection, paths in self.reserved_names.items():
            for path in paths:
                del self.context.names_in_use[connection][path]

    def new_token(self) -> str:
        return f"{self.token}-{next(self._numbers)}"

    def lazy_commit(self) -> AbstractContextManager[None]:
        """Begin a transaction that a power cut may undo, until the next durable commit."""
        return self.context.journal.commit(self.token, durable=False)

    def fence(self) -> None:
        """Raise if another host may have taken over. Call it right before changing a name."""
        self.context.journal.fence(self.token)
