"""`settings.email`, which lies beside the code that uses the mail server."""

from filemover.backends.smtp.settings import Email, check_address

__all__ = ["Email", "check_address"]
