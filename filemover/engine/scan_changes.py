"""Works out what one chunk of a listing changes in the journal."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from filemover.core.records import Sighting
from filemover.core.transfer import AWAITS_BUNDLE, Transfer
from filemover.engine.listing import quiet_at, ready_at
from filemover.engine.rule_context import RuleContext
from filemover.journal.transfers import KnownFile, Transition
from filemover.model import Entry
from filemover.rules.location import Location
from filemover.text import names


class ScanChanges:
    def __init__(
        self, context: RuleContext, found_at: float, last_scan: float | None, again_up_to: int
    ) -> None:
        self._context = context
        self._transfers = context.journal.transfers
        self._found_at = found_at
        self._last_scan = last_scan
        self._again_up_to = again_up_to
        self._now = time.time()
        # With a marker, time does not show that a file is finished. A web page or a sheet is always
        # a snapshot, so nothing is lost if it changes before it is read.
        self._settles_by_time = not context.rule.sidecars and context.source.traits.writable
        self.new: list[Sighting] = []
        self.busy: list[str] = []
        self._changed: dict[KnownFile, Sighting] = {}
        """A listing may show a file twice if it is replaced meanwhile. It counts once here."""
        self._moved: dict[int, Transition] = {}
        self._settled: dict[int, Transition] = {}
        self._replaced: dict[int, str] = {}
        """The key of each finished transfer that must give way, by its id."""

    def compare(self, found: Sequence[tuple[Entry, str]], renamed: Mapping[str, bool]) -> None:
        """Collect the changes. `renamed` marks the files that an event saw renamed into place."""
        if not found:
            return
        known = self._transfers.known(self._context.id, [entry.key for entry, _ in found])
        respelled = self._under_earlier_spellings([it for it, _ in found if it.key not in known])
        connection, now = self._context.source.name, self._now
        for entry, path in found:
            last = known.get(entry.key) or respelled.get(entry.key)
            was_renamed = bool(entry.writers_visible and renamed.get(entry.path))
            if last is None:
                self.new.append(self._sighting(entry, path, was_renamed))
            elif last.state == "done" and (self._goes_again(last) or self._is_elsewhere(last)):
                self._replaced[last.id] = entry.key
                self.new.append(self._sighting(entry, path, was_renamed))
            elif last.connection != connection and self._is_elsewhere(last):
                continue  # The earlier source's file of that path has to be dealt with first.
            elif last.connection != connection or entry.key in respelled or _has_moved(last, entry):
                self._moved[last.id] = partial(
                    Transfer.move,
                    connection=connection,
                    key=entry.key,
                    source=entry.path,
                    path=path,
                )
                self._note_change(last, entry, path, was_renamed)
            elif last.seen != entry.stamp or (was_renamed and last.state == "waiting"):
                self._note_change(last, entry, path, was_renamed)
            elif last.is_settling and self._settles_by_time and entry.size != 0:
                self._settled[last.id] = partial(Transfer.see_ready, stamp=entry.stamp, now=now)

    def _under_earlier_spellings(self, entries: list[Entry]) -> dict[str, KnownFile]:
        """Return the transfers that these files have under an earlier spelling of `from`."""
        context, found = self._context, dict[str, KnownFile]()
        for shared in context.shared_sources() if entries else ():
            record = shared.record
            if record.rule == context.id and record.path != context.rule.source.root:
                keys = {key: each.key for each in entries if (key := shared.their_key(each))}
                known = self._transfers.known(context.id, list(keys)) if keys else {}
                found |= {
                    keys[key]: it for key, it in known.items() if it.connection == record.connection
                }
        return found

    def _goes_again(self, last: KnownFile) -> bool:
        """Return True under `once --again`, unless an operator has given the file up."""
        transfer = self._transfers.get(last.id) if last.id <= self._again_up_to else None
        return transfer is not None and transfer.outcome != "skipped"

    def _is_elsewhere(self, last: KnownFile) -> bool:
        """Return True if that transfer is of the same path on another server."""
        context = self._context
        if last.connection == context.source.name or last.connection not in context.engine.pools:
            return False
        place = context.engine.places.of(Location(last.connection, context.rule.source.root))
        return place.address != context.selection.root.address

    def _sighting(self, entry: Entry, path: str, was_renamed: bool) -> Sighting:
        context, now = self._context, self._now
        traits = context.source.traits
        due = now if was_renamed else ready_at(context.rule, traits, entry, now)
        has_settled = due <= now and self._settles_by_time and entry.size != 0
        quiet = quiet_at(traits, entry, now, self._last_scan)
        return Sighting(entry, path, due, "settled" if has_settled else "", quiet)

    def _note_change(self, last: KnownFile, entry: Entry, path: str, was_renamed: bool) -> None:
        if last.claim:
            self.busy.append(entry.path)
        else:
            self._changed[last] = self._sighting(entry, path, was_renamed)

    def commit(self) -> None:
        context, transfers = self._context, self._transfers
        if not (self.new or self._changed or self._settled):
            return
        if context.rule.is_numbered and self.new:
            # Files that settle at different moments would be numbered in that order.
            due = max(each.due for each in self.new)
            self.new = [each._replace(due=due) for each in self.new]
        with context.journal.commit(durable=False):
            transfers.change(list(self._replaced), Transfer.note_replaced)
            if self._replaced and not self._again_up_to:
                self._reinstate()
            transfers.change_unclaimed(self._moved)
            lost = self._supersede_queued()
            joined = self._add_new()
            if self.new:
                context.last_found_at = self._found_at
            transfers.change_unclaimed(self._settled)
            for_workers = {
                last.id: partial(self._look_again, it) for last, it in self._changed.items()
            }
            transfers.change_unclaimed(for_workers)
        if joined:
            context.log.info("waiting", files=joined, cause="they wait for their bundle")
        for each in lost:
            context.stats.outcomes["superseded"] += 1
            context.log.warning("superseded", id=each.id, file=each.path, cause=each.reason)

    def _reinstate(self) -> None:
        """Recognise the files that the rule had from this server before it turned to another."""
        context, new = self._context, {each.entry.key: each for each in self.new}
        keys = list(self._replaced.values())
        earlier = self._transfers.last_replaced(context.id, context.source.name, keys)
        for transfer in earlier:
            transfer.reinstate()
            sighting = new.pop(transfer.key)
            if sighting.entry.stamp != transfer.seen or transfer.removal_wait:
                self._look_again(sighting, transfer)
        self._transfers.save_reinstated(earlier)
        self.new = list(new.values())

    def _look_again(self, sighting: Sighting, transfer: Transfer) -> None:
        """Have a worker look at a file. If it is a new version, it is this run's."""
        entry, variables = sighting.entry, self._context.variables
        if variables.values and entry.stamp != transfer.seen:
            is_ours = variables.fit(transfer.variables)
            # Otherwise any run could take up a finished transfer.
            transfer.note_seen_with(
                None if is_ours and not transfer.finished_at else variables.stored
            )
            if not is_ours:
                transfer.reset_retries(sighting.due)  # Or `once` would give up before it looks.
            if not (is_ours or transfer.readiness) and transfer.is_unread:
                # The version was never complete, so the next one uses its transfer.
                is_new = transfer.differs(entry)
                transfer.set_variables(variables.stored if is_new else transfer.variables)
        transfer.look_again(entry.stamp, sighting.due)

    def _add_new(self) -> int:
        """Add the new files, and return how many of them have joined the next bundle at once."""
        context, transfers = self._context, self._transfers
        place, others = (context.id, context.source.name), self.new
        add = partial(transfers.add, *place, now=self._found_at, variables=context.variables.stored)
        if not (context.rule.bundle and self._needs_no_attempt_to_join()):
            add(others)
            return 0
        ready = [each for each in others if each.readiness and each.entry.size is not None]
        last_id = transfers.last_id()
        add(ready, parked=AWAITS_BUNDLE)
        context.journal.members.join_added(context.id, last_id, self._now)
        others = [each for each in others if not each.readiness or each.entry.size is None]
        add(others)
        return len(ready)

    def _needs_no_attempt_to_join(self) -> bool:
        """Return True if nothing must be checked, run or inherited before a settled file joins."""
        context, rule = self._context, self._context.rule
        has_checks = rule.companions or rule.duplicates != "deliver" or rule.empty != "deliver"
        is_shared = any(each.record.rule != context.id for each in context.shared_sources())
        return not (has_checks or rule.sidecars or rule.before or rule.order or is_shared)

    def _supersede_queued(self) -> list[Transfer]:
        """End the complete versions that were overwritten before any work on them began.

        A worker may not reach them for a long time, and the next version needs a transfer of its
        own, in case it is overwritten too.
        """
        overwritten = {
            transfer.id: transfer
            for last, sighting in self._changed.items()
            if last.state == "waiting" and not last.is_settling
            if (transfer := self._transfers.get(last.id))
            and self._is_overwritten(transfer, sighting.entry)
        }
        for number in self._transfers.already_removed(self._context.id, list(overwritten.values())):
            del overwritten[number]
        lost = []
        for last in [each for each in self._changed if each.id in overwritten]:
            transfer, sighting = overwritten[last.id], self._changed.pop(last)
            transfer.supersede()
            transfer.end_replaced(self._now)
            marker = transfer.marker or transfer.previous_marker
            self.new.append(sighting._replace(previous_marker=marker))
            lost.append(transfer)
        self._transfers.save(lost)
        return lost

    def _is_overwritten(self, transfer: Transfer, entry: Entry) -> bool:
        is_queued = transfer.readiness and transfer.is_latest and transfer.is_unread
        journal, ids = self._context.journal, [transfer.id]
        has_traces = transfer.attempts and (
            journal.deliveries.of(ids) or any(it.parent for it in journal.members.of(ids).values())
        )
        return bool(is_queued) and transfer.differs(entry) and not (has_traces or transfer.claim)


def _has_moved(last: KnownFile, entry: Entry) -> bool:
    return bool(last.source) and last.source != names.to_bytes(entry.path)
