"""The fake Drive's files and their permissions."""

import hashlib
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.servers.google.accounts import PERSON

NATIVE = "application/vnd.google-apps."
FOLDER = NATIVE + "folder"
_ROLES = [None, "reader", "writer", "fileOrganizer", "organizer"]


def new_id():
    return "1" + secrets.token_urlsafe(24)


@dataclass(eq=False)
class File:
    name: str
    parent: "File | None"
    mime_type: str = "application/octet-stream"
    id: str = field(default_factory=new_id)
    owner: str = PERSON
    roles: dict = field(default_factory=dict)
    """Each user's role here and below. None limits access: the folder shows, but not its files."""
    is_shared_drive: bool = False
    trashed: bool = False
    resource_key: str | None = None
    """If set, a request that names this file must carry this key."""
    listed: bool = True
    """False while listings lag."""
    properties: dict = field(default_factory=dict)
    blob: Path | None = None
    md5: str | None = None
    tabs: dict = field(default_factory=dict)
    """A book's rows by title; None for a tab that is a chart."""
    created: str = ""
    modified: str = ""
    given_time: str = ""
    """The `modifiedTime` that its upload asked for."""
    time_lags: bool = False
    """True if edits leave `modified` as it is, as they can for minutes in a native document."""
    exports_vary: bool = False
    """True if no two exports have the same bytes."""

    def touch(self):
        if self.time_lags and self.modified:
            return
        now = datetime.now(UTC)
        if self.modified:
            now = max(now, datetime.fromisoformat(self.modified) + timedelta(milliseconds=1))
        self.modified = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self.created = self.created or self.modified

    def hold(self, blob):
        with blob.open("rb") as content:
            self.blob, self.md5 = blob, hashlib.file_digest(content, "md5").hexdigest()
        self.touch()
        self.modified, self.given_time = self.given_time or self.modified, ""

    @property
    def content(self):
        return self.blob.read_bytes()

    @property
    def lineage(self):
        return [self, *(self.parent.lineage if self.parent else [])]

    @property
    def in_trash(self):
        return any(file.trashed for file in self.lineage)

    @property
    def drive(self):
        top = self.lineage[-1]
        return top if top.is_shared_drive else None

    def allows(self, user, role):
        if not self.drive and self.owner == user:
            return True
        held = next((file.roles[user] for file in self.lineage if user in file.roles), None)
        return _ROLES.index(held) >= _ROLES.index(role)

    def shows_to(self, user):
        return self.allows(user, "reader") or (self.parent and self.parent.allows(user, "reader"))

    def capabilities(self, user):
        folder, owns = self.mime_type == FOLDER, self.owner == user
        found = {
            "canListChildren": folder and self.allows(user, "reader"),
            "canAddChildren": folder and self.allows(user, "writer"),
            "canRename": self.allows(user, "writer"),
            "canTrash": self.allows(user, "fileOrganizer") if self.drive else owns,
            "canDelete": self.allows(user, "organizer") if self.drive else owns,
        }
        return found | ({"canTrashChildren": folder and found["canTrash"]} if self.drive else {})

    def resource(self, user):
        size = None
        if self.blob:
            # A native document's size is not that of its export.
            size = str(self.blob.stat().st_size + 1024 * self.mime_type.startswith(NATIVE))
        resource = {
            "id": self.id,
            "name": self.name,
            "mimeType": self.mime_type,
            "parents": self.parent and [self.parent.id],
            "driveId": self.drive and self.drive.id,
            "size": size,
            "md5Checksum": None if self.mime_type.startswith(NATIVE) else self.md5,
            "createdTime": self.created,
            "modifiedTime": self.modified,
            "trashed": self.in_trash,
            "explicitlyTrashed": self.trashed,
            "resourceKey": self.resource_key,
            "appProperties": self.properties or None,
            "capabilities": self.capabilities(user),
        }
        return {key: value for key, value in resource.items() if value is not None}
