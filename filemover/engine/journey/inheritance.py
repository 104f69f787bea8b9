"""Lets a file's transfer take over what another rule has done with that version.

When a rule is split or replaced, the files that it kept are new to the rule that now gets them.
They must not go again to a place that has had them.
"""

from dataclasses import replace
from typing import NamedTuple, get_args

from filemover.engine.folder_history import SharedSource
from filemover.engine.journey.attempt import Attempt, Batch
from filemover.engine.registration import describe_source
from filemover.errors import NotReady
from filemover.journal.destinations import DestinationRecord
from filemover.journal.records import Delivery, Hook, Transfer


class _Twin(NamedTuple):
    """Another rule's destination, which has had the files that one of ours would get."""

    theirs: DestinationRecord
    our_id: str


def inherit(batch: Batch) -> None:
    route = batch.route
    for shared in () if route.again else route.shared_sources():
        if shared.record.rule != route.id:
            _Predecessor(batch, shared).hand_over()


class _Predecessor:
    def __init__(self, batch: Batch, shared: SharedSource) -> None:
        self._batch = batch
        self._shared = shared
        self._route = route = batch.route
        self._twins: dict[str, _Twin] = {}
        for theirs in route.journal.destinations.of(shared.record.rule):
            alike = [each for each in route.records.values() if each.makes_same_files(theirs)]
            alike.sort(key=lambda each: each.selector != theirs.selector)
            if alike:
                self._twins[theirs.id] = _Twin(theirs, alike[0].id)
        ours = describe_source(route.id, route.selection).commands.split()
        hashes = zip(get_args(Hook), ours, shared.record.commands.split(), strict=False)
        self._hooks = [hook for hook, mine, theirs in hashes if mine == theirs != "-"]

    def hand_over(self) -> None:
        if not (self._twins or self._hooks):
            return
        route, shared = self._route, self._shared
        new = (each for each in self._batch.attempts if _is_new(each))
        keys = {key: each for each in new if (key := shared.their_key(each.transfer.entry))}
        for key, theirs in route.journal.transfers.latest_of(
            shared.record.rule, list(keys)
        ).items():
            attempt = keys[key]
            is_same = theirs.connection == shared.record.connection and _is_same(attempt, theirs)
            if is_same:
                with attempt.doing("read"):
                    self._hand_over(attempt, theirs)

    def _still_takes(self, transfer: Transfer) -> bool:
        rule_ids, takers = self._route.engine.rule_ids, self._route.selection.other_takers
        return any(
            rule_ids[it.name] == self._shared.record.rule for it, _ in takers(transfer.source)
        )

    def _hand_over(self, attempt: Attempt, theirs: Transfer) -> None:
        route, journal, transfer = self._route, self._route.journal, attempt.transfer
        has_let_go = not self._still_takes(transfer)
        if theirs.claim and (
            has_let_go or not all(it.theirs.is_current for it in self._twins.values())
        ):
            raise NotReady("the rule that had it before is still at work on it")
        taken = [
            row
            for each in journal.deliveries.of([theirs.id])
            if (row := self._take_over(attempt, each, has_let_go))
        ]
        hooks = [it for it in self._hooks if has_let_go and journal.commands.of(theirs.id, it)]
        is_skipped = has_let_go and theirs.outcome == "skipped" and transfer.attempts == 1
        if not (taken or hooks or is_skipped):
            return
        if is_skipped:
            transfer.decide("skipped")
        transfer.md5 = attempt.content.md5 = theirs.md5
        transfer.samples, transfer.taken_at = theirs.samples, theirs.taken_at or transfer.taken_at
        transfer.accepted = bool(has_let_go and theirs.accepted and self._is_like_ours())
        attempt.inherited_at = theirs.finished_at
        attempt.deliveries |= {each.key: each for each in taken}
        with self._batch.commit():
            journal.deliveries.save(taken)
            for hook in hooks:
                journal.commands.inherit(transfer.id, theirs.id, hook)
            journal.transfers.save([transfer])
        route.log.info("inherited", id=transfer.id, file=transfer.path, of=theirs.id)

    def _is_like_ours(self) -> bool:
        return {each.our_id for each in self._twins.values()} == self._route.records.keys()

    def _take_over(self, attempt: Attempt, theirs: Delivery, has_let_go: bool) -> Delivery | None:
        twin = self._twins.get(theirs.destination)
        if twin is None or (twin.our_id, theirs.member, theirs.role) in attempt.deliveries:
            return None
        # While that rule still serves the place, its open deliveries and its files stay its own.
        is_ours_now = has_let_go or not twin.theirs.is_current
        row = replace(
            theirs, transfer=attempt.transfer.id, destination=twin.our_id, rule=self._route.id
        )
        if theirs.state in ("delivered", "pruned"):
            row.ours = theirs.ours and is_ours_now
        elif theirs.state in ("publishing", "published", "in_doubt") and is_ours_now:
            row.state, row.token, row.handle = "in_doubt", attempt.batch.new_token(), ""
        else:
            return None
        return row


def _is_new(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    return not (transfer.has_failed or transfer.outcome or transfer.resends or attempt.failures)


def _is_same(attempt: Attempt, theirs: Transfer) -> bool:
    transfer = attempt.transfer
    is_other_content = transfer.md5 and theirs.md5 and transfer.md5 != theirs.md5
    is_unwritten = theirs.stamp == transfer.stamp or not theirs.differs(transfer.entry)
    return is_unwritten and not (is_other_content or theirs.served_once)
