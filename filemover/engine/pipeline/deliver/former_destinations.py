"""Passes a delivered output on, when an edit has given its file to another destination."""

from filemover.core.delivery import Delivery, Role
from filemover.engine import redirection
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.targets import Target
from filemover.model import Item

_ROLES: tuple[Role, ...] = ("output", "checksum", "marker")


def pass_on(attempt: Attempt, outputs: list[Item]) -> None:
    """Give each output of a removed or changed destination to the one that now makes that file.

    That destination then writes the sidecars which are missing, and does not send the file again.
    """
    context, deliveries = attempt.context, attempt.deliveries
    targets = redirection.targets_of(context, attempt.transfer.resend_to)
    rows = {it.key: it for it in deliveries.values() if _is_from_earlier_rules(attempt, it)}
    former = sorted({each.target for each in rows.values()})
    for target in (each for each in targets if former and former != [each.id]):
        equivalents = context.equivalents.get(target.id, ())
        with attempt.doing("deliver", target.id):
            taken = (item for item in outputs if target.takes(item, attempt))
            for output, path in (each for it in taken for each in target.prepare(it, attempt)):
                for old in former:
                    row = rows.get((old, output.member, "output"))
                    if not row or (target.id, row.member, "output") in deliveries:
                        continue
                    is_same_name = (row.connection, row.path) == (target.connection, path)
                    if is_same_name or old in equivalents:
                        move(attempt, _with_sidecars(attempt, rows.pop(row.key), target), target.id)


def _is_from_earlier_rules(attempt: Attempt, row: Delivery) -> bool:
    record = attempt.context.records.get(row.target)
    is_edited = record is None or record.steps_since > (row.delivered_at or 0)
    return row.role == "output" and row.state == "delivered" and is_edited


def _with_sidecars(attempt: Attempt, output: Delivery, heir: Target) -> list[Delivery]:
    """Return the output and those of its finished sidecars that the heir has none of."""
    deliveries = attempt.deliveries
    rows = (deliveries.get((output.target, output.member, it)) for it in _ROLES)
    finished = (each for each in rows if each and each.is_finished)
    return [each for each in finished if (heir.id, each.member, each.role) not in deliveries]


def move(attempt: Attempt, rows: list[Delivery], target: str) -> None:
    """Make these deliveries another destination's."""
    journal = attempt.context.journal
    heirs = [each.inherited_by(each.transfer, each.rule, target) for each in rows]
    with attempt.batch.lazy_commit():
        journal.deliveries.delete(rows)
        journal.deliveries.save(heirs)
        journal.manifests.move_inputs([each for each in rows if each.role == "output"], target)
    for row, heir in zip(rows, heirs, strict=True):
        del attempt.deliveries[row.key]
        attempt.deliveries[heir.key] = heir
