"""`keep_for` and `keep_last`: removes files that filemover put there and that are unchanged."""

import time
from contextlib import suppress

from filemover import names
from filemover.backends.base import Store
from filemover.engine import mounts
from filemover.engine.meter import md5_of
from filemover.engine.route import Route
from filemover.engine.targets import Target
from filemover.errors import LoginRefused, MoverError, NameTaken, NotFound, Unreachable
from filemover.journal.records import Delivery
from filemover.rules.location import spell

# A marker goes before the file that it vouches for.
_ORDER = {"marker": 0, "checksum": 1}


def prune(route: Route, target: Target) -> None:
    """A file that cannot be removed raises only after the others have been."""
    expired = _expired(route, target)
    if expired:
        mounts.require(route, target.options.path)
    problem: MoverError | None = None
    for transfer in expired:
        if route.engine.stopping.is_set():
            break
        deliveries = route.journal.deliveries.of([transfer])
        try:
            for each in sorted(deliveries, key=lambda each: _ORDER.get(each.role, len(_ORDER))):
                if each.destination == target.id and each.ours:
                    _prune_one(route, target, each)
        except (Unreachable, LoginRefused):
            raise
        except MoverError as error:
            problem = error
    if problem:
        raise problem


def _expired(route: Route, target: Target) -> list[int]:
    options, deliveries = target.options, route.journal.deliveries
    now = time.time()
    old = deliveries.retained(route.id, target.id, now - (options.keep_for or 0))
    if not old or options.keep_last is None:
        return [each.transfer for each in old]
    # By version, since one that was sent again has several transfers.
    by_folder: dict[str, set[tuple[float, str]]] = {}
    for each in deliveries.retained(route.id, target.id, now):
        if each.is_current:
            by_folder.setdefault(names.split(each.path)[0], set()).add((each.mtime, each.path))
    newest = {each for found in by_folder.values() for each in sorted(found)[-options.keep_last :]}
    return [
        each.transfer
        for each in old
        if not each.is_current or (each.mtime, each.path) not in newest
    ]


def _prune_one(route: Route, target: Target, delivery: Delivery) -> None:
    journal = route.journal
    last = journal.deliveries.last_at(delivery.connection, delivery.path)
    removed = False
    # If something has been delivered to the name since, the file there is that delivery's.
    if last and last.transfer == delivery.transfer:
        with route.pool_of(target).store() as store, suppress(NotFound, NameTaken):
            removed = _remove_if_unchanged(route, store, delivery)
    delivery.ours = False
    if removed:
        delivery.state = "pruned"
    with journal.commit(durable=False):
        journal.deliveries.save([delivery])
    if removed:
        route.log.info(
            "pruned", id=delivery.transfer, path=spell(delivery.connection, delivery.path)
        )


def _remove_if_unchanged(route: Route, store: Store, delivery: Delivery) -> bool:
    entry = store.stat(delivery.path)
    if entry is None or entry.size != delivery.size:
        return False
    if entry.stamp != delivery.stamp and md5_of(store, entry) != delivery.md5:
        return False
    route.journal.fence()
    store.delete(entry)
    return True
