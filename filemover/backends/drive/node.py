"""A file, folder, shortcut or native document, as Drive describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from filemover.backends.google.exports import NATIVE
from filemover.backends.google.naming import segment
from filemover.backends.google.session import Json
from filemover.model import Entry
from filemover.text import names

FOLDER = NATIVE + "folder"
FIELDS = (
    "id,name,mimeType,parents,driveId,size,md5Checksum,createdTime,modifiedTime,trashed,"
    "explicitlyTrashed,appProperties,"
    "capabilities(canListChildren,canAddChildren,canTrashChildren,canTrash,canDelete)"
)
REPLACES = "replaces:"
"""With an id, a private property of a file that has taken that one's name."""
REMOVAL = "removal"
"""A private property with the token of the removal that has trashed the file."""


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    """Its segment in a path."""
    parent: str
    drive: str | None
    """The shared drive that holds it."""
    mime_type: str
    export: str | None
    """The format in which a native document is read."""
    size: int | None
    md5: str | None
    created: str
    modified: str
    trashed: bool
    explicitly_trashed: bool
    """It was trashed itself, and not only with its folder."""
    replaces: frozenset[str]
    removal: str
    capabilities: frozenset[str]

    @classmethod
    def parse(cls, resource: Json, exports: Mapping[str, str]) -> "Node":
        name = segment(resource["name"])
        export = exports.get(resource["mimeType"])
        if export and not name.lower().endswith(f".{export}"):
            name += f".{export}"
        notes = resource.get("appProperties", {})
        return cls(
            id=resource["id"],
            name=name,
            parent=resource.get("parents", [""])[0],
            drive=resource.get("driveId"),
            mime_type=resource["mimeType"],
            export=export,
            # A native document has a size too, but it is not that of its export.
            size=int(resource["size"]) if "size" in resource and not export else None,
            md5=resource.get("md5Checksum"),
            created=resource["createdTime"],
            modified=resource["modifiedTime"],
            trashed=resource.get("trashed", False),
            explicitly_trashed=resource.get("explicitlyTrashed", False),
            replaces=frozenset(key[len(REPLACES) :] for key in notes if key.startswith(REPLACES)),
            removal=notes.get(REMOVAL, ""),
            capabilities=frozenset(key for key, can in resource["capabilities"].items() if can),
        )

    @property
    def is_folder(self) -> bool:
        return self.mime_type == FOLDER

    @property
    def is_binary(self) -> bool:
        return not self.mime_type.startswith(NATIVE)

    @property
    def has_content(self) -> bool:
        return self.is_binary or self.export is not None

    @property
    def place(self) -> str:
        # With the parent, since a file keeps its id when someone moves it out of a rule's reach.
        return f"{self.id}:{self.parent}:"

    @property
    def stamp(self) -> str:
        return self.place + (self.md5 or self.modified)

    def entry(self, folder: str) -> Entry:
        mtime = datetime.fromisoformat(self.modified).timestamp()
        return Entry(self.id, names.join(folder, self.name), self.size, mtime, self.stamp, self.md5)
