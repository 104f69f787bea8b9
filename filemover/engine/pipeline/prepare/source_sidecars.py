"""The marker and checksum files that come with a source: `wait_for` and `verify_against`."""

from filemover.engine.content import SourceContent
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Sidecar
from filemover.engine.pipeline.checksums import ALGORITHMS, Checksums, hex_digest
from filemover.engine.pipeline.only_copy import may_be_served_once
from filemover.engine.pipeline.spool import write_item
from filemover.engine.sidecar_paths import marker_stamp, sidecar_path
from filemover.engine.targets import Target
from filemover.errors import BadContent, NeedsOperator, NotReady, SourceChanged
from filemover.model import Entry, Item
from filemover.text import names
from filemover.text.templates import Template

NOT_THERE = "is not there yet"

_LARGEST_CHECKSUM_FILE = 16 * 2**20
_CLOCK_TOLERANCE = 60.0


class WaitsWithoutTimer(NotReady):
    """A wait that no timer ends. The next scan or event makes the transfer due."""


def wait_for_all(attempt: Attempt) -> None:
    """Collect and check the source's sidecars. Raise AwaitsSidecar if any has yet to come."""
    context, rule = attempt.context, attempt.context.rule
    if context.selection.is_sidecar(attempt.transfer.path):
        _check_sidecar_as_data(attempt)
        return
    for template in rule.sidecars:
        entry = _stat(attempt, template)
        if entry is None and _has_had_all(attempt):
            attempt.sidecars.clear()
            collect_present(attempt)
            return
        if entry is None:
            raise WaitsWithoutTimer(f"{names.split(_path(attempt, template))[1]} {NOT_THERE}")
        attempt.sidecars.append(entry)
    if rule.wait_for:
        _use_marker(attempt, attempt.sidecars[0])
    if rule.verify_against:
        _verify(attempt, rule.verify_against, attempt.sidecars[-1])


def _has_had_all(attempt: Attempt) -> bool:
    """Return True if this version was read after its sidecars had come. They may be gone since."""
    transfer, rule = attempt.transfer, attempt.context.rule
    is_checked = not rule.verify_against or transfer.readiness == "verified"
    return bool(transfer.md5 and is_checked and (transfer.marker or not rule.wait_for))


def collect_present(attempt: Attempt) -> None:
    """Find the sidecars that are there, so that they are archived, and await none."""
    if not attempt.context.selection.is_sidecar(attempt.transfer.path):
        found = (_stat(attempt, template) for template in attempt.context.rule.sidecars)
        attempt.sidecars.extend(filter(None, found))


def _check_sidecar_as_data(attempt: Attempt) -> None:
    """Verify a marker that is also data. It has no marker itself, but may have a checksum file."""
    template = attempt.context.rule.verify_against
    if template and template.uses("name", "source.name") and (entry := _stat(attempt, template)):
        attempt.sidecars.append(entry)
        _verify(attempt, template, entry)
    attempt.transfer.note_verified()


def _path(attempt: Attempt, template: Template) -> str:
    transfer, now = attempt.transfer, attempt.values(attempt.item).now
    return sidecar_path(attempt.context.rule, template, transfer.entry, transfer.path, now)


def _stat(attempt: Attempt, template: Template) -> Entry | None:
    return attempt.content.pool.stat(_path(attempt, template))


def _use_marker(attempt: Attempt, marker: Entry) -> None:
    """Assign the marker to this version, or raise if it belongs to another version."""
    transfer = attempt.transfer
    if marker_stamp(marker) == transfer.previous_marker or _came_with_earlier_file(attempt, marker):
        name = names.split(marker.path)[1]
        raise WaitsWithoutTimer(f"{name} is still the one that came with the version before")
    # A marker follows its file, so it is this version's only if the file has not changed since.
    now = attempt.content.pool.stat(transfer.source, transfer.key)
    if now is None or now.stamp != transfer.stamp:
        raise SourceChanged(f"{transfer.source} has changed")
    transfer.note_settled(marker_stamp(marker))


def _came_with_earlier_file(attempt: Attempt, marker: Entry) -> bool:
    """Return True if an earlier file of this name had the marker."""
    journal, rule, transfer = attempt.context.journal, attempt.context.id, attempt.transfer
    if journal.transfers.has_used_marker(transfer, marker_stamp(marker)):
        return True
    return may_be_served_once(attempt.content.pool) and journal.transfers.has_rescued_with_marker(
        rule, str(journal.rescued), transfer.path, marker_stamp(marker)
    )


def claim_marker(attempt: Attempt, newer: Entry, now: float) -> None:
    """Give the transfer a marker that was written after its version and before the `newer` one.

    That marker then does not count for the newer version, which may be half written.
    """
    template, transfer = attempt.context.rule.wait_for, attempt.transfer
    if not template or attempt.context.selection.is_sidecar(transfer.path):
        return
    marker = _stat(attempt, template)
    if not marker or marker_stamp(marker) == transfer.previous_marker:
        return
    is_misdated = newer.mtime > now + _CLOCK_TOLERANCE >= marker.mtime
    came_later = (marker.changed_at or 0) > (newer.changed_at or 0)
    # `skip --all` may have passed over an earlier version, whose marker is older still.
    is_its_own = transfer.mtime <= marker.mtime or transfer.outcome == "skipped"
    if is_its_own and marker.mtime < newer.mtime and not (is_misdated or came_later):
        transfer.note_settled(marker_stamp(marker))


def with_source(attempt: Attempt, target: Target) -> list[Item]:
    """Return the source and its sidecars, but no shared sidecar that the target has already."""
    items = [attempt.item]
    if attempt.sidecars and not attempt.context.destinations:
        attempt.fetch_if_only_copy()  # A marker that is served only once must not go first.
    for entry in attempt.sidecars:
        sidecar, item = _read(attempt, entry)
        if _is_shared(attempt, entry):
            is_own = (target.id, item.member, target.role) in attempt.deliveries
            is_planned = target.id in sidecar.copied_to
            if not is_own and (is_planned or _is_copied(attempt, entry, target)):
                continue
            sidecar.copied_to.add(target.id)
        items.append(item)
    return items


def any_shared_missing(attempts: list[Attempt], target: Target) -> bool:
    """Return True if the target has yet to get a sidecar that several files share."""
    for attempt in (each for each in attempts if each.sidecars):
        with attempt.doing("deliver", target.id):
            shared = (each for each in attempt.sidecars if _is_shared(attempt, each))
            if not all(_is_copied(attempt, each, target) for each in shared):
                return True
    return False


def _is_copied(attempt: Attempt, entry: Entry, target: Target) -> bool:
    sidecar, item = _read(attempt, entry)
    deliveries, md5 = attempt.context.journal.deliveries, sidecar.content.md5 or ""
    return deliveries.has_sidecar(attempt.context.id, target.id, item.member, md5)


def _is_shared(attempt: Attempt, entry: Entry) -> bool:
    templates = attempt.context.rule.sidecars
    return any(not it.is_named_for_file and _path(attempt, it) == entry.path for it in templates)


def _read(attempt: Attempt, entry: Entry) -> tuple[Sidecar, Item]:
    """Spool a sidecar, since it may change meanwhile, or be archived on its own connection."""
    content = SourceContent(attempt.context, attempt.content.pool, entry, None)
    sidecar = attempt.batch.sidecars.setdefault((entry.path, entry.stamp), Sidecar(content))
    name = names.split(entry.path)[1]
    path = names.join(names.split(attempt.item.path)[0], name)
    item = Item(path, sidecar.content.open, entry.size, name)
    sidecar.content.spooled = attempt.batch.spool.copy_of(item, write_item)
    return sidecar, item


def _expected(attempt: Attempt, template: Template, entry: Entry) -> set[str]:
    label, name = names.split(entry.path)[1], names.split(attempt.transfer.source)[1]
    if (entry.size or 0) > _LARGEST_CHECKSUM_FILE:
        raise NeedsOperator(f"{label} is over 16 MiB", "name a checksum file in verify_against")
    if entry.size == 0:
        raise WaitsWithoutTimer(f"{label} is still empty")
    sidecar, item = _read(attempt, entry)
    checksums = sidecar.checksums or Checksums(b"".join(item.open()))
    sidecar.checksums = checksums if not template.is_named_for_file else None
    if expected := checksums.of(name, template):
        return expected
    if checksums.is_empty or template.uses("name", "source.name"):
        raise NeedsOperator(
            f"{label} has no MD5 or SHA-256 for {name}", "write it with md5sum or sha256sum"
        )
    raise WaitsWithoutTimer(f"{label} does not list it yet")


def _verify(attempt: Attempt, template: Template, checksums: Entry) -> None:
    expected, label = _expected(attempt, template, checksums), names.split(checksums.path)[1]
    attempt.fetch()
    digest = hex_digest(attempt.content.open(), ALGORITHMS[len(min(expected))])
    if digest in expected:
        attempt.transfer.note_verified()
        if attempt.has_download:
            attempt.content.note_in(attempt.transfer)
            with attempt.batch.lazy_commit():  # The checksum file may not be served again either.
                attempt.context.journal.transfers.save([attempt.transfer])
        return
    # Both times are by the source's clock.
    if checksums.mtime < attempt.transfer.mtime:
        raise WaitsWithoutTimer(f"{label} does not fit, and is older than the file")
    shared_list = _read(attempt, checksums)[0].checksums
    if shared_list and shared_list.has_only_in_another_case(
        names.split(attempt.transfer.source)[1]
    ):
        # That line may be for another file, so this one is not known to be bad.
        raise NeedsOperator(
            f"{label} lists it only in another letter case, and with another checksum",
            "add the file to the list, or have both sent again",
        )
    kind = BadContent if attempt.context.quarantine else NeedsOperator
    raise kind(
        f"its checksum is {digest}, but {label} says {' or '.join(sorted(expected))}",
        "have both files sent again",
    )
