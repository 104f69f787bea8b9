"""Refuses a destination that is the source under another name.

A source that is mistaken for its own copy would be removed, and nothing would be left. The rules
are checked for this when they are read, but links, mounts and servers can hide it until now.
"""

import os
from dataclasses import replace

from filemover.backends.renaming import VISIBLE_PREFIX, staging_path
from filemover.core.delivery import Delivery
from filemover.engine.connection_pool import ConnectionPool, unless_denied
from filemover.engine.hashing import md5_at
from filemover.engine.pipeline import parts
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver import leftovers
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import NameTaken, NeedsOperator
from filemover.journal.parents import Parents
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
    """Return True if the names agree, apart from letter case, which shares ignore."""
    source = _in_the_source(attempt, delivery).transfer.source
    return names.split(delivery.path)[1].lower() == names.split(source)[1].lower()


def _in_the_source(attempt: Attempt, delivery: Delivery) -> Attempt:
    """Return an attempt of the file that the delivery was made from, or of a bundle's member."""
    journal, transfer, member = attempt.context.journal, attempt.transfer, None
    if transfer.origin == "bundle":
        member = Parents(journal.database).any_member(transfer.id)
    elif parts.is_companions(delivery):
        name = parts.file_name(delivery.member.split("/")[1])
        companions = journal.transfers.in_order(journal.members.ids_of(transfer.id))
        member = next((it for it in companions if names.split(it.path)[1] == name), None)
    return Attempt(attempt.batch, member) if member else attempt


def refuse_existing_file(attempt: Attempt, delivery: Delivery, existing: Entry) -> None:
    """Raise if the file that is already at the delivery's name is the source itself."""
    attempt = _in_the_source(attempt, delivery)
    has_its_size = len({existing.size, attempt.transfer.size} - {None}) < 2
    if (
        has_its_size
        and has_sources_name(attempt, delivery)
        and _is_source(attempt, delivery, existing)
    ):
        raise _refusal(format_location(delivery.connection, delivery.path))


def _is_source(attempt: Attempt, delivery: Delivery, existing: Entry) -> bool:
    transfer = attempt.transfer
    here, there = attempt.content.pool, attempt.context.pool(delivery.connection)
    has_its_time = abs(existing.mtime - transfer.mtime) < 2
    is_at_stake = attempt.context.rule.removes_source and here.traits.writable
    times_may_differ = here.traits.local_times or there.traits.local_times
    if not (has_its_time or (is_at_stake and times_may_differ)):
        return False
    if here.is_local and there.is_local:
        return _is_same_folder(names.split(existing.path)[0], names.split(transfer.source)[0])
    if not (here.traits.file_system and there.traits.file_system):
        if (existing.key, existing.stamp) == (transfer.key, transfer.stamp):
            return True
        if not is_at_stake:
            return False
    # A partner's server gets a test file only if the times agree too.
    if not (there.traits.file_system and (has_its_time or there.is_local)):
        return here.traits.file_system and _try_source_folder(attempt, delivery)
    target = attempt.context.targets.get(delivery.target)
    # Where `staging` is set, a consumer may take even a hidden file, or the server refuse it.
    verdict = None if target and target.options.staging else _try_destination(attempt, delivery)
    return _try_folder(attempt, delivery) if verdict is None else verdict


def _try_destination(attempt: Attempt, delivery: Delivery) -> bool | None:
    trial = Copy(attempt, delivery.as_trial())
    return _try_hidden_file(trial, attempt.content.pool, attempt.transfer.source)


def _try_source_folder(attempt: Attempt, delivery: Delivery) -> bool:
    transfer, there = attempt.transfer, attempt.context.pool(delivery.connection)
    row = replace(delivery, target="source", connection=transfer.connection, path=transfer.source)
    with unless_denied():
        return bool(_try_hidden_file(Copy(attempt, row.as_trial()), there, delivery.path))
    return False


def _try_hidden_file(trial: Copy, pool: ConnectionPool, path: str) -> bool | None:
    """Return True if a test file shows beside `path` too, or None if it shows in neither place."""
    attempt, there = trial.attempt, trial.pool
    attempt.batch.commits.commit_hidden_names([trial.delivery])
    try:
        is_shown = False
        with unless_denied(), there.store() as store:
            store.stage(trial.upload, iter(()))
            is_shown = store.staged(trial.upload) is not None
        return _shows_beside(trial, pool, path) or (False if is_shown else None)
    finally:
        leftovers.remove(attempt.context, trial.delivery, trial.upload)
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
    context = copy.attempt.context
    if copy.delivery.target in context.distinct_from_source or copy.upload.in_place:
        return
    attempt = _in_the_source(copy.attempt, copy.delivery)
    folder = names.split(copy.delivery.path)[0]
    here, there = attempt.content.pool, copy.pool
    if here.traits.file_system and there.traits.file_system:
        if names.split(staging_path(copy.upload))[0] != folder:
            _refuse_if_source_is_in(folder, attempt, copy)
        elif _shows_beside(copy, here, attempt.transfer.source):
            raise _refusal(names.split(str(copy))[0])
    context.distinct_from_source.add(copy.delivery.target)


def _refuse_if_source_is_in(folder: str, attempt: Attempt, copy: Copy) -> None:
    path, found = names.join(folder, names.split(attempt.transfer.source)[1]), None
    with unless_denied():
        found = copy.pool.stat(path)
    if found:
        refuse_existing_file(attempt, replace(copy.delivery, path=path), found)


def _shows_beside(copy: Copy, pool: ConnectionPool, path: str) -> bool:
    name = names.split(staging_path(copy.upload))[1]
    return pool.stat(names.join(names.split(path)[0], name)) is not None


def refuse_if_rewritten(attempt: Attempt, delivery: Delivery) -> None:
    """Raise if an upload to a write-only target has overwritten the source."""
    transfer, file = attempt.transfer, _in_the_source(attempt, delivery)
    with file.content.pool.source() as source:
        now = source.stat(file.transfer.source, file.transfer.key)
        if not now or now.stamp == file.transfer.stamp or md5_at(source, now) != delivery.md5:
            return
    refusal = _refusal(format_location(delivery.connection, delivery.path))
    if not transfer.outcome:
        transfer.decide("left", refusal.cause)
    raise refusal
