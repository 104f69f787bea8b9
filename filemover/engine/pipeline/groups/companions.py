"""`with`: a lead takes its companions as members, and delivers them before its own file."""

import time
from functools import partial

from filemover.core.delivery import Delivery
from filemover.core.records import Member
from filemover.core.transfer import Transfer
from filemover.engine.companion_names import companion_paths, comparable
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.groups import reading
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, NeedsOperator
from filemover.model import Item
from filemover.system.streams import drain
from filemover.text import names

_PART_MARK = "/"  # The name of no archive's member begins so.


class AwaitsCompanion(WaitsWithoutTimer):
    """A file that must travel with this one is not ready."""


def take(attempt: Attempt) -> None:
    """Make the files that travel with this one its members, or raise AwaitsCompanion."""
    context, transfer = attempt.context, attempt.transfer
    own = {each.name: each for each in _members(context, transfer.id)}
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
    if transfer.resend_of:
        original = context.journal.transfers.original(transfer)
        return taken_by(attempt, original.id, transfer) if original else []
    return [_read(attempt, each) for each in _members(context, transfer.id)]


def taken_by(attempt: Attempt, lead: int, parent: Transfer) -> list[Item]:
    """Return the companions that a lead has already taken and read."""
    return [_open(attempt, each, parent)[1] for each in _members(attempt.context, lead)]


def has_new_companions(context: RuleContext, lead: Transfer) -> bool:
    """Return True if all of a lead's companions are there, and it has yet to take one of them."""
    own = {each.name: each for each in _members(context, lead.id)}
    chosen = _choose(context, lead, own).values()
    return all(chosen) and any(each and not each.parent for each in chosen)


def _members(context: RuleContext, lead: int) -> list[Member]:
    ids = context.journal.members.ids_of(lead).tolist()
    found = context.journal.members.of(ids)
    return [found[each] for each in ids if each in found]


def _choose(
    context: RuleContext, lead: Transfer, own: dict[str, Member]
) -> dict[str, Member | None]:
    """Return the companion for each path. A newer version takes the place of one that it has."""
    free = partial(context.journal.members.free, context.id)
    paths = companion_paths(context.rule, lead)
    return {path: free(comparable(path)) or own.get(comparable(path)) for path in paths}


def _transfer_of(lead: Attempt, member: Member) -> Transfer:
    transfer = lead.context.journal.transfers.get(member.transfer)
    assert transfer
    return transfer


def _open(lead: Attempt, member: Member, parent: Transfer) -> tuple[Attempt, Item]:
    transfer = _transfer_of(lead, member)
    attempt, item = reading.open_member(lead.batch, transfer, member.md5, parent)
    lead.transfer.restrict_mode(transfer.mode)
    if attempt.content.md5 is None:
        drain(item.open())
    part = part_name(transfer, attempt.content.md5)
    lead.companion_times = {**lead.companion_times, part: transfer.mtime}
    return attempt, item._replace(member=part)


def part_name(companion: Transfer, md5: str | None) -> str:
    """Return the `member` of a companion's outputs. The MD5 tells one version from the next."""
    return f"{_PART_MARK}{md5}:{names.split(companion.path)[1]}"


def in_publishing_order(staged: list[Copy]) -> list[Copy]:
    """Put recovered companions before their leads, and withdraw a lead that lacks one."""
    going = {id(copy.delivery) for copy in staged}
    for lead in (copy for copy in staged if not is_companions(copy.delivery)):
        rows = lead.attempt.deliveries.values()
        beside = (it for it in rows if is_companions(it) and it.target == lead.delivery.target)
        if not all(each.is_finished or id(each) in going for each in beside):
            lead.delivery.withdraw()
    copies = (copy for copy in staged if copy.delivery.state != "staging")
    return sorted(copies, key=lambda copy: not is_companions(copy.delivery))


def is_companions(delivery: Delivery) -> bool:
    return delivery.member.startswith(_PART_MARK)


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
            lost = NeedsOperator(
                f"a part of it has gone out, and {name} is no longer as it was: {error.cause}",
                "put that file back as it was, or skip this one and have both sent again",
            )
            content = partial(reading.unreadable, lost)
            return Item(transfer.path, content, member.size, part_name(transfer, member.md5))
        reading.leave_out(lead.batch, [member.transfer])
        raise awaits from None
    with lead.batch.lazy_commit():
        lead.context.journal.members.note_read([reading.version_read(attempt)])
    return item
