"""The order of a batch's stages, and every commit of theirs that must reach the disk.

    take over from other rules ─► recover ─► check the source ─► `with` ─► `duplicates`
    ─► `{seq}` ─► `before` ─► steps
    ─► at each destination: plan ═► stage, verify, sync ═► publish, sync ─► checksum, marker
    ─► `after` ─► archive ═► remove the source ═► done

A member of a bundle or pair stops before its steps. Its parent reads and delivers it, and then the
member's next attempt goes on at the archive.

`═►` is a durable commit. A crash needs no path of its own: the next attempt starts from the top.
An error fails only its own attempt, and each stage takes the attempts that have come through.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import groupby

from filemover.core.delivery import Delivery
from filemover.core.records import Claim, CommandKey
from filemover.core.transfer import Transfer
from filemover.engine import empty_folders, mounts, pacing, redirection
from filemover.engine.pipeline import commands, finalize, log_events, outcomes, preparation
from filemover.engine.pipeline.attempt import Attempt, Guard, start_attempts
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.deliver import (
    former_destinations,
    half_made,
    publishing,
    recovery,
    resumables,
)
from filemover.engine.pipeline.deliver.copies import Copy, deliveries_of, doing_together
from filemover.engine.pipeline.deliver.target_writer import Plans, TargetWriter
from filemover.engine.pipeline.groups import companions, manifests, membership, replacing
from filemover.engine.pipeline.prepare import (
    duplicate_content,
    inheritance,
    predecessors,
    repeats,
    rescue,
    source_sidecars,
)
from filemover.engine.pipeline.prepare.respelling import follow_respelling
from filemover.engine.pipeline.remove import removal
from filemover.engine.pipeline.results import Ready, Result
from filemover.engine.registration import command_hash
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import InDoubt, MoverError
from filemover.model import Item
from filemover.steps.command import Command

ItemsOf = Callable[[Attempt], list[Item]]


def process_batch(context: RuleContext, claim: Claim) -> None:
    """Take each claimed transfer as far as it can go now. Raise only JournalError."""
    follow_respelling(context, claim)
    _Pipeline(context, claim).run()


class _Pipeline:
    def __init__(self, context: RuleContext, claim: Claim) -> None:
        self._context = context
        self._journal = context.journal
        self._batch = Batch(context, claim, self)
        self._attempts = start_attempts(self._batch, claim.transfers)

    def run(self) -> None:
        context = self._context
        with self._batch.resources:
            inherited_ends = self._take_over_from_other_rules()
            with Guard(self._attempts, "read"):
                mounts.require(context, context.rule.source)
            attempts = [attempt for attempt in self._attempts if not attempt.failures]
            self._recover(recovery.open_deliveries(attempts))

            results = {attempt: self._prepare(attempt) for attempt in attempts}
            self._deliver({key: it for key, it in results.items() if isinstance(it, Ready)})
            # The outputs that arrived before their source went still get their sidecars.
            cut_off = list(filter(outcomes.is_cut_off, attempts))
            self._write_to_all(context.destinations, cut_off, lambda _: [])
            if context.quarantine:
                self._quarantine(context.quarantine, attempts)

            removable = removal.choose(results)
            self._commit_outcomes(removable)
            removed = removal.remove(context, removable, results)
            results |= removed.results
            if context.rule.remove_empty_folders:
                gone = (it.transfer for it in removable if results[it] == "removed")
                empty_folders.remove_from_source(context, gone)
            for attempt in attempts:
                if attempt.resumables or attempt.failures or attempt.transfer.outcome == "left":
                    rescue.rescue_if_gone(attempt)
                    self._discard_useless_resumables(attempt)

        now = time.time()
        endings = finalize.end_attempts(self._attempts, results, inherited_ends, now)
        self._commit_end(endings, removed, now)
        finalize.clean_up_and_log(self._batch, endings)
        del self._batch, self._attempts  # This breaks a reference cycle, and so frees the memory.

    # The stages before delivery.

    def _take_over_from_other_rules(self) -> dict[Attempt, float | None]:
        """Return, for each attempt that inherits work, when the other rule finished the file."""
        ends = {}
        found = []
        for attempt, earlier in predecessors.earlier_transfers(self._batch, self._attempts):
            found.append((attempt, earlier))
            with attempt.doing("read"):
                inheritance.pass_on_variables(attempt, earlier)
                if handover := inheritance.handover(attempt, earlier):
                    self._commit_handover(handover)
                    self._context.log.info("inherited", **attempt.about, of=earlier.theirs.id)
                    ends[attempt] = handover.finished_at
        for attempt, earlier in found:
            if predecessors.is_open(attempt):
                with attempt.doing("read"):
                    repeats.refuse_repeat(attempt, earlier)
        return ends

    def _recover(self, deliveries: list[tuple[Attempt, Delivery]]) -> None:
        """Finish, or clear away, the deliveries that earlier attempts have left open."""
        groups = recovery.copies_by_target(deliveries)
        for copies in groups:
            with doing_together(copies, "recover"):
                staged, arrived = recovery.inspect(copies)
                self._confirm(arrived, is_late=True)
                staged = [copy for copy in staged if not recovery.withdraw_if_overtaken(copy)]
                self._publish(companions.in_publishing_order(staged))
                self._abandon(copies)
        for copies in groups:
            recovery.report_doubts(copies)

    def _prepare(self, attempt: Attempt) -> Result:
        """Return the attempt's outputs if it may be delivered now."""
        transfer = attempt.transfer
        if transfer.outcome and (not transfer.finished_at or transfer.removal_wait):
            with attempt.doing("remove"):
                if removal.is_set_aside(attempt):
                    return "set aside"
                if transfer.outcome == "deleted" and attempt.stat_source():
                    transfer.spare()  # The rules may have changed since.
            if attempt.failures or (transfer.outcome and not transfer.finished_at):
                return None  # Only the removal is left.
        with attempt.doing("read"):
            may_be_lead = self._context.rule.companions and transfer.attempts > 1
            if (may_be_lead or transfer.origin == "bundle") and not transfer.outcome:
                membership.reopen_members(attempt)
            if transfer.is_generated:
                return preparation.generate(attempt)
            ended = preparation.check_source(attempt)
            if ended and ended.new_rule:
                self._commit_handed_over(transfer, ended.new_rule)
            if ended or transfer.outcome:
                return ended
            return preparation.without_outputs(attempt) or self._make_outputs(attempt)
        return None

    def _make_outputs(self, attempt: Attempt) -> Result:
        transfer, rule, item = attempt.transfer, self._context.rule, attempt.item
        # A pair that has begun to go out stays a pair, even if an edit takes `with` out.
        may_be_lead = rule.companions or (attempt.deliveries and attempt.is_exposed)
        others = companions.read(attempt) if may_be_lead else []
        if rule.duplicates != "deliver" and (skipped := duplicate_content.check(attempt)):
            return skipped
        if rule.is_numbered and transfer.seq is None and not rule.bundle:
            preparation.number(attempt)
        if rule.before and not transfer.resend_of:
            with attempt.doing("before"):
                self._run_command(attempt, "before", rule.before, [item])
        if not attempt.may_go_to(None):
            return None
        if rule.bundle:
            return preparation.join(attempt, others)
        return preparation.make_outputs(attempt, item, others)

    # Delivery.

    def _deliver(self, ready: dict[Attempt, Ready]) -> None:
        """Write the outputs, run `after` and archive. A failure stops a file's later stages."""
        context, after = self._context, self._context.rule.after

        def active() -> list[Attempt]:
            return [it for it in ready if not it.failures and it.transfer.outcome is None]

        self._write_outputs(
            {it: each for it, each in ready.items() if each.outputs or it.deliveries}
        )
        for attempt in active():
            transfer, outputs = attempt.transfer, ready[attempt].outputs
            with attempt.doing("after"):
                if reason := outcomes.reason_to_leave(attempt, outputs):
                    transfer.decide("left", reason)
                elif after and transfer.is_new_content:
                    self._run_command(attempt, "after", after, outputs)
        if context.archive:
            originals = [it for it in active() if it.transfer.has_source]
            self._write_originals(context.archive, originals)
        for attempt in active():
            is_empty = outcomes.has_unpacked_to_nothing(attempt, ready[attempt].outputs)
            outcome = "empty" if is_empty else ready[attempt].outcome
            attempt.transfer.decide(outcome, ready[attempt].reason)

    def _write_outputs(self, ready: dict[Attempt, Ready]) -> None:
        context = self._context

        def outputs_of(attempt: Attempt) -> list[Item]:
            return preparation.spooled_if_shared(attempt, ready[attempt].outputs)

        apart = {
            it: None for it in ready if it.transfer.resend_to or it.transfer.origin == "manifest"
        }
        usual = [it for it in ready if it not in apart] if apart else list(ready)
        for attempt in (it for it in ready if it.deliveries and it.transfer.origin != "manifest"):
            with attempt.doing("deliver"):
                half_made.pass_on(attempt, ready[attempt].outputs)
                former_destinations.pass_on(attempt, ready[attempt].outputs)
        for attempt in ready if context.rule.bundle else ():
            if attempt.transfer.origin == "bundle":
                repeats.refuse_repeats_in(attempt)
        first = [target for target in context.destinations if not target.options.publish_last]
        last = [target for target in context.destinations if target.options.publish_last]
        self._write_to_all(first, usual, outputs_of)
        if last:
            complete = [it for it in usual if not (it.failures or outcomes.is_left(it))]
            self._write_to_all(last, complete, outputs_of)
        for attempt in apart:
            self._write_apart(attempt, outputs_of)

    def _write_apart(self, attempt: Attempt, items: ItemsOf) -> None:
        """Write a manifest, or a resend to one place."""
        context, transfer = self._context, attempt.transfer
        # Without the lock, another batch could clear a manifest's files away while it is uploaded.
        needs_lock = context.clearing and transfer.origin == "manifest"
        with self._journal.owners.exclusive(context.id) if needs_lock else nullcontext():
            if manifests.skip_if_cleared(attempt):
                return
            with attempt.doing("deliver"):
                own = manifests.targets_of(attempt)
                for target in own or redirection.targets_of(context, transfer.resend_to):
                    self._write_to(target, [] if attempt.failures else [attempt], items)

    def _quarantine(self, target: Target, attempts: list[Attempt]) -> None:
        bad_files = outcomes.take_bad_content_failures(attempts)
        self._write_originals(target, list(bad_files))
        outcomes.decide_quarantined(bad_files)

    def _write_originals(self, target: Target, attempts: list[Attempt]) -> None:
        """Copy the sources as they came, with their sidecars, to the archive or the quarantine."""
        # Without the lock, two batches at once would each bring a copy of a shared checksum list.
        needs_lock = source_sidecars.any_shared_missing(attempts, target)
        with self._journal.owners.exclusive(self._context.id) if needs_lock else nullcontext():
            self._write_to(target, attempts, lambda it: source_sidecars.with_source(it, target))

    def _write_to_all(self, targets: list[Target], attempts: list[Attempt], items: ItemsOf) -> None:
        if len(targets) == 1:
            self._write_to(targets[0], attempts, items)
        elif targets and attempts:
            # Each target has a thread, so that a hanging target does not hold up the others.
            with ThreadPoolExecutor(len(targets)) as threads:
                list(threads.map(lambda target: self._write_to(target, attempts, items), targets))

    def _write_to(self, target: Target, attempts: list[Attempt], items: ItemsOf) -> None:
        """Write the items to one target, then their checksum files, and then their markers."""
        writer = TargetWriter(self._batch, target)
        for plans in writer.plan_rounds(attempts, items):
            copies: list[Copy] = [copy for plan in plans.values() for copy in plan]
            self._check_places(target, copies)
            self._record([copy for copy in copies if copy.delivery.is_finished])
            self.commit_hidden_names([it.delivery for it in copies if not it.delivery.is_finished])
            self._stage_and_publish(writer, plans)
            self._abandon(copies)
            writer.refuse_overwritten_sources(copies)

    def _check_places(self, target: Target, copies: list[Copy]) -> None:
        """Look at what the planned copies would replace, and which folders they would make."""
        for copy in copies if self._context.has_groups else ():
            if copy.delivery.replaces and copy.attempt.transfer.is_generated:
                with copy.doing("deliver"):
                    replacing.refuse_to_lose_files(copy)
        if self._context.rule.companions:
            replacing.leave_together(copies)
        if target.options.prunes:
            empty_folders.note_missing(self._context, target, deliveries_of(copies))

    def _stage_and_publish(self, writer: TargetWriter, plans: Plans) -> None:
        """Publish the staged copies together, but often enough that none waits for long."""
        staged: list[Copy] = []
        since = time.monotonic()
        for attempt, plan in plans.items():
            with attempt.doing("upload", writer.target.id):
                staged.extend(writer.stage(attempt, plan))
            if time.monotonic() - since > pacing.SLOW_SECONDS:
                writer.clear_for(staged)
                self._publish(staged)
                staged, since = [], time.monotonic()
        writer.clear_for(staged)
        self._publish(staged)

    def _publish(self, copies: list[Copy]) -> None:
        """Give verified copies, which share a target, their final names."""
        if written := [copy for copy in copies if copy.upload.in_place]:
            with doing_together(written, "sync"):
                self._confirm(written)
        hidden = (copy for copy in copies if not copy.upload.in_place)
        # The order is kept, so that a lead follows its companions, and a newer file an older one.
        for is_deferred, alike in groupby(hidden, lambda copy: bool(copy.upload.deferred)):
            if ready := [copy for copy in alike if copy.may_go]:
                (self._publish_deferred if is_deferred else self._publish_staged)(ready)

    def _publish_staged(self, staged: list[Copy]) -> None:
        with doing_together(staged, "sync"):
            publishing.sync(staged)
            for copy in staged:
                copy.delivery.begin_publishing()
            self.commit_intent(deliveries_of(staged))
            self._confirm(publishing.publish_with_receipts(staged))

    def _publish_deferred(self, copies: list[Copy]) -> None:
        # A copy that waited for a session after its intent would be in doubt after a crash.
        with copies[0].pool.holding():
            self._publish_one_by_one(copies)

    def _publish_one_by_one(self, copies: list[Copy]) -> None:
        """Commit an intent for each copy, as no staged file would show that it was never sent."""
        sent: list[Copy] = []
        arrived: list[Copy] = []
        for copy in copies:
            if copy.may_go:
                copy.delivery.begin_publishing()
                # The previous copy's result shares this commit, so only one copy is ever open.
                self.commit_intent(deliveries_of([*sent, copy]))
                log_events.finished_deliveries(self._batch, arrived)
                sent, arrived = [copy], [copy] if publishing.publish(copy) else []
                publishing.mark_delivered(arrived)
        self._record(arrived)

    def _confirm(self, copies: list[Copy], *, is_late: bool = False) -> None:
        """Flush the final names of published copies, and record the copies as delivered."""
        publishing.sync_folders(copies)
        publishing.mark_delivered(copies, is_late=is_late)
        self._record(copies)

    def _record(self, copies: list[Copy]) -> None:
        # No flush is needed: the intent covers these copies until the next durable commit.
        self.save_lazily(deliveries_of(copies))
        log_events.finished_deliveries(self._batch, copies)

    def _abandon(self, copies: list[Copy]) -> None:
        if unfinished := [copy for copy in copies if not copy.delivery.is_finished]:
            self._commit_unpublished(deliveries_of(unfinished))
            publishing.discard(self._batch, unfinished)

    def _discard_useless_resumables(self, attempt: Attempt) -> None:
        every, useless = resumables.give_up_useless(attempt)
        self._commit_unpublished(every)
        self._recover([(attempt, delivery) for delivery in useless])

    def _run_command(
        self, attempt: Attempt, key: CommandKey, command: Command, items: list[Item]
    ) -> None:
        """Run the command for each item. Its start is committed first, so it never runs twice."""
        runs = self._journal.commands
        for item, program in commands.programs_to_run(attempt, key, command, items):
            run = attempt.transfer.id, key, item.member
            with commands.one_at_a_time(self._context):
                commands.require_same_version(attempt, item)  # The wait may have been long.
                with self._commit():
                    self._save_content()
                    runs.start(*run, command_hash(command))
                try:
                    program.run(partial(attempt.log_output, program.name))
                except MoverError as error:
                    if not isinstance(error, InDoubt):
                        with self._commit():
                            runs.end(*run, succeeded=False)
                    raise
                with self._commit():
                    runs.end(*run, succeeded=True)
            self._context.log.info("ran", id=attempt.transfer.id, file=item.path, command=key)

    # The durable commits, apart from a command's start and end above.

    def _commit_handover(self, handover: inheritance.Handover) -> None:
        """Move another rule's work to our transfer in one step, so that neither repeats it."""
        with self._commit():
            handover.save()
            manifests.note_delivered(self._context, handover.deliveries)

    def _commit_handed_over(self, transfer: Transfer, new_rule: int) -> None:
        """End our transfer, and let the rule that has taken it over remove the source."""
        with self._commit():
            self._journal.transfers.save([transfer])
            self._journal.transfers.reconsider_removals(new_rule, time.time())

    def commit_only_copy(self, transfer: Transfer) -> None:
        """Record that the state folder has the file's only copy, before anything relies on it."""
        with self._commit():
            self._journal.transfers.save([transfer])

    def commit_hidden_names(self, deliveries: Sequence[Delivery]) -> None:
        """Record each hidden copy before it is made, so that after a crash it can be removed."""
        self._save(deliveries, self._commit)

    def commit_cleared(self, folder: str, cleared_at: float) -> None:
        """Record that this run is done with `clear`, before it publishes into that folder."""
        with self._commit():
            self._journal.rules.note_cleared(self._context.id, folder, cleared_at)

    def commit_intent(self, deliveries: Sequence[Delivery]) -> None:
        """Record each final name and MD5 before it is published, so that it is never repeated."""
        self._save(deliveries, self._commit)

    def _commit_unpublished(self, deliveries: Sequence[Delivery]) -> None:
        """Record what was not published before its hidden copy goes, which would look published."""
        self._save(deliveries, self._commit)

    def _commit_outcomes(self, attempts: list[Attempt]) -> None:
        """Record that the sources are no longer needed, before any of them is touched."""
        if attempts:
            for attempt in attempts:
                attempt.transfer.end_removal_wait()
            with self._commit():
                self._save_content()
                self._journal.transfers.save([attempt.transfer for attempt in attempts])

    def _commit_end(
        self, endings: list[finalize.Ending], removed: removal.Removed, now: float
    ) -> None:
        """Record each transfer's new state and end the claim, before any of that is logged."""
        with self._commit():
            finalize.save(self._batch, endings, removed, now)
            self._journal.claims.end(self._batch.token)

    def _commit(self) -> AbstractContextManager[None]:
        return self._journal.commit(self._batch.token)

    def save_lazily(self, deliveries: Sequence[Delivery]) -> None:
        """Record the deliveries without waiting for the disk, so a power cut may undo it."""
        self._save(deliveries, self._batch.lazy_commit)

    def _save(
        self, deliveries: Sequence[Delivery], commit: Callable[[], AbstractContextManager[None]]
    ) -> None:
        if deliveries:
            with commit():
                self._journal.deliveries.save(deliveries)
                if self._context.manifests:
                    manifests.note_delivered(self._context, deliveries)
                self._save_content()

    def _save_content(self) -> None:
        """Save the sizes and MD5s that reading the sources has shown since the last commit."""
        read = [it for it in self._attempts if it.content.md5 != it.transfer.md5]
        changed = [it.transfer for it in read if it.content.note_in(it.transfer)]
        self._journal.transfers.save(changed)
