"""Records the folders that filemover fills, so that no scan takes their files after an edit."""

from filemover import names
from filemover.engine.route import Route
from filemover.engine.targets import Target
from filemover.journal.folders import FolderRecord
from filemover.names import printable
from filemover.rules.location import Location


def note_own_folder(route: Route, target: Target, path: str) -> bool:
    """Record the target's folder for a file. Return True if that holds for all its files."""
    location, source = target.options.path, route.selection.root
    folder, is_fixed = location.root, True
    place = route.engine.places.of(location)
    if place == source:
        # Its path begins with a field, so only the subfolders that it makes are filemover's.
        first, slash, _ = (names.below(folder, path) or "").partition("/")
        folder, is_fixed = names.join(folder, first if slash else ""), False
        place = route.engine.places.of(Location(location.connection, folder))
    is_in_source = place.address == source.address and names.below(source.path, place.path)
    if place != source and (is_in_source or target.role != "output"):
        spellings = map(printable, (folder, place.address, place.path))
        route.note_folder(FolderRecord(route.id, target.role, location.connection, *spellings))
    return is_fixed
