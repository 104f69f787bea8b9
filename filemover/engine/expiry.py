"""Finds the transfers whose files `keep_for` and `keep_last` no longer keep at a target."""

import math
import time
from typing import NamedTuple

from filemover.engine.ranking import Ranking
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.journal.kept import Retained

# Fewer files are soon read again.
_FEWEST_REMEMBERED = 1000
_MOST_CHANGES = 500
# A ranking keeps a trace of every file, and `keep_for` can overlook one that came with an old time.
_SECONDS_REMEMBERED = 3600.0


class _Mark(NamedTuple):
    """How far a rule had come when a pass began."""

    moment: float
    last_id: int
    open_transfers: dict[int, bool]


class Expiry:
    """Remembers what it has read of a target, so that the next pass reads only what is new."""

    def __init__(self, context: RuleContext, target: Target) -> None:
        self._context = context
        self._target = target
        self._kept = context.journal.kept
        self._forget_at = 0.0
        self._oldest = -math.inf
        """No file of the target is older. The rule's other targets may have very many that are."""
        self._ranking: Ranking | None = None
        self._mark = _Mark(0.0, 0, {})
        self._revisions = 0
        self._expired: list[int] = []
        self.compared = 0
        """The number of files that the last pass had to rank anew."""

    def note_own_revision(self) -> None:
        """Expect the revision that this process has made by pruning any of the rule's targets."""
        self._revisions += 1

    def find(self) -> list[int]:
        if time.monotonic() >= self._forget_at:
            self._oldest, self._ranking = -math.inf, None
            self._forget_at = time.monotonic() + _SECONDS_REMEMBERED
        now, self.compared = time.time(), 0
        count, old = self._target.options.keep_last, now - (self._target.options.keep_for or 0)
        if count is None:
            return self._by_age(old)
        ranking = self.updated_ranking()
        if not (ranking or self._has_file_before(old)):
            return []
        if self._target.role == "archive" and self._context.rule.companions:
            return self._with_companions(count, old, now)
        self._expired = self._unneeded(ranking or self._new_ranking(count), old)
        return self._expired

    def _has_file_before(self, moment: float) -> bool:
        span = self._context.id, self._target.id, -math.inf, moment
        return self._kept.earliest_between(*span) is not None

    def _by_age(self, old: float) -> list[int]:
        span = self._context.id, self._target.id, min(self._oldest, old), old
        self._oldest = self._kept.earliest_between(*span) or old
        return self._kept.finished_between(*span)

    def _all_files(self, now: float) -> list[Retained]:
        files = self._kept.all_at(self._context.id, self._target.id, now)
        self.compared = len(files)
        return files

    def _new_mark(self) -> _Mark:
        moment, last_id = time.time(), self._context.journal.transfers.last_id()
        return _Mark(moment, last_id, self._kept.open_transfers(self._context.id))

    def _new_ranking(self, count: int) -> Ranking:
        self._revisions, self._mark = self._kept.revisions(self._context.id), self._new_mark()
        ranking = Ranking(count, self._all_files(self._mark.moment), self._context.variables)
        if len(ranking.files) >= _FEWEST_REMEMBERED:
            self._ranking = ranking
        return ranking

    def updated_ranking(self) -> Ranking | None:
        """Return the last pass's ranking with the arrivals since, or None if more has happened."""
        ranking, self._ranking, before = self._ranking, None, self._mark
        if not ranking or self._kept.revisions(self._context.id) != self._revisions:
            return None
        self._mark = self._new_mark()
        changed = self._changed_since(before)
        if self._mark.moment < before.moment or len(changed) > _MOST_CHANGES:
            return None
        files = self._kept.of(changed, self._target.id, self._mark.moment)
        by_id = {each.transfer: each for each in files}
        if all(ranking.update(each, by_id.get(each)) for each in sorted(changed)):
            self._ranking = ranking
        return self._ranking

    def _changed_since(self, before: _Mark) -> set[int]:
        """Return the transfers whose records may have changed, unless there was a revision."""
        rule, were_open, are_open = (
            self._context.id,
            before.open_transfers,
            self._mark.open_transfers,
        )
        changed = self._kept.active_since(rule, before.last_id, before.moment)
        changed.update(self._expired, were_open.keys() - are_open.keys())
        changed.update(each for each, has_delivered in are_open.items() if has_delivered)
        if len(changed) <= _MOST_CHANGES:
            changed |= self._kept.sharing_names(rule, changed)
        return changed

    def _unneeded(self, ranking: Ranking, old: float) -> list[int]:
        expired = []
        for each in ranking.surplus(old):
            if not each.is_current or ranking.is_followed(each) or self._has_other_copy(each):
                expired.append(each.transfer)
            else:
                ranking.spare(each)
        return expired

    def _with_companions(self, count: int, old: float, now: float) -> list[int]:
        """Rank only the leads, and keep each companion for as long as its lead."""
        files = self._all_files(now)
        leads = _leads_of(self._context, files)
        ranked = [each for each in files if each.transfer not in leads]
        ranking = Ranking(count, ranked, self._context.variables)
        staying = ranking.files.keys() - self._unneeded(ranking, math.inf)
        ids = (each.transfer for each in files if each.first_delivered_at < old)
        return [each for each in ids if leads.get(each, each) not in staying]

    def _has_other_copy(self, file: Retained) -> bool:
        """Return True if the source is kept, or another target has the whole file."""
        context, target = self._context, self._target
        transfer = context.journal.transfers.get(file.transfer)
        if not (context.rule.removes_source or (transfer and transfer.source_state == "removed")):
            return True
        copies = [
            each
            for each in context.journal.deliveries.of([file.transfer])
            if each.state == "delivered" and each.role in ("output", "archive")
        ]
        elsewhere = [each for each in copies if each.target != target.id]
        if target.role == "archive":
            return bool(elsewhere)
        here = {each.member for each in copies if each.target == target.id}
        is_archived = any(each.role == "archive" for each in elsewhere)
        return is_archived or here <= {each.member for each in elsewhere}


def _leads_of(context: RuleContext, files: list[Retained]) -> dict[int, int]:
    """Return the finished lead of each companion."""
    journal, leads = context.journal, {}
    for each in files:
        member = journal.members.of([each.transfer]).get(each.transfer)
        lead = journal.transfers.get(member.parent) if member and member.name else None
        if lead and lead.finished_at:
            leads[each.transfer] = lead.id
    return leads
