"""Removes emptied folders: those of a source, and those that filemover made where it prunes."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile

from filemover.backends.renaming import upwards
from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import MoverError, NameTaken
from filemover.rules.location import Location, format_location
from filemover.text import names


def remove_from_source(context: RuleContext, removed: Iterable[Transfer]) -> None:
    """Remove the subfolders of `from` that these files were the last in, but no rule's `from`."""
    folders = {
        folder
        for each in removed
        if each.origin == "file" and each.connection == context.source.name
        for folder in islice(upwards(names.split(each.source)[0]), each.path.count("/"))
    }
    sources = {each.root for each in context.engine.selections.values()}
    place_of = partial(Location, context.source.name)
    own = [each for each in folders if context.engine.places.of(place_of(each)) not in sources]
    _remove(context, context.source, own)


def note_missing(context: RuleContext, target: Target, deliveries: Iterable[Delivery]) -> None:
    """Record the folders that these deliveries are about to make, so that retention knows them."""
    pool, journal = context.pool_of(target), context.journal
    for folder in sorted(_subfolders(target, deliveries)):
        key = (context.id, target.connection, folder)
        # A folder that cannot be examined is not known to be ours, and so stays.
        with suppress(MoverError):
            if not journal.made_folders.has(*key) and _is_missing(pool, folder):
                with journal.commit(durable=False):
                    journal.made_folders.add(*key)


def remove_made(context: RuleContext, target: Target, pruned: Iterable[Delivery]) -> None:
    """Remove the folders that these files were the last in, if filemover made them."""
    pool, journal = context.pool_of(target), context.journal
    keys = [(context.id, target.connection, each) for each in _subfolders(target, pruned)]
    keys = [key for key in keys if journal.made_folders.has(*key)]
    _remove(context, pool, [folder for *_, folder in keys])
    for key in keys:
        with suppress(MoverError):
            if _is_missing(pool, key[-1]):
                with journal.commit(durable=False):
                    journal.made_folders.remove(*key)


def _subfolders(target: Target, deliveries: Iterable[Delivery]) -> set[str]:
    """Return the folders between the target's own folder and these files."""
    root = target.options.path.root
    return {
        folder
        for parent in {names.split(each.path)[0] for each in deliveries}
        for folder in takewhile(lambda it: names.below(root, it), upwards(parent))
    }


def _is_missing(pool: ConnectionPool, folder: str) -> bool:
    try:
        return pool.stat(folder) is None
    except NameTaken:
        return False


def _remove(context: RuleContext, pool: ConnectionPool, folders: Iterable[str]) -> None:
    """Remove those folders that are empty, the deepest first. A failure is only logged."""
    for folder in sorted(folders, reverse=True):
        try:
            with pool.store() as store:
                store.delete_folder(folder)
        except MoverError as error:
            path = format_location(pool.name, folder)
            context.log.warning("leftover", path=path, cause=error.cause, remedy=error.remedy)
            return
