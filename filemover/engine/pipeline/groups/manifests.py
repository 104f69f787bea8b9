"""Notes which deliveries await a manifest, and makes a manifest's file."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping

from filemover.core.delivery import Delivery
from filemover.core.records import ListedFile
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.groups import generated
from filemover.engine.pipeline.measuring import Measures
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import NeedsOperator
from filemover.model import CHUNK_SIZE, Item
from filemover.rules.location import Location
from filemover.rules.manifest import Manifest
from filemover.system.streams import blocks
from filemover.text import names
from filemover.text.templates import Template, Values


def note_delivered(context: RuleContext, deliveries: Iterable[Delivery]) -> None:
    """Have the next manifest list the outputs among these. Call it in a transaction."""
    outputs = (it for it in deliveries if it.role == "output" and it.state == "delivered")
    context.journal.manifests.add_inputs([it for it in outputs if it.target in context.manifests])


def skip_if_cleared(attempt: Attempt) -> bool:
    """End a manifest, and return True, if it would pass for the list of a later run's files."""
    transfer = attempt.transfer
    is_first = transfer.origin == "manifest" and not transfer.resend_of
    if is_first and not attempt.context.journal.manifests.has_inputs(transfer.id):
        transfer.decide("skipped", "clear has removed the files that it lists")
    return bool(transfer.outcome)


def targets_of(attempt: Attempt) -> list[Target]:
    """Return the one target of a manifest, unless an edit or `resend --to` says otherwise."""
    transfer = attempt.transfer
    target = attempt.context.manifests.get(transfer.key) if transfer.origin == "manifest" else None
    return [target] if target and transfer.resend_to in ("", str(target.options.path)) else []


def make(attempt: Attempt) -> Item | None:
    """Return the manifest as an item, or None if its destination no longer asks for one."""
    context, transfer = attempt.context, attempt.transfer
    destination = context.targets.get(transfer.key)
    if not (destination and (manifest := destination.options.manifest)):
        return None
    values = context.values_of(transfer)
    name = transfer.path if attempt.is_exposed else manifest.name.render(values)
    lines = _Lines(attempt, destination, manifest, values)
    made = generated.write(attempt, name, blocks(map(names.to_bytes, lines), CHUNK_SIZE))
    return generated.use(attempt, name, made.size, made.md5, lines.mode)


class _Lines:
    def __init__(
        self, attempt: Attempt, destination: Target, manifest: Manifest, values: Values
    ) -> None:
        self._context = attempt.context
        self._journal = journal = attempt.context.journal
        self._id = (journal.transfers.original(attempt.transfer) or attempt.transfer).id
        self._manifest = manifest
        self._values = values
        self._location = location = destination.options.path
        self._folders = location.folder(values), location.root
        texts = (manifest.header, manifest.line, manifest.footer)
        self._line_end = "\r\n" if any("\r\n" in str(each) for each in texts) else "\n"
        self.mode: int | None = None
        """Lets nobody read the manifest who cannot read each file that it has listed so far."""

    def __iter__(self) -> Iterator[str]:
        manifest, totals = self._manifest, dict.fromkeys(("files", "size", "lines"), 0)
        for file in self._files() if manifest.header or manifest.footer else ():
            totals["files"] += 1
            totals["size"] += file.size
            totals["lines"] += file.lines or 0
        if manifest.header:
            yield self._fill(manifest.header, totals)
        elif not manifest.line:
            yield self._row("name", "size", "md5")
        for file in self._files():
            if manifest.line:
                yield self._fill(manifest.line, file._asdict(), self._cell(file.name))
            else:
                yield self._row(file.name, file.size, file.md5)
        if manifest.footer:
            yield self._fill(manifest.footer, totals)

    def _fill(self, template: Template, fields: Mapping[str, object], name: str = "") -> str:
        extra = {**self._values.extra, **{key: str(value) for key, value in fields.items()}}
        values = self._values._replace(extra=extra)
        parts = (
            part if isinstance(part, str) else name if part.name == "name" else part.fill(values)
            for part in template.parts
        )
        return "".join(parts).removesuffix("\n").removesuffix("\r") + self._line_end

    def _cell(self, name: str) -> str:
        """Return a name as it goes into `line`, where it must not start a new field or line."""
        line, name = str(self._manifest.line), names.printable(name)
        if '"{name}"' in line:
            return name.replace('"', '""')
        is_split = any(each in line and each in name for each in ",;|")
        return '"' + name.replace('"', '""') + '"' if is_split else name

    def _row(self, *cells: object) -> str:
        row = io.StringIO()
        csv.writer(row).writerow(cells)
        return row.getvalue().removesuffix("\r\n") + self._line_end

    def _files(self) -> Iterator[ListedFile]:
        journal, listed_bundles = self._journal, set()
        for delivery in journal.manifests.inputs_of(self._id):
            transfer = journal.transfers.get(delivery.transfer)
            # A copy can be more private than its source, as when it has been decrypted.
            copy_mode = int(delivery.measures["mode"], 8) if "mode" in delivery.measures else None
            for mode in (transfer.mode if transfer else None, copy_mode):
                if mode is not None:
                    self.mode = (self.mode or 0o666) & (mode | 0o600)
            if not (transfer and transfer.origin == "bundle"):
                yield self._measured(self._listed(delivery))
            elif transfer.id not in listed_bundles:
                listed_bundles.add(transfer.id)
                yield from map(self._measured, journal.bundle_entries.of(transfer.id))

    def _listed(self, delivery: Delivery) -> ListedFile:
        below = (names.below(folder, delivery.path) for folder in self._folders)
        name = next(filter(None, below), None) or self._respelt_name(delivery)
        values = delivery.measures
        if not self._manifest.measures <= values.keys():
            values = self._measure_copy(delivery)
        lines = int(values["lines"]) if "lines" in values else None
        return ListedFile(name, delivery.size or 0, delivery.md5 or "", values.get("sha256"), lines)

    def _respelt_name(self, delivery: Delivery) -> str:
        """Return the name of a file that went under another spelling of the destination."""
        places = self._context.engine.places
        if delivery.connection not in self._context.engine.pools:
            return delivery.path
        copy = places.of(Location(delivery.connection, delivery.path))
        return places.below(places.of(self._location), copy) or delivery.path

    def _measure_copy(self, delivery: Delivery) -> dict[str, str]:
        """Read a file that was delivered before the manifest asked for these measures."""
        measures = Measures([*self._manifest.measures, "md5"])
        with self._context.pool(delivery.connection).source() as source:
            for chunk in source.read(entry) if (entry := source.stat(delivery.path)) else ():
                measures.add(chunk)
        return measures.values() if measures.values()["md5"] == delivery.md5 else {}

    def _measured(self, file: ListedFile) -> ListedFile:
        if unknown := [each for each in self._manifest.measures if getattr(file, each) is None]:
            raise NeedsOperator(
                f"{{{unknown[0]}}} is not known for {file.name}, as it went before that was added",
                "take that field out until this manifest has gone, or skip the manifest",
            )
        return file
