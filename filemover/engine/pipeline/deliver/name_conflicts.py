"""Chooses an output's final name, and applies `if_exists` if another file has that name."""

import time
from collections.abc import Container
from contextlib import nullcontext, suppress
from itertools import count

from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.engine.connection_pool import ConnectionPool, unless_denied
from filemover.engine.hashing import hash_stream, md5_at, measured
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver import loop_guard
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.measuring import noting_measures
from filemover.engine.targets import Target
from filemover.errors import NameTaken, NeedsOperator, NotFound, NotReady, TryLater
from filemover.model import Entry, Item
from filemover.rules.location import format_location
from filemover.text import names


def choose_name(
    attempt: Attempt, target: Target, item: Item, delivery: Delivery, free: Container[str]
) -> None:
    """Set the delivery's `path` and `replaces`, or else finish it as delivered or left."""
    policy, wanted = target.options.if_exists, delivery.path
    if (
        attempt.transfer.resend_of
        and policy == "rename"
        and not delivery.is_sidecar  # A sidecar follows its output's name, which may be new.
        and _find_first_copy(attempt, target, delivery)
    ):
        return
    pool = attempt.context.pool_of(target)
    may_share = policy != "rename" or delivery.role == "marker"
    for number in count():
        if number:
            delivery.set_path(target.shortened(names.numbered(wanted, number)))
        if not _reserve(attempt, target, delivery, may_share=may_share):
            continue
        if target.is_write_only:
            _refuse_output_name(attempt, delivery)
            if attempt.transfer.attempts > 1 and _may_hold_later_file(attempt, pool, delivery):
                delivery.leave()
            else:
                delivery.allow_replacing()
            return
        entry = None if delivery.path in free else _look(pool, delivery.path)
        if entry is None:
            if policy == "replace":
                delivery.allow_replacing()
            return
        if _NameConflict(attempt, target, item, delivery, entry).resolve():
            return


def refuse_shared_name(attempt: Attempt, target: Target, member: str, path: str) -> None:
    """Raise if another part of the file wants this name too, even one that is already delivered."""
    if target.options.if_exists != "rename":
        key = _comparable(attempt, target, path)
        if attempt.output_names.setdefault(target.connection, {}).setdefault(key, member) != member:
            raise _two_outputs(target.connection, path)


def names_written_by_others(attempt: Attempt, target: Target) -> dict[str, Delivery]:
    """Return, by comparable path, the file's outputs that other destinations have put here."""
    if attempt.transfer.attempts == 1:
        return {}  # The names are still reserved.
    return {
        _comparable(attempt, target, each.path): each
        for each in list(attempt.deliveries.values())
        if (each.role, each.connection) == ("output", target.connection)
        and each.target != target.id
        and each.may_have_arrived
        and not each.is_half_made
    }


def would_repeat(
    attempt: Attempt, target: Target, item: Item, delivery: Delivery, written: dict[str, Delivery]
) -> bool:
    """Return True if this very output has had its name, and raise if a different output has."""
    other = written.get(_comparable(attempt, target, delivery.path))
    if not other or delivery.role != "output" or delivery.is_finished:
        return False
    if other.is_finished:
        attempt.fetch_if_small()
        if other.member == item.member and other.md5 == hash_stream(item.open()).md5:
            return True
        if target.options.if_exists == "rename":
            return False
    raise _two_outputs(delivery.connection, delivery.path)


def _comparable(attempt: Attempt, target: Target, path: str) -> str:
    return path.lower() if attempt.context.pool_of(target).traits.ignores_case else path


def _two_outputs(connection: str, path: str) -> NeedsOperator:
    return NeedsOperator(
        f"two outputs of this file would both be {format_location(connection, path)}",
        "keep their names apart, or set if_exists: rename",
    )


def _look(pool: ConnectionPool, path: str) -> Entry | None:
    if not pool.traits.sends:
        return pool.stat(path)
    with unless_denied():  # Many web servers take files that they do not show.
        return pool.stat(path)
    return None


def _may_hold_later_file(attempt: Attempt, pool: ConnectionPool, delivery: Delivery) -> bool:
    """Return True if a later file has had this name at a write-only target, and may still."""
    if delivery.role != "output" or not is_from_later_file(attempt, delivery):
        return False
    with unless_denied():
        return pool.stat(delivery.path) is not None
    return True


def _find_first_copy(attempt: Attempt, target: Target, delivery: Delivery) -> bool:
    """Finish a resend, and return True, if an earlier copy with the recorded MD5 is still there.

    The output cannot be made again to compare: ciphertext differs each time, and so may the name.
    """
    context, journal = attempt.context, attempt.context.journal
    original = journal.transfers.original(attempt.transfer)
    if original is None:
        return False
    ids = [original.id, *(it.id for it in journal.transfers.resends_of(original.id))]
    targets = {target.id, *context.equivalents.get(target.id, ())}
    steps_since = {it.id: it.steps_since for it in journal.destinations.of(context.id)}
    for copy in journal.deliveries.of(ids):
        is_same = copy.target in targets and copy.key[1:] == delivery.key[1:]
        is_current = (copy.delivered_at or 0) >= steps_since.get(copy.target, 0)
        if not (is_same and is_current and copy.state == "delivered"):
            continue
        with context.pool_of(target).store() as store, suppress(NotFound, NotReady, NameTaken):
            entry = store.stat(copy.path)
            if entry is None or entry.size not in (None, copy.size):
                continue
            size_is_enough = target.options.verify != "md5" and entry.size is not None
            if size_is_enough or md5_at(store, entry) == copy.md5:
                delivery.set_path(copy.path)
                delivery.note_content(copy.size, copy.md5)
                delivery.note_digest(copy.digest)
                delivery.deliver_unsent(time.time(), "already-there", ours=copy.ours)
                return True
    return False


def _reserve(attempt: Attempt, target: Target, delivery: Delivery, *, may_share: bool) -> bool:
    """Reserve the name among the rule's threads. Return False if another name must be tried."""
    name, in_use = (delivery.connection, delivery.path), attempt.context.names_in_use
    ignores_case = attempt.context.pool_of(target).traits.ignores_case
    key = delivery.path.lower() if ignores_case else delivery.path
    holder = in_use[delivery.connection].setdefault(key, delivery)
    if holder is delivery:
        attempt.batch.reserved_names[delivery.connection].append(key)
        return True
    if may_share and holder.transfer == delivery.transfer and holder.role == delivery.role:
        raise _two_outputs(*name)
    is_pending = not holder.is_finished and holder.transfer != delivery.transfer
    if may_share and is_pending and holder.is_sidecar != delivery.is_sidecar:
        raise TryLater(
            f"{format_location(*name)} is wanted both for a file and for a marker or checksum"
        )
    marker, is_other_batch = target.options.marker, not holder.token.startswith(attempt.batch.token)
    if is_pending and is_other_batch and holder.role == "marker" and marker and marker.uses("name"):
        raise TryLater(f"{format_location(*name)} is being written for another version")
    return may_share


def _refuse_output_name(attempt: Attempt, delivery: Delivery) -> None:
    """Raise if a sidecar would replace an output at a write-only target, where no stat shows it."""
    name = (delivery.connection, delivery.path)
    if not delivery.is_sidecar:
        return
    planned = attempt.context.names_in_use[delivery.connection].get(delivery.path, delivery)
    others = [*attempt.deliveries.values(), planned]
    outputs = {(each.connection, each.path) for each in others if each.role == "output"}
    if name in outputs:
        raise _would_replace_output(delivery)


def _would_replace_output(delivery: Delivery) -> NeedsOperator:
    return NeedsOperator(
        f"the {delivery.role} file would replace the delivered file "
        f"{format_location(delivery.connection, delivery.path)}",
        f"give the destination's {delivery.role} a name that no file has",
    )


def is_from_later_file(attempt: Attempt, delivery: Delivery) -> bool:
    """Return True if the rule last put a file at this name that came after this transfer's."""
    journal, transfer = attempt.context.journal, attempt.transfer
    last = journal.deliveries.last_at(delivery.connection, delivery.path, delivery)
    other = journal.transfers.get(last.transfer) if last else None
    if not other or other.rule != transfer.rule or attempt.context.rule.order:
        return False
    # A file that was seen first, but whose producer finished it last, is the later arrival.
    was_unfinished = transfer.mtime > other.mtime and not transfer.has_failed
    return other.came_after(transfer) and not was_unfinished


class _NameConflict:
    """A file that already has the name that an output should get."""

    def __init__(
        self, attempt: Attempt, target: Target, item: Item, delivery: Delivery, entry: Entry
    ) -> None:
        self._attempt = attempt
        self._target = target
        self._item = item
        self._delivery = delivery
        self._entry = entry
        self._pool = attempt.context.pool_of(target)
        self._md5: str | None = None
        deliveries = attempt.context.journal.deliveries
        self._last = deliveries.last_at(delivery.connection, delivery.path, delivery)
        self._label = format_location(delivery.connection, delivery.path)

    def resolve(self) -> bool:
        """Decide what happens to the file and the output. Return False to try another name."""
        delivery, policy = self._delivery, self._target.options.if_exists
        loop_guard.refuse_existing_file(self._attempt, delivery, self._entry)
        if self._target.role != "output":
            return False  # The archive keeps every arrival, even an identical one.
        if self._entry.size is None and self._pool.traits.file_system:
            with unless_denied(), self._pool.store() as store, suppress(NotReady):
                self._entry = measured(store, self._entry)
        if self._is_earlier_marker() and self._remove():
            delivery.allow_replacing()
        elif self._has_same_content():
            self._count_as_delivered()
        elif policy in ("replace", "rename") and delivery.is_sidecar and self._is_output():
            raise _would_replace_output(delivery)
        elif policy == "replace" and is_from_later_file(self._attempt, delivery):
            delivery.leave()
        elif policy == "replace":
            delivery.allow_replacing()
        elif (policy != "rename" or self._is_stale_checksum()) and self._is_own_earlier_copy():
            delivery.allow_replacing(self._entry.stamp)
        elif policy == "leave":
            delivery.leave()
        elif policy == "wait" or delivery.role == "marker":  # A numbered marker would mean nothing.
            raise NameTaken(
                f"{self._label} exists, with other content",
                "have it taken away, or set if_exists to replace or rename",
            )
        else:
            return False
        return True

    def _is_earlier_marker(self) -> bool:
        """Return True if the file is our marker for an earlier output, and so is out of date."""
        delivery, last, template = self._delivery, self._last, self._target.options.marker
        is_marker = last and delivery.role == last.role == "marker" and self._entry.size == 0
        if not (last and template and is_marker) or last.transfer == delivery.transfer:
            return False
        output = self._attempt.deliveries[delivery.target, delivery.member, "output"]
        is_older = (last.delivered_at or 0) <= (output.delivered_at or 0) or template.uses("name")
        return is_older and output.verified != "already-there"

    def _remove(self) -> bool:
        """Remove the file, as some servers cannot rename over it. Return False if denied."""
        with unless_denied():
            with suppress(NotFound, NotReady), self._pool.store() as store:
                self._attempt.batch.fence()
                store.delete(self._entry)
            return True
        return False

    def _is_output(self) -> bool:
        last, size = self._last, self._entry.size
        if last and last.size == size:
            return last.role == "output"
        # After the clock has been set back, the file is not that of the delivery that seems last.
        deliveries = self._attempt.context.journal.deliveries
        return deliveries.any_output_at(self._delivery.connection, self._delivery.path, size)

    def _existing_md5(self) -> str | None:
        if self._md5 is None:
            with self._pool.store() as store:
                try:
                    self._md5 = md5_at(store, self._entry)
                except (NotFound, NotReady):
                    raise TryLater(f"{self._label} exists, and is changing") from None
        return self._md5

    def _has_same_content(self) -> bool:
        item, options = self._item, self._target.options
        if item.size is not None and self._entry.size not in (None, item.size):
            return False
        if options.verify != "md5" and options.if_exists != "wait":
            return False  # A server that hides what it receives cannot show it for comparison.
        if self._delivery.role == "output":
            self._attempt.fetch_if_small()
        ours = hash_stream(noting_measures(item.open(), self._delivery, options))
        self._delivery.note_content(ours.size, ours.md5)
        # A file that cannot be read, as in Glacier, can still be replaced or passed by.
        with nullcontext() if options.if_exists == "wait" else unless_denied():
            return self._entry.size in (None, ours.size) and ours.md5 == self._existing_md5()
        return False

    def _count_as_delivered(self) -> None:
        attempt, delivery, last = self._attempt, self._delivery, self._last
        upload = Copy(attempt, delivery).upload
        upload.in_place = True
        was_ours = last and last.ours and (last.rule, last.md5) == (delivery.rule, delivery.md5)
        # Until this delivery is recorded, retention takes the file for an earlier one's copy.
        with self._pool.store() as store, attempt.context.pruning_lock(delivery.path):
            if store.stat(delivery.path) is None:
                raise TryLater(f"{self._label} was removed while it was compared")
            # The file's writer may not have synced it, and the source may soon be removed.
            store.sync([upload])
            delivery.deliver_unsent(time.time(), "already-there", ours=bool(was_ours))
            attempt.batch.commits.save_lazily([delivery])

    def _is_stale_checksum(self) -> bool:
        """Return True if the file is the checksum of an earlier output that had the same name."""
        delivery, last = self._delivery, self._last
        if not last or delivery.role != "checksum":
            return False
        output = self._attempt.deliveries[delivery.target, delivery.member, "output"]
        earlier = self._attempt.context.journal.deliveries.of([last.transfer])
        return any((each.key, each.path) == (output.key, output.path) for each in earlier)

    def _is_own_earlier_copy(self) -> bool:
        """Return True if the file is this rule's unchanged copy, which the output may replace."""
        last, transfer, context = self._last, self._attempt.transfer, self._attempt.context
        if not (last and last.ours and last.rule == context.id and last.size == self._entry.size):
            return False
        if self._delivery.target not in context.targets:
            return False  # A resend to any other place never overwrites.
        if self._delivery.is_sidecar and not last.is_sidecar:
            return False
        earlier = context.journal.transfers.original(context.journal.transfers.get(last.transfer))
        if earlier is None:
            return False
        if transfer.resend_of:
            is_same_bundle = earlier == context.journal.transfers.original(transfer)
            # Two leads with the same content can have different companions.
            is_same_content = (earlier.md5, last.member) == (transfer.md5, self._delivery.member)
            replaceable = is_same_content or is_same_bundle
        else:
            may_be_outdated = not context.rule.removes_source or earlier.readiness == "partial"
            may_be_outdated = may_be_outdated and not earlier.is_generated
            is_old_version = may_be_outdated and self._is_same_file(earlier)
            replaceable = is_old_version or last.role == self._delivery.role == "checksum"
        return replaceable and last.md5 == self._existing_md5()

    def _is_same_file(self, earlier: Transfer) -> bool:
        transfer = self._attempt.transfer
        if earlier.key == transfer.key or earlier.source != transfer.source:
            return earlier.key == transfer.key
        # On Drive a new key means either a new upload of the file, or a second file of that name.
        return self._attempt.content.pool.stat(earlier.source, earlier.key) is None
