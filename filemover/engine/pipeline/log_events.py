"""Logs what has happened to a delivery or a transfer, once that is committed."""

import time

from filemover.core.transfer import Transfer
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import InDoubt, NotReady, Stopping

_EVENTS = {"archive": "archived", "quarantine": "copied"}
_LINES_AT_ONCE = 1000  # A zip can have 100,000 members.


def advice(transfer: Transfer) -> str:
    """Return the commands with which an operator resolves a failed or doubtful transfer."""
    number = transfer.id
    if transfer.state == "in_doubt":
        return (
            f"if it happened: filemover skip --delivered {number}; if not: filemover retry {number}"
        )
    return f"filemover retry {number}, or give up: filemover skip {number}"


def finished_deliveries(batch: Batch, copies: list[Copy]) -> None:
    if not copies:
        return
    log, took = batch.context.log, round(time.monotonic() - batch.started, 3)
    event, lines = _EVENTS.get(copies[0].delivery.role, "delivered"), []
    for copy in copies:
        delivery, line = copy.delivery, copy.attempt.about
        line["to"] = str(copy)
        if delivery.state == "left":
            log.warning("left", **line, cause="the name is taken by other content")
        else:
            line.update(size=delivery.size, md5=delivery.md5, verified=delivery.verified, took=took)
            lines.append(line)
        if len(lines) == _LINES_AT_ONCE:
            log.info_for_each(event, lines)
            lines = []
    log.info_for_each(event, lines)


def _waiting(attempt: Attempt) -> None:
    attempt.context.log.info("waiting", **attempt.about, cause=attempt.transfer.cause)


def _finished(attempt: Attempt) -> None:
    transfer, context = attempt.transfer, attempt.context
    assert transfer.outcome
    if not transfer.is_generated:  # A bundle's members are counted.
        context.stats.outcomes[transfer.outcome] += 1
        context.stats.bytes_finished += transfer.size or 0
    if transfer.outcome in ("quarantined", "vanished", "superseded"):
        log = context.log.error if transfer.outcome == "quarantined" else context.log.warning
        log(transfer.outcome, **attempt.about, cause=transfer.reason)
    elif transfer.outcome == "left" and attempt.parent:  # It has no delivery that would say so.
        context.log.warning("left", **attempt.about, cause=transfer.reason)
    elif transfer.outcome in ("empty", "skipped", "duplicate"):
        about = attempt.about | ({"cause": transfer.reason} if transfer.reason else {})
        context.log.info(transfer.outcome, **about)


def members(batch: Batch, attempts: list[Attempt]) -> None:
    """Log the files that have begun to wait for a parent, and those that a bundle has delivered."""
    waiting = [
        it for it in attempts if not (it.transfer.outcome or (batch.woken and it.is_companion))
    ]
    bundled = [
        it.about | {"bundle": it.parent.id}
        for it in attempts
        if it.transfer.outcome == "delivered" and it.parent and it.parent.origin == "bundle"
    ]
    log = batch.context.log
    log.info_for_each("waiting", [it.about | {"cause": it.transfer.cause} for it in waiting])
    log.info_for_each("bundled", bundled)


def _failed(attempt: Attempt) -> None:
    transfer, context, about = attempt.transfer, attempt.context, attempt.about
    distinct = {each.error.cause: each for each in reversed(attempt.failures)}
    for step, target_id, error in reversed(distinct.values()):
        if isinstance(error, NotReady | Stopping):
            continue
        target = context.targets.get(target_id or "")
        to = target.label if target else target_id
        details = {**about, "step": step, "to": to, "cause": error.cause, "remedy": error.remedy}
        if isinstance(error, InDoubt):
            context.log.error("in_doubt", **details, resolve=advice(transfer))
        elif transfer.failures > context.rule.retries:
            context.log.error("failed", **details, resolve=advice(transfer))
        else:
            context.log.warning("retrying", **details)


ENDINGS = {"waiting": _waiting, "finished": _finished, "failed": _failed}
