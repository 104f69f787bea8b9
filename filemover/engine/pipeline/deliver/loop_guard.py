"""Refuses a destination that is the source under another name.

A source that is mistaken for its own copy would be removed, and nothing would be left. The rules
are checked for this when they are read, but links, mounts and servers can hide it until now.
"""

import os
from dataclasses import replace

from filemover.backends.renaming import VISIBLE_PREFIX, staging_path
from filemover.core.delivery import Delivery
from filemover.engine.connection_pool import unless_denied
from filemover.engine.hashing import md5_at
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import NameTaken, NeedsOperator
from filemover.model import Entry
from filemover.rules.location import LOCAL, Location, format_location
from filemover.text import names


def _refusal(destination: str) -> NeedsOperator:
    return NeedsOperator(
        f"{destination} is the source under another name", "give the rule another destination"
    )


def _is_same_folder(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def refuse_folder(destination: Location, source: Location) -> None:
    fixed_and_local = destination.connection == source.connection == LOCAL and not destination.rest
    if fixed_and_local and _is_same_folder(destination.root, source.root):
        raise _refusal(destination.root)


def has_sources_name(attempt: Attempt, delivery: Delivery) -> bool:
    return names.split(delivery.path)[1] == names.split(attempt.transfer.source)[1]


def refuse_existing_file(attempt: Attempt, delivery: Delivery, existing: Entry) -> None:
    """Raise if the file that is already at the delivery's name is the source itself."""
    transfer = attempt.transfer
    has_its_size = existing.size in (None, transfer.size)
    looks_alike = has_its_size and abs(existing.mtime - transfer.mtime) < 2
    may_be_source = looks_alike and has_sources_name(attempt, delivery)
    if may_be_source and _is_source(attempt, delivery, existing):
        raise _refusal(format_location(delivery.connection, delivery.path))


def _is_source(attempt: Attempt, delivery: Delivery, existing: Entry) -> bool:
    transfer = attempt.transfer
    here, there = attempt.content.pool, attempt.context.pool(delivery.connection)
    if not (here.traits.file_system and there.traits.file_system):
        return (existing.key, existing.stamp) == (transfer.key, transfer.stamp)
    if here.is_local and there.is_local:
        return _is_same_folder(names.split(existing.path)[0], names.split(transfer.source)[0])
    target = attempt.context.targets.get(delivery.target)
    # Where `staging` is set, a consumer may take even a hidden file, or the server refuse it.
    verdict = None if target and target.options.staging else _try_hidden_file(attempt, delivery)
    return _try_folder(attempt, delivery) if verdict is None else verdict


def _try_hidden_file(attempt: Attempt, delivery: Delivery) -> bool | None:
    """Return True if a test file shows in the source too, or None if it shows in neither place."""
    trial = Copy(attempt, delivery.as_trial())
    there = trial.pool
    attempt.batch.commits.commit_hidden_names([trial.delivery])
    try:
        is_shown = False
        with unless_denied(), there.store() as store:
            store.stage(trial.upload, iter(()))
            is_shown = store.staged(trial.upload) is not None
        return _shows_in_source(trial) or (False if is_shown else None)
    finally:
        with there.store() as store:
            store.discard(trial.upload)
        with attempt.batch.lazy_commit():
            attempt.context.journal.deliveries.delete([trial.delivery])


def _try_folder(attempt: Attempt, delivery: Delivery) -> bool:
    """Return True if an empty folder that is made beside the delivery shows in the source."""
    name, there = VISIBLE_PREFIX + delivery.token, attempt.context.pool(delivery.connection)
    folder = names.join(names.split(delivery.path)[0], name)
    with there.store() as store:
        store.make_folder(folder)
    try:
        attempt.content.pool.stat(names.join(names.split(attempt.transfer.source)[0], name))
    except NameTaken:
        return True
    finally:
        with there.store() as store:
            store.delete_folder(folder)
    return False


def refuse_staged(copy: Copy) -> None:
    """Raise if the staged copy shows in the source folder, where outputs would loop for ever."""
    here, there, context = copy.attempt.content.pool, copy.pool, copy.attempt.context
    if copy.delivery.target in context.distinct_from_source or copy.upload.in_place:
        return
    folder = names.split(copy.delivery.path)[0]
    if here.traits.file_system and there.traits.file_system:
        if names.split(staging_path(copy.upload))[0] != folder:
            _refuse_if_source_is_in(folder, copy)
        elif _shows_in_source(copy):
            raise _refusal(names.split(str(copy))[0])
    context.distinct_from_source.add(copy.delivery.target)


def _refuse_if_source_is_in(folder: str, copy: Copy) -> None:
    path, found = names.join(folder, names.split(copy.attempt.transfer.source)[1]), None
    with unless_denied():
        found = copy.pool.stat(path)
    if found:
        refuse_existing_file(copy.attempt, replace(copy.delivery, path=path), found)


def _shows_in_source(copy: Copy) -> bool:
    attempt, name = copy.attempt, names.split(staging_path(copy.upload))[1]
    folder = names.split(attempt.transfer.source)[0]
    return attempt.content.pool.stat(names.join(folder, name)) is not None


def refuse_if_rewritten(attempt: Attempt, delivery: Delivery) -> None:
    """Raise if an upload to a write-only target has overwritten the source."""
    transfer = attempt.transfer
    with attempt.content.pool.source() as source:
        now = source.stat(transfer.source, transfer.key)
        if not now or now.stamp == transfer.stamp or md5_at(source, now) != delivery.md5:
            return
    refusal = _refusal(format_location(delivery.connection, delivery.path))
    if not transfer.outcome:
        transfer.decide("left", refusal.cause)
    raise refusal
