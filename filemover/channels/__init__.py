"""The ways to send a notice: SMTP and Apprise."""
