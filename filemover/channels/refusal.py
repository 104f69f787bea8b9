"""The failure of one notice, as against that of its recipient or their server."""

from filemover.errors import NeedsOperator


class LetterRefused(NeedsOperator):
    """The other side will not take this message, but may take the next."""
