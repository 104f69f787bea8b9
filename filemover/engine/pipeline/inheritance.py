"""Lets a file's transfer take over what another rule has done with that version.

When a rule is split or replaced, the files that it kept are new to the rule that now gets them.
They must not go again to a place that has had them.
"""

import time
from dataclasses import replace

from filemover.core.records import Delivery, Transfer
from filemover.engine.folder_history import SharedSource
from filemover.engine.pipeline import deselected, versions
from filemover.engine.pipeline.attempt import Attempt, Batch
from filemover.engine.succession import Succession, end_as_handed_over
from filemover.errors import NotReady
from filemover.rules.location import Location
from filemover.rules.rule import Rule

_BUSY = "the rule that had it before is still at work on it"


def inherit(batch: Batch) -> None:
    context = batch.context
    for shared in () if context.again else context.shared_sources():
        if shared.record.rule != context.id and not context.has_other_home_than(shared.record.rule):
            _Predecessor(batch, shared).hand_over()


class _Predecessor:
    def __init__(self, batch: Batch, shared: SharedSource) -> None:
        self._batch = batch
        self._shared = shared
        self._context = context = batch.context
        destinations = context.journal.destinations.of(shared.record.rule)
        self._succession = Succession(context, destinations, shared.record.commands)

    def hand_over(self) -> None:
        if not (self._succession.twins or self._succession.hooks):
            return
        record, transfers = self._shared.record, self._context.journal.transfers
        open_attempts = filter(_is_open, self._batch.attempts)
        keys = {
            key: it for it in open_attempts if (key := self._shared.their_key(it.transfer.entry))
        }
        for key, theirs in transfers.latest_of(record.rule, list(keys)).items():
            if theirs.connection == record.connection:
                with keys[key].doing("read"):
                    self._hand_over(keys[key], theirs)

    def _taker(self, transfer: Transfer) -> Rule | None:
        """Return the other rule, if it still takes the file."""
        rule_ids, takers = self._context.engine.rule_ids, self._context.selection.other_takers
        wanted = self._shared.record.rule
        return next(
            (it.rule for it, _ in takers(transfer.source) if rule_ids[it.name] == wanted), None
        )

    def _hand_over(self, attempt: Attempt, theirs: Transfer) -> None:
        journal, transfer, succession = self._context.journal, attempt.transfer, self._succession
        taker, path = self._taker(transfer), transfer.path
        if taker and (theirs.path != path or taker.groups(path) != self._context.rule.groups(path)):
            return  # The same steps can give the file another name.
        has_let_go = taker is None
        has_dropped_a_twin = not all(succession.theirs[it].is_current for it in succession.twins)
        if theirs.claim and (has_let_go or has_dropped_a_twin):
            # Its worker may be dead, and a rule that no longer runs would never free the claim.
            journal.claims.recover(theirs.rule)
            raise NotReady(_BUSY)
        takes_all = has_let_go and succession.covers and theirs.outcome is None
        # What an operator has answered with `retry` must not be inherited a second time.
        is_first = takes_all or not transfer.has_failed
        rows = journal.deliveries.of([theirs.id])
        copies = (self._copy(attempt, each, has_let_go, takes_all) for each in rows)
        taken = [each for each in copies if each and (is_first or each.is_settled)]
        hooks = succession.hooks if has_let_go and is_first and self._stands_in_for(theirs) else []
        hooks = [each for each in hooks if journal.commands.of(theirs.id, each)]
        is_skipped = has_let_go and theirs.outcome == "skipped" and self._is_like_ours()
        is_skipped = is_skipped and _is_untried(transfer)
        if not (taken or hooks or is_skipped or takes_all) or not _is_same(attempt, theirs):
            return
        with self._batch.commit():
            if takes_all:
                self._end(theirs, rows)
            if is_skipped:
                transfer.decide("skipped")
            _take_facts(attempt, theirs)
            transfer.accepted |= has_let_go and theirs.accepted and self._is_like_ours()
            attempt.deliveries |= {each.key: each for each in taken}
            journal.deliveries.save(taken)
            for hook in hooks:
                journal.commands.inherit(transfer.id, theirs.id, hook)
            journal.transfers.save([transfer])
        self._context.log.info("inherited", id=transfer.id, file=transfer.path, of=theirs.id)

    def _end(self, theirs: Transfer, rows: list[Delivery]) -> None:
        """Close the other rule's unfinished transfer. Call it in a transaction."""
        journal = self._context.journal
        if journal.transfers.get(theirs.id) != theirs:
            raise NotReady(_BUSY)
        journal.deliveries.delete([each for each in rows if not each.is_settled])
        end_as_handed_over(theirs, self._context, time.time())
        journal.transfers.save([theirs])

    def _stands_in_for(self, theirs: Transfer) -> bool:
        """Return False for a rule that was there all along, and only has the same command."""
        is_newer = self._context.journal.rules.get(self._context.id).created_at > theirs.found_at
        return bool(self._succession.twins) or self._succession.covers or is_newer

    def _is_in_our_archive(self, delivery: Delivery) -> bool:
        context, places = self._context, self._context.engine.places
        if not (context.archive and delivery.role == "archive"):
            return False
        if delivery.destination in context.targets:
            return True
        if delivery.connection not in context.engine.pools:
            return False
        copy = places.of(Location(delivery.connection, delivery.path))
        return places.below(places.of(context.archive.options.path), copy) is not None

    def _is_like_ours(self) -> bool:
        return {each.id for each in self._succession.twins.values()} == self._context.records.keys()

    def _copy(
        self, attempt: Attempt, theirs: Delivery, has_let_go: bool, takes_all: bool
    ) -> Delivery | None:
        """Return the other rule's delivery as ours, unless it means nothing to this rule."""
        context, twin = self._context, self._succession.twins.get(theirs.destination)
        row = replace(theirs, transfer=attempt.transfer.id, rule=context.id, progress="")
        row.destination = twin.id if twin else theirs.destination
        if row.key in attempt.deliveries:
            return None
        if takes_all and not theirs.is_settled:
            return row
        if not (twin or self._is_in_our_archive(theirs)):
            return None
        # While that rule still serves the place, its open deliveries and its files stay its own.
        is_ours_now = has_let_go or bool(
            twin and not self._succession.theirs[theirs.destination].is_current
        )
        if theirs.state in ("delivered", "pruned") and (twin or has_let_go):
            row.ours = theirs.ours and is_ours_now
        elif theirs.state in ("publishing", "published", "in_doubt") and is_ours_now:
            row.state, row.token, row.handle = "in_doubt", attempt.batch.new_token(), ""
        else:
            return None
        return row


def _is_open(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    return not (
        transfer.outcome or transfer.resends or attempt.failures or deselected.is_unwanted(attempt)
    )


def _is_untried(transfer: Transfer) -> bool:
    return transfer.attempts <= transfer.waits + 1


def _is_same(attempt: Attempt, theirs: Transfer) -> bool:
    transfer = attempt.transfer
    if transfer.md5 and theirs.md5:
        return transfer.md5 == theirs.md5 and not theirs.served_once
    is_unchanged = theirs.stamp == transfer.stamp and not theirs.served_once
    return is_unchanged or versions.is_same_version(attempt.content, theirs)


def _take_facts(attempt: Attempt, theirs: Transfer) -> None:
    transfer = attempt.transfer
    if theirs.md5 and not transfer.md5:
        transfer.md5 = attempt.content.md5 = theirs.md5
        transfer.samples = theirs.samples
    if not attempt.deliveries:
        transfer.taken_at = theirs.taken_at or transfer.taken_at
    attempt.inherited_at = theirs.finished_at if theirs.outcome != "skipped" else None
