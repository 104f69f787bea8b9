"""Plans and stages a batch's files at one target."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress

from filemover.backends.base import Envelope
from filemover.core.delivery import Delivery, Role
from filemover.engine import mounts
from filemover.engine.hashing import hash_stream
from filemover.engine.own_folders import note_own_folder
from filemover.engine.pipeline.attempt import Attempt, Guard
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.deliver import (
    clearing,
    loop_guard,
    publishing,
    resumables,
    server_copy,
    small_files,
    staging,
)
from filemover.engine.pipeline.deliver.copies import Copy, PlannedCopy, PlannedOutput
from filemover.engine.pipeline.deliver.in_place import may_overwrite
from filemover.engine.pipeline.deliver.name_conflicts import (
    choose_name,
    names_written_by_others,
    refuse_shared_name,
    would_repeat,
)
from filemover.engine.pipeline.deliver.output_sidecars import OutputSidecars
from filemover.engine.pipeline.deliver.permissions import Permissions
from filemover.engine.pipeline.unpacking import refuse_other_form
from filemover.engine.targets import Target
from filemover.errors import BadContent, MoverError
from filemover.model import Item
from filemover.rules.staging import VISIBLE

Plan = list[PlannedCopy]
"""The copies that one attempt has yet to make at a target."""
Plans = dict[Attempt, Plan]

_HELD_IN_MEMORY = 2**20


class TargetWriter:
    def __init__(self, batch: Batch, target: Target) -> None:
        self.target = target
        self._batch = batch
        self._context = batch.context
        self._options = target.options
        self._pool = batch.context.pool_of(target)
        needs_visible_names = target.role != "output" and self._pool.refuses_dot_files
        self._staging = VISIBLE if needs_visible_names else target.options.staging
        self._permissions = Permissions(target)
        self._to_clear: dict[Attempt, list[Target]] = {}
        self._has_noted_folder = False
        self._small: dict[PlannedCopy, None] = {}
        self._already_staged: set[Copy] = set()

    def plan_rounds(
        self, attempts: list[Attempt], items_of: Callable[[Attempt], list[Item]]
    ) -> Iterator[Plans]:
        """Yield the plans for the outputs and, once those are written, for each kind of sidecar."""
        if not (attempts := self._active(attempts)):
            return
        with Guard(attempts, "deliver", self.target.id):
            mounts.require(self._context, self._options.path)
            loop_guard.refuse_folder(self._options.path, self._context.rule.source)
        yield self._plan_all(attempts, lambda it: self._outputs(it, items_of(it)))
        if checksum := self._options.checksum:
            yield self._plan_all(attempts, OutputSidecars(self.target, "checksum", checksum).of)
        if marker := self._options.marker:
            if not marker.fields:  # Retention removes a shared marker with the file that wrote it.
                attempts = sorted(attempts, key=lambda it: it.transfer.arrival, reverse=True)
            yield self._plan_all(attempts, OutputSidecars(self.target, "marker", marker).of)

    def _active(self, attempts: list[Attempt]) -> list[Attempt]:
        return [attempt for attempt in attempts if attempt.may_go_to(self.target.id)]

    def _outputs(self, attempt: Attempt, items: list[Item]) -> Iterator[PlannedOutput]:
        members, takes_any = [], False
        for item in items:
            if self.target.takes(item, attempt):
                takes_any = True
                for output, path in self.target.prepare(item, attempt):
                    if output.member or len(items) > 1:
                        refuse_shared_name(attempt, self.target, output.member, path)
                    members.append(output.member)
                    yield PlannedOutput(output, path, self.target.role)
        if takes_any and not members and self._context.rule.empty == "fail":
            raise BadContent("it is empty", "have it sent again, or set empty to skip or deliver")
        if attempt.deliveries and self.target.role == "output":
            ids = {self.target.id, *self._context.equivalents.get(self.target.id, ())}
            ids.update(self._context.former_ids.get(self.target.id, ()))
            rows = (it for it in list(attempt.deliveries.values()) if it.target in ids)
            sent = {it.member for it in rows if it.role == "output" and it.may_have_arrived}
            refuse_other_form(sent, members, self.target.label)

    def _plan_all(
        self, attempts: list[Attempt], outputs_of: Callable[[Attempt], Iterator[PlannedOutput]]
    ) -> Plans:
        wanted: dict[Attempt, list[PlannedOutput]] = {}
        for attempt in self._active(attempts):
            with attempt.doing("deliver", self.target.id):
                wanted[attempt] = list(outputs_of(attempt))
        free = self._free_names([each.path for outputs in wanted.values() for each in outputs])
        plans: Plans = {attempt: [] for attempt in wanted}
        for attempt, plan in plans.items():
            with attempt.doing("deliver", self.target.id):
                self._plan(attempt, wanted[attempt], free, plan)
        uploads = [copy.upload for plan in plans.values() for copy in plan]
        count = len(uploads)
        for upload in uploads:
            upload.memory, upload.batch_size = _HELD_IN_MEMORY // count, count
        if self._pool.traits.stages_together and not self._pool.throttle:
            planned = (each for plan in plans.values() for each in plan)
            self._small = dict.fromkeys(filter(small_files.may_go_together, planned))
        return plans

    def _free_names(self, paths: list[str]) -> set[str]:
        """Ask about all names in one request. If that fails, each name's own check says why."""
        if len(paths) > 1 and not self.target.is_write_only:
            with suppress(MoverError), self._pool.store() as store:
                return store.free_names(paths)
        return set()

    def _plan(
        self, attempt: Attempt, outputs: list[PlannedOutput], free: set[str], plan: Plan
    ) -> None:
        context, target = self._context, self.target
        written = names_written_by_others(attempt, target)
        outputs.reverse()
        while outputs:
            item, path, role = outputs.pop()  # This frees memory for a zip's further members.
            earlier = attempt.deliveries.get((target.id, item.member, role))
            if earlier and earlier.is_finished:
                continue
            if attempt.deliveries and self._is_there_under_another_id(attempt, item, role):
                continue
            if not self._has_noted_folder:
                self._has_noted_folder = note_own_folder(context, target, path)
            if context.clearing and not plan and (due := clearing.pending(attempt, target)):
                # The files that have these names now are about to be cleared away.
                self._to_clear[attempt], free = due, {path, *(each.path for each in outputs)}
            token = self._batch.new_token()
            is_fragment = earlier and earlier.state == "partial"
            if earlier and is_fragment and may_overwrite(Copy(attempt, earlier), item):
                delivery = earlier.overwriting(token)
            else:
                delivery = Delivery(
                    *(attempt.transfer.id, target.id, item.member, role, context.id),
                    *(target.connection, path, token, not self._options.atomic),
                )
                choose_name(attempt, target, item, delivery, free)
                if written and would_repeat(attempt, target, item, delivery, written):
                    continue
                if delivery.replaces:
                    free.add(delivery.path)  # A later file must not rely on the one that is there.
                if earlier and earlier.has_reached_some:
                    delivery.note_handle(earlier.handle)
                if self._staging:
                    delivery.stage_at(self._staging.path_for(delivery.path, token))
                if attempt.resumables:
                    resumables.resume_or_remove(attempt, target, item, delivery)
            attempt.deliveries[delivery.key] = delivery
            plan.append(self._copy(attempt, delivery, item))

    def _is_there_under_another_id(self, attempt: Attempt, item: Item, role: Role) -> bool:
        """Return True if this file is already here, under the id of an equivalent target."""
        if self.target.role != "output":
            earlier = (it for it in list(attempt.deliveries.values()) if it.is_finished)
            return any((it.member, it.role) == (item.member, role) for it in earlier)
        ids = self._context.equivalents.get(self.target.id, [])
        theirs = (attempt.deliveries.get((each, item.member, role)) for each in ids)
        # A destination finishes its own half-made delivery, even if another has one too.
        ours = attempt.deliveries.get((self.target.id, item.member, role))
        must_finish = ours and ours.is_half_made
        return any(it and it.has_begun and not (must_finish and it.is_half_made) for it in theirs)

    def _copy(self, attempt: Attempt, delivery: Delivery, item: Item) -> PlannedCopy:
        copy = PlannedCopy(attempt, delivery)
        copy.item, upload = item, copy.upload
        upload.size = item.size
        upload.blind = self.target.is_write_only
        upload.wants_md5 = self._options.verify == "md5"
        upload.resumable = resumables.is_resumable(attempt, self.target, item)
        self._permissions.apply(upload, attempt, item)
        if self._options.manifest and upload.default_mode is not None:
            delivery.note_measures({"mode": f"{upload.default_mode:o}"})
        if self._pool.traits.sends:
            upload.envelope = self._envelope(attempt, delivery, item)
        return copy

    def _envelope(self, attempt: Attempt, delivery: Delivery, item: Item) -> Envelope:
        # Another journal, or this one after `keep_history`, can have the same transfer id.
        facts = attempt.transfer.id, attempt.transfer.found_at, delivery.key
        identity = hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
        values = attempt.values(item)
        return Envelope(identity, self._options.path.folder(values), values)

    def stage(self, attempt: Attempt, plan: Plan) -> Iterator[Copy]:
        """Upload and verify each copy of the plan that is still to be made, and yield it."""
        plan = [copy for copy in plan if not copy.delivery.is_finished]
        if not plan or not attempt.may_go_to(self.target.id):
            return
        first = plan[0]
        if server_copy.is_possible(first, first.item) and server_copy.stage(first):
            self._already_staged.add(first)
        elif not (attempt.content.pool.is_local or first.delivery.is_sidecar):
            self._fetch_as_needed(attempt, [copy.item for copy in plan])
        if not self._options.atomic:
            for copy in plan:
                copy.item = self._spool_for_in_place(copy, copy.item)
            self._clear(attempt)
        for copy in plan:
            if is_small := copy in self._small:
                del self._small[copy]
            if copy not in self._already_staged:
                staging.stage(copy, copy.item, self._options)
            loop_guard.refuse_staged(copy)
            if is_small and copy.upload.proof:
                # This copy has shown that the store keeps small files, and can prove them.
                self._already_staged |= small_files.stage(self._small)
                self._small = {}
            if self._options.preserve_mtime:
                self._warn_if_undated(copy)
            if copy.upload.in_place:
                publishing.note_written_in_place(copy)
            yield copy

    def _warn_if_undated(self, copy: Copy) -> None:
        if copy.upload.mtime is None or copy.upload.has_mtime or self._pool.refuses_times:
            return
        self._pool.refuses_times = True
        cause = "the store does not let a file's time be set, so copies have the time of delivery"
        remedy = "remove preserve_mtime, or ask the server's owner to allow it"
        self._context.log.warning("undated", to=str(copy), cause=cause, remedy=remedy)

    def _fetch_as_needed(self, attempt: Attempt, items: list[Item]) -> None:
        context, pool = self._context, self._pool
        readers = len(context.destinations) + bool(context.archive) + bool(context.rule.after)
        # The source's server would time out while a part is sent at a low `bandwidth`.
        is_slow = pool.throttle and pool.traits.sends_parts
        if readers > 1 or is_slow or attempt.content.pool.shares_sessions_with(pool):
            attempt.fetch()
        elif not all(map(attempt.is_source, items)):
            attempt.fetch_if_small()
        else:
            attempt.fetch_if_only_copy()

    def _spool_for_in_place(self, copy: Copy, item: Item) -> Item:
        """Spool an item before a write in place, so that a failing step leaves no fragment."""
        attempt, has_checksum = copy.attempt, self._options.checksum or self._options.manifest
        is_at_stake = _may_land_on_source(copy) or attempt in self._to_clear
        if not attempt.is_source(item) or is_at_stake or has_checksum:
            copy.upload.size = attempt.spool(item).stat().st_size
            item = attempt.via_spool(item)
        if has_checksum:  # The MD5 must be known even if an operator has to say that it arrived.
            reader = hash_stream(copy.digested(item.open()))
            copy.delivery.note_content(reader.size, reader.md5)
        return item

    def clear_for(self, staged: list[Copy]) -> None:
        """Carry out `clear`, now that these verified copies are ready to take the files' place."""
        for attempt in {each.attempt: None for each in staged if self._to_clear and each.may_go}:
            with attempt.doing("deliver", self.target.id):
                self._clear(attempt)

    def _clear(self, attempt: Attempt) -> None:
        for target in self._to_clear.pop(attempt, ()):
            clearing.clear(attempt, target)

    def refuse_overwritten_sources(self, copies: list[Copy]) -> None:
        for copy in filter(_may_land_on_source, copies):
            with copy.doing("deliver"):
                loop_guard.refuse_if_rewritten(copy.attempt, copy.delivery)


def _may_land_on_source(copy: Copy) -> bool:
    return copy.upload.blind and loop_guard.has_sources_name(copy.attempt, copy.delivery)
