"""What the job log says about a delivery or a transfer, once it is committed."""

import time

from filemover.core.records import Transfer
from filemover.engine.pipeline.attempt import Attempt, Batch
from filemover.engine.pipeline.copies import Parcel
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


def settled(batch: Batch, parcels: list[Parcel]) -> None:
    if not parcels:
        return
    log, took = batch.route.log, round(time.monotonic() - batch.started, 3)
    lines = []
    for parcel in parcels:
        delivery, transfer = parcel.delivery, parcel.attempt.transfer
        if delivery.state == "left":
            cause = "the name is taken by other content"
            log.warning("left", id=transfer.id, file=transfer.path, to=str(parcel), cause=cause)
            continue
        lines.append(
            {
                "id": transfer.id,
                "file": transfer.path,
                "to": str(parcel),
                "size": delivery.size,
                "md5": delivery.md5,
                "verified": delivery.verified,
                "took": took,
            }
        )
    log.info_for_each(_EVENTS.get(parcels[0].delivery.role, "delivered"), lines)


def waiting(attempt: Attempt) -> None:
    transfer = attempt.transfer
    attempt.route.log.info("waiting", id=transfer.id, file=transfer.path, cause=transfer.cause)


def finished(attempt: Attempt) -> None:
    transfer, route = attempt.transfer, attempt.route
    assert transfer.outcome
    route.tally.outcomes[transfer.outcome] += 1
    route.tally.bytes_finished += transfer.size or 0
    if transfer.outcome in ("quarantined", "vanished", "superseded"):
        log = route.log.error if transfer.outcome == "quarantined" else route.log.warning
        log(transfer.outcome, id=transfer.id, file=transfer.path, cause=transfer.reason)
    elif transfer.outcome in ("empty", "skipped"):
        route.log.info(transfer.outcome, id=transfer.id, file=transfer.path)


def removed(batch: Batch) -> None:
    gone = [attempt.transfer for attempt in batch.attempts if attempt.has_removed_source]
    batch.route.log.info_for_each("removed", [{"id": each.id, "file": each.path} for each in gone])


def failed(attempt: Attempt) -> None:
    transfer, route = attempt.transfer, attempt.route
    about = {"id": transfer.id, "file": transfer.path}
    distinct = {each.error.cause: each for each in reversed(attempt.failures)}
    for step, destination, error in reversed(distinct.values()):
        if isinstance(error, NotReady | Stopping):
            continue
        target = route.targets.get(destination or "")
        details = {
            "step": step,
            "to": target.label if target else destination,
            "cause": error.cause,
            "remedy": error.remedy,
        }
        if isinstance(error, InDoubt):
            route.log.error("in_doubt", **about, **details, resolve=way_out(transfer))
        elif transfer.failures > route.rule.retries:
            route.log.error("failed", **about, **details, resolve=way_out(transfer))
        else:
            route.log.warning("retrying", **about, **details)
