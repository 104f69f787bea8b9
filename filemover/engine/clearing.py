"""`clear`: empties a destination once for each run, before its first delivery."""

from contextlib import suppress

from filemover.backends.base import Store
from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.engine.attempt import Attempt
from filemover.engine.targets import Target
from filemover.errors import NotFound, TryLater
from filemover.model import Subfolder
from filemover.names import printable


def clear_once(attempt: Attempt, target: Target) -> None:
    route, location = attempt.route, target.options.path
    journal, folder = route.journal, printable(str(location))
    within = [each.id for each in route.targets.values() if each.options.path.is_within(location)]
    # A file that an earlier run began here finishes among what it has already delivered.
    resumed = any(each.destination in within for each in attempt.deliveries.values())
    if resumed or attempt.transfer.resends or journal.rules.is_cleared(route.id, folder):
        return
    with journal.owners.exclusive(route.id):
        if journal.rules.is_cleared(route.id, folder):
            return
        if journal.deliveries.any_unfinished_at(route.id, within):
            raise TryLater(
                f"{location} cannot be cleared while an earlier file is only partly delivered",
                "see filemover status",
            )
        with route.pool_of(target).store() as store:
            removed = _empty(store, location.root)
        with attempt.batch.commit():
            journal.rules.note_cleared(route.id, folder)
    route.log.info("cleared", folder=str(location), files=removed)


def _empty(store: Store, folder: str) -> int:
    try:
        children = list(store.list(folder, True))
    except NotFound:
        return 0
    removed = 0
    for child in children:
        if isinstance(child, Subfolder):
            removed += _empty(store, child.path)
            store.delete_folder(child.path)
        elif TEMPORARY_PREFIX not in child.path:
            with suppress(NotFound):
                store.delete(child)
                removed += 1
    store.sync_folders([folder])
    return removed
