"""A companion's outputs are deliveries of its lead. Their `member` begins with a *part name*."""

from collections.abc import Iterable
from typing import NamedTuple

from filemover.core.delivery import Delivery
from filemover.core.records import Member
from filemover.core.transfer import Transfer
from filemover.engine.companion_names import comparable
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.journal.journal import Journal
from filemover.journal.parents import Parents
from filemover.text import names

_MARK = "/"  # The name of no archive's member begins so.


def part_name(companion: Transfer, md5: str | None) -> str:
    """Return the `member` of a companion's outputs. The MD5 tells one version from the next."""
    return f"{_MARK}{md5}:{names.split(companion.path)[1]}"


def file_name(part: str) -> str:
    return part.partition(":")[2]


def is_companions(delivery: Delivery) -> bool:
    return delivery.member.startswith(_MARK)


def sent(deliveries: Iterable[Delivery]) -> dict[str, str]:
    """Return the part name of each companion that has begun to go out, by its comparable name."""
    rows = (each for each in deliveries if is_companions(each) and each.has_begun)
    found = {_MARK + each.member.split("/")[1] for each in rows}
    return {comparable(file_name(each)): each for each in found}


def is_begun_pair(journal: Journal, lead: Transfer) -> bool:
    """Return True if a transfer has companions, and anything of them or of it has gone out."""
    return bool(journal.members.ids_of(lead.id)) and Parents(journal.database).is_exposed(lead.id)


def _unowned(row: Delivery, token: str) -> Delivery:
    """Return what a delivery shows to a transfer that does not own its hidden copy."""
    if row.state == "staging":  # Some recipients have had it, and the others surely have not.
        row.use_upload(token, row.handle)
    return row if row.is_finished or row.state == "staging" else row.as_doubt(token)


class Group(NamedTuple):
    """The bundle or pair of one member."""

    member: Member
    parent: Transfer | None
    """The transfer that delivers the member, unless the history has forgotten it."""

    @property
    def lead(self) -> Transfer | None:
        """The member's lead, unless that has gone in a bundle."""
        return self.parent if self.parent and self.parent.origin != "bundle" else None


class Share(NamedTuple):
    """What a lead has done with one companion, as if that had gone on its own."""

    lead: Transfer
    member: Member
    deliveries: list[Delivery]
    after: dict[str, bool]
    """Whether `after` succeeded, for each output that it was started for."""

    def give_to(self, attempt: Attempt) -> None:
        """Let the file go on alone. Call it in the transaction that has saved its deliveries."""
        transfer, journal = attempt.transfer, attempt.context.journal
        attempt.become_version_of(self.member)
        if transfer.seq is None:
            transfer.number(self.lead.seq, self.lead.taken_at)
        journal.manifests.inherit(transfer.id, self.lead.id, attempt.context.manifests)
        program = min(journal.commands.programs(self.lead.id, "after"), default="")
        for name in self.after.keys() - journal.commands.of(transfer.id, "after").keys():
            journal.commands.start(transfer.id, "after", name, program)
            if self.after[name]:
                journal.commands.end(transfer.id, "after", name, succeeded=True)


def share_of(batch: Batch, companion: Transfer, member: Member, lead: Transfer) -> Share:
    journal, part = batch.context.journal, part_name(companion, member.md5)
    rows = [
        _unowned(each.parted_from_lead(companion.id, inner), batch.new_token())
        for each in journal.deliveries.of([lead.id])
        if each.may_have_arrived and (inner := names.below(part, each.member)) is not None
    ]
    runs = journal.commands.of(lead.id, "after").items()
    after = {inner: it for name, it in runs if (inner := names.below(part, name)) is not None}
    return Share(lead, member, rows, after)
