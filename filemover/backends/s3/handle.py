"""What is noted about an upload, so that any client or a later process can finish or undo it."""

import json
from dataclasses import dataclass, field

from filemover.backends.base import Upload


@dataclass
class Handle:
    size: int = 0
    md5: str = ""
    """Of the whole content. Set when all of it is staged."""
    file: str = ""
    """The scratch file of content that goes in one request."""
    upload_id: str = ""
    etags: list[str] = field(default_factory=list)
    """The store's receipts for the parts, in order."""
    written: bool = False
    """With `atomic: false`: the store has accepted the content under its final name."""
    begun_at: float = 0.0
    """While `upload_id` is being asked for: the store's time just before."""
    earlier_ids: list[str] = field(default_factory=list)
    """The other uploads to this key that were open at `begun_at`."""

    @classmethod
    def of(cls, upload: Upload) -> "Handle":
        return cls(**json.loads(upload.handle or "{}"))

    def attach(self, upload: Upload) -> None:
        upload.handle = json.dumps({name: value for name, value in vars(self).items() if value})
