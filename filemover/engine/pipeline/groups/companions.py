"""`with`: a lead takes its companions as members, and delivers them before its own file."""

import time
from collections.abc import Iterator
from functools import partial

from filemover.core.records import Member
from filemover.core.transfer import Transfer
from filemover.engine.companion_names import companion_paths, comparable, lead_patterns
from filemover.engine.originals import present_source
from filemover.engine.pipeline import parts
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.groups import reading
from filemover.engine.pipeline.parts import is_companions, part_name
from filemover.engine.pipeline.prepare.deselected import is_deselected
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, NeedsOperator
from filemover.model import Item
from filemover.system.streams import drain
from filemover.text import names


class AwaitsCompanion(WaitsWithoutTimer):
    """A file that must travel with this one is not ready."""


def take(attempt: Attempt) -> None:
    """Make the files that travel with this one its members, or raise AwaitsCompanion."""
    context, transfer = attempt.context, attempt.transfer
    own = _by_name(context, transfer)
    if own and attempt.is_exposed:
        return  # Every destination must get the same files.
    # One transaction keeps another lead, such as a.tif beside a.pdf, from taking the same file.
    with attempt.batch.lazy_commit():
        chosen = _choose(context, transfer, own)
        if missing := next((path for path, member in chosen.items() if not member), None):
            name = names.split(missing)[1]
            raise AwaitsCompanion(f"{name}, which travels with it, is not ready yet")
        members = list(filter(None, chosen.values()))
        outdated = [each.transfer for each in own.values() if each not in members]
        context.journal.members.remove(outdated)
        context.journal.transfers.wake(outdated, time.time())
        context.journal.members.assign([each.transfer for each in members], transfer.id)


def read(attempt: Attempt) -> list[Item]:
    """Return the files that a lead has taken, or raise AwaitsCompanion."""
    context, transfer = attempt.context, attempt.transfer
    if attempt.deliveries:  # A crash may have come before the last attempt's end.
        with attempt.batch.lazy_commit():
            forget_unsent(attempt)
    sent = parts.sent(attempt.deliveries.values())
    if transfer.resend_of:
        original = context.journal.transfers.original(transfer)
        is_pair = context.rule.companions or sent  # Without `with`, each file is resent alone.
        return taken_by(attempt, original.id, transfer) if original and is_pair else []
    # All destinations must get the versions that have gone out, here or under another rule.
    items = []
    for member in _members(context, transfer.id):
        companion = _transfer_of(attempt, member)
        name = comparable(names.split(companion.path)[1])
        item = _read(attempt, member)
        if sent.get(name, item.member) != item.member:
            reading.leave_out(attempt.batch, [member.transfer])
            continue
        items.append(item)
        sent.pop(name, None)
    lacking = sorted(sent.values()) if context.rule.companions else []
    return [*items, *(_lost(attempt, each, None, "it has changed") for each in lacking)]


def release_unless_exposed(lead: Attempt) -> None:
    """Free the companions of a file that is no lead any more, since an edit of `with`."""
    if (former := lead.context.journal.members.ids_of(lead.transfer.id)) and not lead.is_exposed:
        reading.leave_out(lead.batch, former)


def forget_unsent(lead: Attempt) -> None:
    """Take back each companion that was already at a destination which still lacks the lead.

    That file may belong to an earlier pair, and leave with it before the lead comes. Call it in a
    transaction.
    """
    journal, rows = lead.context.journal, list(lead.deliveries.values())
    served = {
        it.target for it in rows if it.may_have_arrived and (it.is_sidecar or not is_companions(it))
    }
    if unsent := [it for it in rows if it.verified == "already-there" and it.target not in served]:
        journal.deliveries.delete(unsent)
        journal.manifests.remove_unlisted(unsent)
        for each in unsent:
            del lead.deliveries[each.key]


def taken_by(attempt: Attempt, lead: int, parent: Transfer) -> list[Item]:
    """Return the companions that a lead has already taken and read."""
    return [_open(attempt, each, parent)[1] for each in _members(attempt.context, lead)]


def has_new_companions(context: RuleContext, lead: Transfer) -> bool:
    """Return True if all of a lead's companions are there, and it has yet to take one of them."""
    chosen = _choose(context, lead, _by_name(context, lead)).values()
    return all(chosen) and any(each and not each.parent for each in chosen)


def _members(context: RuleContext, lead: int) -> list[Member]:
    ids = context.journal.members.ids_of(lead).tolist()
    found = context.journal.members.of(ids)
    return [found[each] for each in ids if each in found]


def _by_name(context: RuleContext, lead: Transfer) -> dict[str, Member]:
    """Return a lead's companions by their present paths, which an edit of `from` can change."""
    members = _members(context, lead.id)
    return {comparable(file.path): member for file, member in _with_files(context, members)}


def _with_files(context: RuleContext, members: list[Member]) -> Iterator[tuple[Transfer, Member]]:
    by_id = {each.transfer: each for each in members}
    return ((it, by_id[it.id]) for it in context.journal.transfers.in_order(list(by_id)))


def _folder_of(context: RuleContext, file: Transfer) -> str:
    return names.split(present_source(context, file) or file.source)[0]


def _choose(
    context: RuleContext, lead: Transfer, own: dict[str, Member]
) -> dict[str, Member | None]:
    """Return the companion for each path. A newer version takes the place of one that it has."""
    paths = companion_paths(context.rule, lead)
    return {path: _free(context, lead, path) or own.get(comparable(path)) for path in paths}


def _free(context: RuleContext, lead: Transfer, wanted: str) -> Member | None:
    """Return the file of this name in any letter case, unless it is spelt like another lead."""
    name, rule, folder = comparable(wanted), context.rule, _folder_of(context, lead)
    # With a date in `from`, files in different folders have the same path.
    found = _with_files(context, context.journal.members.free(context.id, context.variables, name))
    free = {file.path: member for file, member in found if _folder_of(context, file) == folder}
    if not free or wanted in free:
        return free.get(wanted)
    if own := [path for path in free if _is_spelt_like(lead, path)]:
        return free[own[-1]]
    for other in context.journal.transfers.unfinished(context.id, lead_patterns(rule, [name])):
        if _folder_of(context, other) != folder:
            continue
        if other.path == wanted and other.has_source:
            return None  # The file of the lead's own spelling is there, and not ready yet.
        is_lead = other.has_source and not context.selection.is_companion(other.path)
        if is_lead and name in map(comparable, companion_paths(rule, other)):
            free = {path: it for path, it in free.items() if not _is_spelt_like(other, path)}
    return next(reversed(free.values()), None)


def _is_spelt_like(lead: Transfer, path: str) -> bool:
    return names.split_extension(names.split(lead.path)[1])[0] in names.split(path)[1]


def _transfer_of(lead: Attempt, member: Member) -> Transfer:
    transfer = lead.context.journal.transfers.get(member.transfer)
    assert transfer
    return transfer


def _open(lead: Attempt, member: Member, parent: Transfer) -> tuple[Attempt, Item]:
    transfer = _transfer_of(lead, member)
    # A pair that has begun to go out stays one, even if `with` changes or the rule is split.
    is_former = not lead.context.selection.is_companion(transfer.path)
    is_owed = (is_former or is_deselected(lead)) and lead.is_exposed
    attempt, item = reading.open_member(lead.batch, transfer, member.md5, parent, is_owed=is_owed)
    lead.transfer.restrict_mode(transfer.mode)
    if attempt.content.md5 is None:
        drain(item.open())
    part = part_name(transfer, attempt.content.md5)
    lead.companion_times = {**lead.companion_times, part: transfer.mtime}
    return attempt, item._replace(member=part)


def in_publishing_order(staged: list[Copy]) -> list[Copy]:
    """Put recovered companions before their leads, and withdraw a lead that lacks one."""
    going = {id(copy.delivery) for copy in staged}
    lacking = {
        (attempt, row.target)
        for attempt in {copy.attempt for copy in staged}
        for row in attempt.deliveries.values()
        if is_companions(row) and not (row.is_finished or id(row) in going)
    }
    for copy in staged:
        if (copy.attempt, copy.delivery.target) in lacking and not is_companions(copy.delivery):
            copy.delivery.withdraw()
    copies = (copy for copy in staged if copy.delivery.state != "staging")
    return sorted(copies, key=lambda copy: not is_companions(copy.delivery))


def _lost(lead: Attempt, part: str, size: int | None, cause: str) -> Item:
    """Return a companion that fails its pair at each destination that has yet to get it."""
    name = parts.file_name(part)
    error = NeedsOperator(
        f"a part of it has gone out, and {name} is no longer as it was: {cause}",
        "put that file back as it was, or skip this one and have both sent again",
    )
    path = names.join(names.split(lead.transfer.path)[0], name)
    return Item(path, partial(reading.unreadable, error), size, part)


def _read(lead: Attempt, member: Member) -> Item:
    """Read a companion, and record which version the lead delivers."""
    try:
        attempt, item = _open(lead, member, lead.transfer)
        if member.md5:  # It has been read before, and may have changed since.
            drain(item.open())
    except MoverError as error:
        if not reading.concerns_only_the_member(error, lead):
            raise
        transfer = _transfer_of(lead, member)
        name = names.split(transfer.path)[1]
        awaits = AwaitsCompanion(f"{name}, which travels with it, is not ready: {error.cause}")
        if member.md5 and lead.is_exposed:
            return _lost(lead, part_name(transfer, member.md5), member.size, error.cause)
        reading.leave_out(lead.batch, [member.transfer])
        raise awaits from None
    with lead.batch.lazy_commit():
        lead.context.journal.members.note_read([reading.version_read(attempt)])
    return item
