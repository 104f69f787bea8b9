"""Closes a rule's bundles and manifests: one commit fixes what is in each, before it is made."""

import secrets
import time
from collections.abc import Iterator
from typing import NamedTuple

from filemover.core.transfer import Transfer
from filemover.engine.numbers import number_if_needed, work_time
from filemover.engine.rule_context import RuleContext
from filemover.rules.destination import Destination
from filemover.steps.bundle import Bundle
from filemover.text.templates import Template


class _OpenBundle(NamedTuple):
    """The bundle that a rule on an interval is gathering."""

    quiet_at: float
    closes_at: float


def _open_bundle(context: RuleContext) -> _OpenBundle | None:
    step, journal = context.rule.bundle, context.journal
    if not step or not (gathered := journal.members.gathered(context.id, context.variables)).files:
        return None
    last = max(gathered.last_joined, journal.transfers.last_found_of_waiting(context.id))
    # The clock may have been set back.
    quiet_at = last + step.quiet if last <= time.time() else 0.0
    return _OpenBundle(quiet_at, 0.0 if _is_full(step, gathered.files, gathered.size) else quiet_at)


def quiet_until(context: RuleContext) -> float | None:
    """Return when the open bundle of a rule on an interval closes, or None if it has no file."""
    bundle = _open_bundle(context)
    return bundle.closes_at if bundle else None


def close_if_quiet(context: RuleContext) -> bool:
    """Close the bundles of a rule on an interval that are due. Return True if there were any."""
    bundle, now = _open_bundle(context), time.time()
    if not bundle or bundle.closes_at > now:
        return False
    return _close_bundles(context, only_full=bundle.quiet_at > now)


def close_after_scan(context: RuleContext, scanned_at: float, *, has_scanned: bool) -> bool:
    """Bundle the files of a run, unless that is done. Return True if there were any.

    A file that is late waits for the next run, since a second bundle could need the same name.
    """
    step, journal = context.rule.bundle, context.journal
    if not step or not (gathered := journal.members.gathered(context.id, context.variables)).files:
        return False
    last = journal.transfers.last_bundle(context.id, context.variables)
    # Under `order`, a run's bundles are closed one by one.
    is_done = last and scanned_at <= last.found_at <= time.time()
    is_done = is_done and not (context.rule.order and step.has_limits)
    if is_done or (gathered.have_all_failed and not has_scanned):
        return False
    return _close_bundles(context, only_full=False)


def _is_full(step: Bundle, files: int, size: int) -> bool:
    return files >= (step.max_files or files + 1) or size >= (step.max_size or size + 1)


def _divided(step: Bundle, files: list[tuple[int, int]]) -> Iterator[tuple[list[int], int]]:
    """Yield the ids and the size of each bundle's files."""
    ids: list[int] = []
    total = 0
    for transfer, size in files:
        if ids and (len(ids) == step.max_files or total + size > (step.max_size or total + size)):
            yield ids, total
            ids, total = [], 0
        ids.append(transfer)
        total += size
    if ids:
        yield ids, total


def _close_bundles(context: RuleContext, *, only_full: bool) -> bool:
    rule, journal = context.rule, context.journal
    assert rule.bundle
    with journal.commit():
        last = journal.transfers.last_bundle(context.id, context.variables)
        if journal.claims.any_open(context.id, context.variables) or (
            rule.order and last and last.state != "done"
        ):
            return False
        files = journal.members.gathered_sizes(
            context.id, context.variables, rule.order or "oldest"
        )
        bundles = list(_divided(rule.bundle, files))
        if only_full and bundles and not _is_full(rule.bundle, len(bundles[-1][0]), bundles[-1][1]):
            del bundles[-1]
        lines = []
        for ids, size in bundles[:1] if rule.order else bundles:
            key, now = secrets.token_hex(6), work_time(context)
            found_at = _arrival_time(context, last, ids[-1])
            bundle = journal.transfers.add_generated(
                context.id, "bundle", key, size, found_at, context.variables.stored
            )
            bundle.set_time(now)
            number_if_needed(context, bundle)
            _name(context, bundle, rule.bundle.name)
            journal.members.assign(ids, bundle.id)
            lines.append({"id": bundle.id, "file": bundle.path, "files": len(ids), "size": size})
    context.log.info_for_each("bundling", lines)
    return bool(lines)


def _arrival_time(context: RuleContext, last: Transfer | None, newest_member: int) -> float:
    """Return when a bundle counts as found. Those that `order` closes one by one came together."""
    is_divided = context.rule.order and context.rule.bundle and context.rule.bundle.has_limits
    member = context.journal.transfers.get(newest_member) if is_divided else None
    now = time.time()  # The clock may have been set back since the last bundle.
    return last.found_at if last and member and member.found_at < last.found_at < now else now


def close_manifests(context: RuleContext) -> list[int]:
    """Add a manifest for each destination that has unlisted files, and return their ids."""
    journal, ids = context.journal, []
    for destination in context.destinations:
        if destination.options.manifest and journal.manifests.last_unlisted(
            context.id, destination.id, context.variables
        ):
            with journal.commit():
                ids += _close_manifest(context, destination.id, destination.options)
    return ids


def _close_manifest(context: RuleContext, target: str, options: Destination) -> list[int]:
    journal = context.journal
    assert options.manifest
    unlisted = context.id, target, context.variables
    last = journal.transfers.get(journal.manifests.last_unlisted(*unlisted) or 0)
    if not last or journal.claims.any_open(context.id, context.variables):
        return []
    manifest = journal.transfers.add_generated(
        context.id, "manifest", target, 0, time.time(), context.variables.stored
    )
    # A bundle's manifest shares its time and number, so that their names show that they belong
    # together, even if it is sent late or again.
    if last.origin == "bundle":
        manifest.number(last.seq, last.taken_at)
    else:
        manifest.set_time(work_time(context))
    number_if_needed(context, manifest)
    _name(context, manifest, options.manifest.name)
    journal.manifests.assign(*unlisted, manifest.id)
    return [manifest.id]


def _name(context: RuleContext, transfer: Transfer, name: Template) -> None:
    transfer.move("", transfer.key, "", name.render(context.values_of(transfer)))
    context.journal.transfers.save([transfer])
