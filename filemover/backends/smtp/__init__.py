"""The mail server in `settings.email`, which notices and `mail` connections share."""
