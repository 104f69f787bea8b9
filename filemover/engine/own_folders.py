"""Records the folders that filemover fills, so that no scan takes their files after an edit."""

import re

from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.journal.folders import FolderRecord
from filemover.rules.location import Location
from filemover.text import names
from filemover.text.names import printable


def note_own_folder(context: RuleContext, target: Target, path: str) -> bool:
    """Record the target's folder for a file. Return True if that holds for all its files."""
    location, source = target.options.path, context.selection.root
    folder, place = location.root, context.engine.places.of(location)
    is_fixed = place != source
    if not is_fixed:
        # Its path begins with a field, so only the subfolders that it makes are filemover's.
        if not (subfolder := _own_subfolder(context, names.below(folder, path) or "")):
            return False
        folder = names.join(folder, subfolder)
        place = context.engine.places.of(Location(location.connection, folder))
    is_in_source = place.address == source.address and names.below(source.path, place.path)
    if is_in_source or target.role != "output":
        spellings = map(printable, (folder, place.address, place.path))
        context.note_folder(FolderRecord(context.id, target.role, location.connection, *spellings))
    return is_fixed


def _own_subfolder(context: RuleContext, path: str) -> str:
    """Return the shortest start of a path that cannot lead to a dated source's own folders."""
    dated = context.rule.source.rest
    shapes = dated.pattern(re.escape).split("/") if dated else []
    parts = path.split("/")[:-1]
    for depth, part in enumerate(parts):
        if depth >= len(shapes) or not re.fullmatch(shapes[depth], part):
            return "/".join(parts[: depth + 1])
    return ""
