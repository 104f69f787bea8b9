"""Takes a batch's files to one target: name, stage, verify, publish, then checksums and markers."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from filemover.core.records import Delivery, Role
from filemover.engine import mounts, pacing
from filemover.engine.hashing import measured
from filemover.engine.own_folders import note_own_folder
from filemover.engine.pipeline import clearing, loop_guard
from filemover.engine.pipeline.attempt import Attempt, Batch, Guard
from filemover.engine.pipeline.copies import Copy, PlannedOutput, deliveries_of
from filemover.engine.pipeline.in_place import may_overwrite
from filemover.engine.pipeline.name_conflicts import choose_name
from filemover.engine.pipeline.output_sidecars import OutputSidecars
from filemover.engine.pipeline.permissions import Permissions
from filemover.engine.pipeline.publishing import abandon, note_written, publish, record
from filemover.engine.pipeline.resume.partials import inherit, is_resumable
from filemover.engine.pipeline.staging import stage
from filemover.engine.targets import Target
from filemover.errors import MoverError
from filemover.model import Item

_HELD_IN_MEMORY = 2**20


class TargetWriter:
    def __init__(self, batch: Batch, target: Target) -> None:
        self._batch = batch
        self._context = batch.context
        self._target = target
        self._options = target.options
        self._pool = batch.context.pool_of(target)
        self._permissions = Permissions(target)
        self._to_clear: dict[Attempt, list[Target]] = {}
        self._has_noted_folder = False
        self._twins = batch.context.twins.get(target.id, ())

    def deliver(self, attempts: list[Attempt], items_of: Callable[[Attempt], list[Item]]) -> None:
        attempts = self._going(attempts)
        if not attempts:
            return
        with Guard(attempts, "deliver", self._target.id):
            self._check_folder()
        self._ship(attempts, lambda attempt: self._outputs(attempt, items_of(attempt)))
        if checksum := self._options.checksum:
            self._ship(attempts, OutputSidecars(self._target, "checksum", checksum).loads)
        if marker := self._options.marker:
            self._ship(attempts, OutputSidecars(self._target, "marker", marker).loads)

    def _going(self, attempts: list[Attempt]) -> list[Attempt]:
        return [attempt for attempt in attempts if attempt.may_go_to(self._target.id)]

    def _check_folder(self) -> None:
        mounts.require(self._context, self._options.path)
        loop_guard.refuse_folder(self._options.path, self._context.rule.source)

    def _outputs(self, attempt: Attempt, items: list[Item]) -> Iterator[PlannedOutput]:
        for item in items:
            if self._target.takes(item, attempt):
                for output, path in self._target.prepare(item, attempt):
                    yield PlannedOutput(output, path, self._target.role)

    def _ship(
        self, attempts: list[Attempt], loads_of: Callable[[Attempt], Iterator[PlannedOutput]]
    ) -> None:
        planned: dict[Attempt, list[tuple[Copy, Item]]] = {}
        loads: dict[Attempt, list[PlannedOutput]] = {}
        for attempt in self._going(attempts):
            with attempt.doing("deliver", self._target.id):
                loads[attempt] = list(loads_of(attempt))
        free = self._free_names(
            [planned_output.path for each in loads.values() for planned_output in each]
        )
        for attempt, its_loads in loads.items():
            plan = planned[attempt] = []
            with attempt.doing("deliver", self._target.id):
                self._plan(attempt, its_loads, free, plan)
        copies = [copy for plan in planned.values() for copy, _ in plan]
        for copy in copies:
            copy.upload.memory = _HELD_IN_MEMORY // len(copies)
        record(self._batch, [copy for copy in copies if copy.delivery.is_settled])
        # Before any upload begins, so that after a crash each one can be found and removed.
        self._batch.save(deliveries_of(each for each in copies if not each.delivery.is_settled))

        staged: list[Copy] = []
        since = time.monotonic()
        for attempt, plan in planned.items():
            with attempt.doing("upload", self._target.id):
                self._stage_all(attempt, plan, staged)
            if time.monotonic() - since > pacing.SLOW_SECONDS:
                self._publish(staged)
                staged, since = [], time.monotonic()
        self._publish(staged)
        abandon(self._batch, copies)
        for copy in filter(_may_land_on_source, copies):
            with copy.doing("deliver"):
                loop_guard.refuse_if_rewritten(copy.attempt, copy.delivery)

    def _publish(self, staged: list[Copy]) -> None:
        for attempt in {each.attempt: None for each in staged if self._to_clear and each.may_go}:
            with attempt.doing("deliver", self._target.id):
                self._clear(attempt)
        publish(self._batch, staged)

    def _clear(self, attempt: Attempt) -> None:
        for target in self._to_clear.pop(attempt, ()):
            clearing.clear(attempt, target)

    def _free_names(self, paths: list[str]) -> set[str]:
        """Saves a round trip for each. If it fails, a look at each name will say why."""
        if len(paths) > 1 and not self._target.is_write_only:
            with suppress(MoverError), self._pool.store() as store:
                return store.free_names(paths)
        return set()

    def _plan(
        self,
        attempt: Attempt,
        loads: list[PlannedOutput],
        free: set[str],
        plan: list[tuple[Copy, Item]],
    ) -> None:
        for item, path, role in loads:
            earlier = attempt.deliveries.get((self._target.id, item.member, role))
            if earlier and earlier.is_settled:
                continue
            if attempt.deliveries and self._went_by_twin(attempt, item, role):
                continue
            if not self._has_noted_folder:
                self._has_noted_folder = note_own_folder(self._context, self._target, path)
            if (
                self._context.clearing
                and not plan
                and (due := clearing.pending(attempt, self._target))
            ):
                # Whatever has these names now is about to be cleared away.
                self._to_clear[attempt], free = (
                    due,
                    {planned_output.path for planned_output in loads},
                )
            token = self._batch.new_token()
            if (
                earlier
                and earlier.state == "partial"
                and may_overwrite(Copy(attempt, earlier), item)
            ):
                delivery = replace(earlier, token=token, replaces=True, size=None, md5=None)
            else:
                delivery = Delivery(
                    *(attempt.transfer.id, self._target.id, item.member, role, self._context.id),
                    *(self._target.connection, path, "staging", token),
                    in_place=not self._options.atomic,
                )
                choose_name(attempt, self._target, item, delivery, free)
                if attempt.kept:
                    inherit(attempt, self._target, item, delivery)
            attempt.deliveries[delivery.key] = delivery
            plan.append((self._copy(attempt, delivery, item), item))

    def _went_by_twin(self, attempt: Attempt, item: Item, role: Role) -> bool:
        """Return True if another destination, perhaps since removed, has put this file here."""
        if self._target.role != "output":
            # However the archive is spelled by now, a file goes into it once.
            earlier = list(attempt.deliveries.values())
            return any(
                (it.member, it.role) == (item.member, role) and it.is_settled for it in earlier
            )
        return any(
            (theirs := attempt.deliveries.get((twin, item.member, role)))
            and theirs.state != "staging"
            for twin in self._twins
        )

    def _copy(self, attempt: Attempt, delivery: Delivery, item: Item) -> Copy:
        copy = Copy(attempt, delivery)
        upload = copy.upload
        upload.size = item.size
        upload.blind = self._target.is_write_only
        upload.wants_md5 = self._options.verify == "md5"
        upload.resumable = is_resumable(attempt, self._target, item)
        self._permissions.apply(upload, attempt, item)
        return copy

    def _stage_all(
        self, attempt: Attempt, plan: list[tuple[Copy, Item]], staged: list[Copy]
    ) -> None:
        plan = [(copy, item) for copy, item in plan if not copy.delivery.is_settled]
        if not plan or not attempt.may_go_to(self._target.id):
            return
        if not (attempt.content.pool.is_local or plan[0][0].delivery.is_sidecar):
            self._fetch_as_needed(attempt, [item for _, item in plan])
        if not self._options.atomic:
            plan = [(copy, self._proven(copy, item)) for copy, item in plan]
            self._clear(attempt)
        for copy, item in plan:
            stage(copy, item, self._options)
            loop_guard.refuse_staged(copy)
            if copy.upload.in_place:
                note_written(copy)
            staged.append(copy)

    def _fetch_as_needed(self, attempt: Attempt, items: list[Item]) -> None:
        context, pool = self._context, self._pool
        readers = len(context.destinations) + bool(context.archive) + bool(context.rule.after)
        # The source's server would give up while a part trickles out.
        trickles = pool.throttle and pool.traits.sends_parts
        if readers > 1 or trickles or attempt.content.pool is pool:
            attempt.fetch()
        elif not all(map(attempt.is_source, items)):
            attempt.fetch_if_small()
        else:
            attempt.fetch_if_only_copy()

    def _proven(self, copy: Copy, item: Item) -> Item:
        """It is seen as it is written, so each step must have succeeded beforehand."""
        attempt, has_checksum = copy.attempt, self._options.checksum
        is_at_stake = _may_land_on_source(copy) or attempt in self._to_clear
        if not attempt.is_source(item) or is_at_stake or has_checksum:
            copy.upload.size = attempt.spool(item).stat().st_size
            item = attempt.via_spool(item)
        if has_checksum:  # Its MD5 must be known even if an operator has to say that it arrived.
            reader = measured(copy.digested(item.open()))
            copy.delivery.size, copy.delivery.md5 = reader.size, reader.md5
        return item


def _may_land_on_source(copy: Copy) -> bool:
    return copy.upload.blind and loop_guard.has_sources_name(copy.attempt, copy.delivery)
