"""Chooses an output's final name, and deals with whatever already stands there."""

import time
from collections.abc import Container
from itertools import count

from filemover import names
from filemover.engine.journey import own_tail
from filemover.engine.journey.attempt import Attempt
from filemover.engine.journey.parcel import Parcel
from filemover.engine.meter import md5_of, measured
from filemover.engine.targets import Target
from filemover.errors import NameTaken, NeedsOperator, NotFound, NotReady, TryLater
from filemover.journal.records import Delivery, Transfer
from filemover.model import Entry, Item
from filemover.rules.location import spell


def choose_name(
    attempt: Attempt, target: Target, item: Item, delivery: Delivery, free: Container[str]
) -> None:
    """Set the delivery's `path` and `replaces`, or else settle it as delivered or left."""
    policy, wanted = target.options.if_exists, delivery.path
    for number in count():
        delivery.path = names.numbered(wanted, number) if number else wanted
        if not _reserve(attempt, delivery, may_share=policy != "rename"):
            continue
        if target.is_blind:
            delivery.replaces = True
            return
        entry = None
        if delivery.path not in free:
            with attempt.route.pool_of(target).store() as store:
                entry = store.stat(delivery.path)
        if entry is None:
            delivery.replaces = policy == "replace"
            return
        if _Occupant(attempt, target, item, delivery, entry).make_way():
            return


def _reserve(attempt: Attempt, delivery: Delivery, *, may_share: bool) -> bool:
    name, in_use = (delivery.connection, delivery.path), attempt.route.names_in_use
    holder = in_use.setdefault(name, delivery)
    if holder is delivery:
        attempt.batch.names.append(name)
        return True
    if may_share and holder.transfer == delivery.transfer and holder.role == delivery.role:
        raise NeedsOperator(
            f"two outputs of this file would both be {spell(*name)}",
            "keep their names apart, or set if_exists: rename",
        )
    return may_share


class _Occupant:
    """A file found at the name that an output wants."""

    def __init__(
        self, attempt: Attempt, target: Target, item: Item, delivery: Delivery, entry: Entry
    ) -> None:
        self._attempt = attempt
        self._target = target
        self._item = item
        self._delivery = delivery
        self._entry = entry
        self._pool = attempt.route.pool_of(target)
        self._md5: str | None = None
        self._last = attempt.route.journal.deliveries.last_at(delivery.connection, delivery.path)
        self._label = spell(delivery.connection, delivery.path)

    def make_way(self) -> bool:
        """False if the output must try another name."""
        delivery, policy = self._delivery, self._target.options.if_exists
        own_tail.refuse_occupant(self._attempt, delivery, self._entry)
        if self._target.role != "output":
            return False  # The archive keeps every arrival, even an identical one.
        if self._has_same_content():
            self._accept()
        elif policy == "replace" and self._is_from_later_file():
            delivery.state = "left"
        elif policy == "replace":
            delivery.replaces = True
        elif (policy != "rename" or self._is_stale_checksum()) and self._is_own_earlier_copy():
            delivery.replaces, delivery.stamp = True, self._entry.stamp
        elif policy == "leave":
            delivery.state = "left"
        elif policy == "wait":
            raise NameTaken(
                f"{self._label} exists, with other content",
                "have it taken away, or set if_exists to replace or rename",
            )
        else:
            return False
        return True

    def _its_md5(self) -> str | None:
        if self._md5 is None:
            with self._pool.store() as store:
                try:
                    self._md5 = md5_of(store, self._entry)
                except (NotFound, NotReady):
                    raise TryLater(f"{self._label} exists, and is changing") from None
        return self._md5

    def _has_same_content(self) -> bool:
        item, options = self._item, self._target.options
        if item.size is not None and item.size != self._entry.size:
            return False
        if options.verify != "md5" and options.if_exists != "wait":
            return False  # A server that hides what it receives cannot show it for comparison.
        if self._delivery.role == "output":
            self._attempt.fetch_if_small()
        ours = measured(item.open())
        self._delivery.size, self._delivery.md5 = ours.size, ours.md5
        return ours.size == self._entry.size and ours.md5 == self._its_md5()

    def _accept(self) -> None:
        delivery, last = self._delivery, self._last
        # Whoever wrote it may not have synced it, and the source may be about to go.
        upload = Parcel(self._attempt, delivery).upload
        upload.in_place = True
        with self._pool.store() as store:
            store.sync([upload])
        delivery.state, delivery.verified = "delivered", "already-there"
        delivery.delivered_at = time.time()
        was_ours = last and last.ours and (last.rule, last.md5) == (delivery.rule, delivery.md5)
        delivery.ours = bool(was_ours)

    def _is_stale_checksum(self) -> bool:
        """It speaks of an earlier file, whose name the new output has taken."""
        delivery, last = self._delivery, self._last
        if not last or delivery.role != "checksum":
            return False
        output = self._attempt.deliveries[delivery.destination, delivery.member, "output"]
        earlier = self._attempt.route.journal.deliveries.of([last.transfer])
        return any((each.key, each.path) == (output.key, output.path) for each in earlier)

    def _is_own_earlier_copy(self) -> bool:
        last, transfer, route = self._last, self._attempt.transfer, self._attempt.route
        if not (last and last.ours and last.rule == route.id and last.size == self._entry.size):
            return False
        earlier = route.journal.transfers.get(last.transfer)
        while earlier and earlier.resends:
            earlier = route.journal.transfers.get(earlier.resends)
        if earlier is None:
            return False
        if transfer.resends:
            replaceable = earlier.md5 == transfer.md5
        else:
            kept = not route.rule.removes_source and self._is_same_file(earlier)
            replaceable = kept or last.role == self._delivery.role == "checksum"
        return replaceable and last.md5 == self._its_md5()

    def _is_same_file(self, earlier: Transfer) -> bool:
        transfer = self._attempt.transfer
        if earlier.key == transfer.key or earlier.source != transfer.source:
            return earlier.key == transfer.key
        # On Drive, one that is uploaded again has a new key, but so has a second of that name.
        with self._attempt.content.pool.source() as source:
            return source.stat(earlier.source, earlier.key) is None

    def _is_from_later_file(self) -> bool:
        last, transfer = self._last, self._attempt.transfer
        other = self._attempt.route.journal.transfers.get(last.transfer) if last else None
        return bool(other and other.rule == transfer.rule and other.found_at > transfer.found_at)
