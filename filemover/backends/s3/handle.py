"""What is noted about an upload, so that any client or a later process can finish or undo it."""

import json
from dataclasses import dataclass, field, fields

from filemover.backends.base import Upload


@dataclass
class Handle:
    size: int = 0
    upload_id: str = ""
    etags: list[str] = field(default_factory=list)
    """The store's receipts for the parts, in order."""
    begun_at: float = 0.0
    """While `upload_id` is being asked for: the store's time just before."""
    earlier_ids: list[str] = field(default_factory=list)
    """The other uploads to this key that were open at `begun_at`."""

    @classmethod
    def of(cls, upload: Upload) -> "Handle":
        noted = json.loads(upload.handle or "{}")
        # An older journal may have more.
        return cls(**{each.name: noted[each.name] for each in fields(cls) if each.name in noted})

    def attach(self, upload: Upload) -> None:
        upload.handle = json.dumps({name: value for name, value in vars(self).items() if value})
