"""The failure of one notice, as against that of its recipient or their server."""

from filemover.errors import NeedsOperator


class MessageRefused(NeedsOperator):
    """The other side will not take this message, but may take the next."""
