"""Removes the marker and checksum files of sources that are about to go.

They are removed first, since a leftover marker would release the next file of that name.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.remove.sharing import Sharing
from filemover.engine.rule_context import RuleContext
from filemover.engine.selection import Selection
from filemover.engine.sidecar_paths import sidecar_path
from filemover.errors import NotFound, SourceChanged
from filemover.model import Entry
from filemover.text import names
from filemover.text.templates import Template


class SidecarRemoval:
    """Removes the sidecars of one batch, and lists each folder at most once."""

    def __init__(self, context: RuleContext, attempts: Sequence[Attempt], sharing: Sharing) -> None:
        self._context = context
        self._attempts = attempts
        self._sharing = sharing
        self._needed: dict[str, dict[str, str]] = {}
        self.data_transfers: list[int] = []
        """The ids of the transfers that delivered a removed sidecar as data."""

    def remove(self, attempt: Attempt) -> bool:
        """Remove the source's sidecars that no other file needs. Return True if none stays."""
        all_gone = True
        templates = {path: template for template, path in self._paths_of(attempt)}
        for path, template in templates.items():
            is_own = template.uses("name", "source.name")
            is_needed = not is_own and path in self._still_needed(attempt)
            all_gone &= not is_needed and self._remove(attempt, path)
        return all_gone

    def waiting_for(self, attempt: Attempt) -> str | None:
        """Return the name of a file that has yet to go, and needs this source as its sidecar."""
        source = attempt.transfer.source
        is_sidecar = self._context.selection.is_anyones_sidecar(source)
        return self._still_needed(attempt).get(source) if is_sidecar else None

    def _paths_of(self, attempt: Attempt) -> Iterator[tuple[Template, str]]:
        transfer, ours = attempt.transfer, self._context.selection
        for selection in (ours, *(other for other, _ in ours.other_takers(transfer.source))):
            for template in selection.rule.sidecars:
                # A list of checksums may name files that have yet to arrive.
                is_used = template == selection.rule.wait_for or template.is_named_for_file
                # A marker that is also data can only have a checksum file as its sidecar.
                is_awaited = not selection.is_sidecar(transfer.source) or template.uses("name")
                if is_used and is_awaited:
                    yield template, _path(attempt, selection, template, transfer.entry)

    def _still_needed(self, attempt: Attempt) -> dict[str, str]:
        """Map each sidecar that must stay to a file in the folder that still waits for it."""
        folder = names.split(attempt.transfer.source)[0]
        if folder not in self._needed:
            going = {path for each in self._attempts for _, path in self._paths_of(each)}
            going |= {each.transfer.source for each in self._attempts}
            needed: dict[str, str] = {}
            for selection, spelling, entry in self._files_in(attempt, folder):
                paths = {_path(attempt, selection, each, entry) for each in selection.rule.sidecars}
                needs_more = (paths & going) - needed.keys() and not selection.is_sidecar(spelling)
                if needs_more and not self._is_past_waiting(selection, spelling, entry):
                    needed |= dict.fromkeys(paths, names.split(entry.path)[1])
            self._needed[folder] = needed
        return self._needed[folder]

    def _files_in(self, attempt: Attempt, folder: str) -> Iterator[tuple[Selection, str, Entry]]:
        """Yield each rule with sidecars, its spelling of a file's path, and that file's entry."""
        with attempt.content.pool.source() as source, suppress(NotFound):
            for entry in source.list(folder, False):
                if isinstance(entry, Entry):
                    for reader, spelling in self._context.selection.readers(entry.path):
                        if reader.sidecars:
                            yield reader, spelling, entry

    def _is_past_waiting(self, selection: Selection, spelling: str, entry: Entry) -> bool:
        context = self._context
        key = spelling if entry.key == entry.path else entry.key
        transfer = context.journal.transfers.latest(context.engine.rule_ids[selection.name], key)
        if not selection.could_take(spelling, context.selection):
            # A transfer that is held after a mistake in an edit still needs its marker.
            return transfer is None or bool(transfer.outcome)
        return bool(transfer and transfer.outcome and transfer.stamp == entry.stamp)

    def _is_only_named_like_one(self, file: Entry) -> bool:
        """Return True if the rules that have such sidecars do not see this file."""
        unseen = [
            self._sharing.is_only_ours(file, reader.rule.source.connection, spelling)
            for reader, spelling in self._context.selection.readers(file.path)
            if reader.is_sidecar(spelling)
        ]
        return bool(unseen) and all(unseen)

    def _remove(self, attempt: Attempt, path: str) -> bool:
        context, transfer = self._context, attempt.transfer
        with attempt.content.pool.store() as store:
            if not (sidecar := store.stat(path)):
                return True
            # A marker is written after its file. If the file is still ours, so is the marker.
            source = store.stat(transfer.source, transfer.key)
            is_same = source and source.stamp == transfer.stamp and not transfer.served_once
            if not source and attempt.content.pool.traits.ignores_case:
                source = store.stat(transfer.source)  # The marker may be that of `tax`, not `Tax`.
        if self._is_only_named_like_one(sidecar):  # This and the verdict need their own clients.
            return True
        verdict = self._sharing.of_sidecar(sidecar)
        if verdict.objection or (source and not is_same):
            return False
        with suppress(NotFound, SourceChanged):
            with attempt.content.pool.store() as store:
                attempt.batch.fence()
                store.delete(sidecar)
            self.data_transfers += self._sharing.gone_with(sidecar, verdict.transfers)
            shown = names.join(names.split(transfer.path)[0], names.split(path)[1])
            context.log.info("removed", id=transfer.id, file=shown, of=transfer.path)
        return True


def _path(attempt: Attempt, selection: Selection, template: Template, file: Entry) -> str:
    path = names.join(names.split(attempt.transfer.path)[0], names.split(file.path)[1])
    return sidecar_path(selection.rule, template, file, path, attempt.values(attempt.item).now)
