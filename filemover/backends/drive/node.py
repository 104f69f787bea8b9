"""A file, folder, shortcut or native document, as Drive describes it."""

from collections.abc import Mapping
from datetime import datetime

from filemover.backends.google.exports import NATIVE
from filemover.backends.google.naming import segment
from filemover.backends.google.session import Json
from filemover.model import Entry
from filemover.text import names

FOLDER = NATIVE + "folder"
FIELDS = (
    "id,name,mimeType,parents,driveId,size,md5Checksum,createdTime,modifiedTime,trashed,"
    "explicitlyTrashed,appProperties,resourceKey,"
    "capabilities(canListChildren,canAddChildren,canTrashChildren,canTrash,canDelete)"
)
REPLACES = "replaces:"
"""The prefix of a private property that names the id of a file which this file replaces."""
REMOVAL = "removal"
"""A private property with the token of the removal that has trashed the file."""


class Node:
    def __init__(self, resource: Json, exports: Mapping[str, str]) -> None:
        self.id: str = resource["id"]
        self.parent: str = resource.get("parents", [""])[0]
        self.drive: str | None = resource.get("driveId")
        """The id of the shared drive that holds the file."""
        self.export = exports.get(resource["mimeType"])
        """The format in which a native document is read."""
        self.name = segment(resource["name"])
        if self.export and not self.name.lower().endswith(f".{self.export}"):
            self.name += f".{self.export}"
        self.is_folder: bool = resource["mimeType"] == FOLDER
        self.is_binary = not resource["mimeType"].startswith(NATIVE)
        self.has_content = self.is_binary or self.export is not None

        # A native document has a size too, but it is not that of its export.
        self.size = int(resource["size"]) if "size" in resource and not self.export else None
        self.md5: str | None = resource.get("md5Checksum")
        self.created: str = resource["createdTime"]
        self.modified: str = resource["modifiedTime"]
        # A file keeps its id when it is moved out of a rule's reach, so its parent counts too.
        self.place: str = f"{self.id}:{self.parent}:"
        self.stamp: str = self.place + (self.md5 or self.modified)

        self.trashed: bool = resource.get("trashed", False)
        self.explicitly_trashed: bool = resource.get("explicitlyTrashed", False)
        """True if the file was trashed by itself, and not only with its folder."""
        notes: dict[str, str] = resource.get("appProperties", {})
        self.replaces = {key.removeprefix(REPLACES) for key in notes if key.startswith(REPLACES)}
        self.removal = notes.get(REMOVAL, "")
        self.capabilities = {key for key, can in resource["capabilities"].items() if can}
        self.can_be_listed = "canListChildren" in self.capabilities

    def entry(self, folder: str) -> Entry:
        mtime = datetime.fromisoformat(self.modified).timestamp()
        return Entry(self.id, names.join(folder, self.name), self.size, mtime, self.stamp, self.md5)
