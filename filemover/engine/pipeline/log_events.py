"""What the job log says about a delivery or a transfer, once it is committed."""

import time

from filemover.core.records import Transfer
from filemover.engine.pipeline.attempt import Attempt, Batch
from filemover.engine.pipeline.copies import Copy
from filemover.errors import InDoubt, NotReady, Stopping

_EVENTS = {"archive": "archived", "quarantine": "copied"}


def way_out(transfer: Transfer) -> str:
    """The commands that resolve a failed or doubtful transfer."""
    number = transfer.id
    if transfer.state == "in_doubt":
        return (
            f"if it happened: filemover skip --delivered {number}; if not: filemover retry {number}"
        )
    return f"filemover retry {number}, or give up: filemover skip {number}"


def settled(batch: Batch, copies: list[Copy]) -> None:
    if not copies:
        return
    log, took = batch.context.log, round(time.monotonic() - batch.started, 3)
    lines = []
    for copy in copies:
        delivery, transfer = copy.delivery, copy.attempt.transfer
        if delivery.state == "left":
            cause = "the name is taken by other content"
            log.warning("left", id=transfer.id, file=transfer.path, to=str(copy), cause=cause)
            continue
        lines.append(
            {
                "id": transfer.id,
                "file": transfer.path,
                "to": str(copy),
                "size": delivery.size,
                "md5": delivery.md5,
                "verified": delivery.verified,
                "took": took,
            }
        )
    log.info_for_each(_EVENTS.get(copies[0].delivery.role, "delivered"), lines)


def waiting(attempt: Attempt) -> None:
    transfer = attempt.transfer
    attempt.context.log.info("waiting", id=transfer.id, file=transfer.path, cause=transfer.cause)


def finished(attempt: Attempt) -> None:
    transfer, context = attempt.transfer, attempt.context
    assert transfer.outcome
    context.stats.outcomes[transfer.outcome] += 1
    context.stats.bytes_finished += transfer.size or 0
    if transfer.outcome in ("quarantined", "vanished", "superseded"):
        log = context.log.error if transfer.outcome == "quarantined" else context.log.warning
        log(transfer.outcome, id=transfer.id, file=transfer.path, cause=transfer.reason)
    elif transfer.outcome in ("empty", "skipped"):
        context.log.info(transfer.outcome, id=transfer.id, file=transfer.path)


def removed(batch: Batch) -> None:
    gone = [attempt.transfer for attempt in batch.attempts if attempt.has_removed_source]
    batch.context.log.info_for_each(
        "removed", [{"id": each.id, "file": each.path} for each in gone]
    )


def failed(attempt: Attempt) -> None:
    transfer, context = attempt.transfer, attempt.context
    about = {"id": transfer.id, "file": transfer.path}
    distinct = {each.error.cause: each for each in reversed(attempt.failures)}
    for step, destination, error in reversed(distinct.values()):
        if isinstance(error, NotReady | Stopping):
            continue
        target = context.targets.get(destination or "")
        details = {
            "step": step,
            "to": target.label if target else destination,
            "cause": error.cause,
            "remedy": error.remedy,
        }
        if isinstance(error, InDoubt):
            context.log.error("in_doubt", **about, **details, resolve=way_out(transfer))
        elif transfer.failures > context.rule.retries:
            context.log.error("failed", **about, **details, resolve=way_out(transfer))
        else:
            context.log.warning("retrying", **about, **details)
