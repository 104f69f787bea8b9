"""The failure of one message, as opposed to that of its recipient or their server."""

from filemover.errors import NeedsOperator


class MessageRefused(NeedsOperator):
    """The server will not take this message, but may take the next."""
