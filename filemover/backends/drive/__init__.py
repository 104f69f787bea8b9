"""A folder in Google Drive, or a shared drive."""

from typing import ClassVar

from filemover.backends.base import Traits
from filemover.backends.drive.store import DriveStore
from filemover.backends.drive.tree import Tree
from filemover.backends.google import GoogleConnection, GoogleLink
from filemover.backends.google.exports import Format, choose_exports
from filemover.options import OneOrMore


class DriveConnection(GoogleConnection):
    """A folder in Google Drive, or a shared drive."""

    traits: ClassVar[Traits] = Traits(
        proof="md5Checksum", resumes=True, sends_parts=True, sets_mtime=True
    )

    folder_id: GoogleLink
    """The id or address of the folder or shared drive where paths start. `root` is My Drive."""
    impersonate: str | None = None
    """The user as whom a service account acts. It needs domain-wide delegation."""
    export: OneOrMore[Format] = ()
    """Formats for Google documents, in order of preference. The defaults are docx, xlsx, pptx and
    png. `none` leaves the remaining kinds alone."""

    def connect(self) -> DriveStore:
        session = self.open_session("drive", self.folder_id, self.impersonate)
        try:
            tree = Tree(session, self.folder_id.id, choose_exports(self.export))
        except BaseException:
            session.close()
            raise
        return DriveStore(session, tree)

    def address(self) -> str:
        return f"{self.endpoint_url or 'drive://'}{self.folder_id.id}"

    def account_options(self) -> object:
        return (self.impersonate or self.credentials_file) if self.folder_id.id == "root" else None
