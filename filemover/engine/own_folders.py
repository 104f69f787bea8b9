"""Records the folders that filemover fills, so that no scan takes their files after an edit."""

import re

from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.journal.folders import FolderRecord
from filemover.rules.location import Location
from filemover.text import names
from filemover.text.names import printable


def note_own_folder(context: RuleContext, target: Target, path: str) -> bool:
    """Record the folder that a file goes to. Return True if all the target's files go there."""
    location, source = target.options.path, context.selection.root
    folder, place = location.root, context.engine.places.of(location)
    is_fixed = place != source
    if not is_fixed:
        # The target's path begins with a field, so only the subfolder that it makes is filemover's.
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
    """Return the shortest prefix of a path that cannot be one of a dated source's folders."""
    dated = context.rule.source.rest
    shapes = dated.pattern(re.escape).split("/") if dated else []
    parts = path.split("/")[:-1]
    for depth, part in enumerate(parts):
        if depth >= len(shapes) or not re.fullmatch(shapes[depth], part):
            return "/".join(parts[: depth + 1])
    return ""
