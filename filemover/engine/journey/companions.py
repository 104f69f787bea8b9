"""The marker and checksum files that come with a source: `wait_for` and `verify_against`."""

import hashlib
from contextlib import closing

from filemover import names
from filemover.engine.content import SourceContent
from filemover.engine.journey.attempt import Attempt
from filemover.engine.journey.checksums import digest_for
from filemover.errors import BadContent, NeedsOperator, NotReady, SourceChanged
from filemover.model import Entry, Item

_LARGEST_CHECKSUM_FILE = 16 * 2**20
_ALGORITHMS = {32: "md5", 64: "sha256"}


class AwaitsCompanion(NotReady):
    """No timer helps. The next scan or event looks again."""


def wait_for_all(attempt: Attempt) -> None:
    rule = attempt.route.rule
    for template in rule.companions:
        name = names.confined(template.render(attempt.values(attempt.item)))
        with attempt.content.pool.source() as source:
            entry = source.stat(names.join(names.split(attempt.transfer.source)[0], name))
        if entry is None:
            raise AwaitsCompanion(f"{name} is not there yet")
        attempt.companions.append(entry)
    if rule.wait_for:
        _spend_marker(attempt, attempt.companions[0])
    if rule.verify_against:
        _verify(attempt, attempt.companions[-1])


def _spend_marker(attempt: Attempt, marker: Entry) -> None:
    transfer = attempt.transfer
    if marker.stamp == transfer.spent_marker:
        name = names.split(marker.path)[1]
        raise AwaitsCompanion(f"{name} is still the one that came with the version before")
    # A marker follows its file, so it is this version's only if the file has not changed since.
    with attempt.content.pool.source() as source:
        now = source.stat(transfer.source, transfer.key)
    if now is None or now.stamp != transfer.stamp:
        raise SourceChanged(f"{transfer.source} has changed")
    transfer.marker = marker.stamp


def as_items(attempt: Attempt) -> list[Item]:
    """For the archive or the quarantine. They are spooled, as that may be on their connection."""
    folder = names.split(attempt.item.path)[0]
    items = []
    for entry in attempt.companions:
        name = names.split(entry.path)[1]
        item = Item(names.join(folder, name), _content(attempt, entry).open, entry.size, name)
        attempt.spool(item)
        items.append(attempt.via_spool(item))
    return items


def _content(attempt: Attempt, entry: Entry) -> SourceContent:
    return SourceContent(attempt.route, attempt.content.pool, entry, None)


def _verify(attempt: Attempt, checksums: Entry) -> None:
    label, name = names.split(checksums.path)[1], names.split(attempt.transfer.source)[1]
    if (checksums.size or 0) > _LARGEST_CHECKSUM_FILE:
        raise NeedsOperator(f"{label} is over 16 MiB", "name a checksum file in verify_against")
    if checksums.size == 0:
        raise AwaitsCompanion(f"{label} is still empty")
    expected = digest_for(name, b"".join(_content(attempt, checksums).open()))
    if expected is None:
        raise NeedsOperator(
            f"{label} has no MD5 or SHA-256 for {name}", "write it with md5sum or sha256sum"
        )
    attempt.fetch()
    digest = hashlib.new(_ALGORITHMS[len(expected)], usedforsecurity=False)
    with closing(attempt.content.open()) as chunks:
        for chunk in chunks:
            digest.update(chunk)
    if digest.hexdigest() == expected:
        return
    # Both times are by the source's clock.
    if checksums.mtime < attempt.transfer.mtime:
        raise AwaitsCompanion(f"{label} does not fit, and is older than the file")
    kind = BadContent if attempt.route.quarantine else NeedsOperator
    raise kind(
        f"its checksum is {digest.hexdigest()}, but {label} says {expected}",
        "have both files sent again",
    )
