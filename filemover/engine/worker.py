"""What every worker does: claim due transfers, process each batch, and release its claim.

The rules' threads, the second process, Procrastinate's jobs and the operator's commands all reach
the pipeline through this module.
"""

import os
import shutil
import time
from collections.abc import Sequence

from filemover.core.records import Claim
from filemover.engine import closing, pacing
from filemover.engine.pipeline import download, only_copy
from filemover.engine.pipeline.groups import generated
from filemover.engine.pipeline.process import process_batch
from filemover.engine.rule_context import RuleContext
from filemover.journal.claims import Candidate, Queue
from filemover.journal.journal import Journal


def claim_due(context: RuleContext, queue: Queue, *, batches: int, files: int) -> list[Claim]:
    """Claim up to `batches` batches of up to `files` due transfers each, for `process_claim`."""

    def divide(due: list[Candidate]) -> list[list[int]]:
        # This runs in the claim's transaction, so nothing starts once `pause` has returned.
        if due and context.restrictions.delay_of_work():
            return []
        return pacing.divide(due, batches, files)

    return context.journal.claims.take(queue, time.time(), batches * files, divide)


def process_claim(context: RuleContext, claim: Claim) -> None:
    """Process a claimed batch. If that raises, the claim is left for recovery to free."""
    try:
        process_batch(context, claim)
    finally:
        context.journal.claims.stop_working(claim.token)


def process_due(context: RuleContext, queue: Queue, *, batches: int = 1, files: int) -> set[int]:
    """Claim due batches and process them in this thread. Return the ids of their transfers."""
    claims = claim_due(context, queue, batches=batches, files=files)
    for claim in claims:
        process_claim(context, claim)
    return {transfer.id for claim in claims for transfer in claim.transfers}


def process_followers(context: RuleContext, ids: Sequence[int]) -> None:
    """Finish what these transfers have made due: their members, and then any manifest."""
    journal = context.journal
    generated.sweep(journal)
    parents = ids if context.has_groups else ()
    while parents := [each for parent in parents for each in journal.members.ids_of(parent)]:
        with journal.commit(durable=False):
            journal.transfers.wake(parents, time.time())
        _process_each(context, parents)
    if not context.restrictions.on_work(time.time()):
        _process_each(context, closing.close_manifests(context))


def _process_each(context: RuleContext, ids: Sequence[int]) -> None:
    size = context.batch_files
    for start in range(0, len(ids), size):
        process_due(context, context.queue_of(ids[start : start + size]), files=size)


def recover_claims(context: RuleContext) -> None:
    """Free the rule's transfers that dead workers had claimed."""
    if freed := context.journal.claims.recover(context.id):
        sweep_spool(context.journal)
        context.log.info("recovering", files=freed)


def sweep_spool(journal: Journal) -> None:
    """Remove what dead workers left. A batch's folder and receipts are named for its claim."""
    tokens = {name.partition(".")[0] for name in os.listdir(journal.spool)}
    for token in tokens - journal.claims.tokens():
        shutil.rmtree(journal.spool / token, ignore_errors=True)
        journal.receipts.close(token, has_ended=True)
    download.sweep(journal)
    only_copy.sweep(journal)
    generated.sweep(journal)
