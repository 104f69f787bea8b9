"""Sends a letter to an Apprise URL."""

import re

from filemover.errors import TryLater
from filemover.journal.outbox import Letter
from filemover.rules.notify import Recipient, check_url

# Apprise escapes Markdown and HTML, but some chats act on mentions and links in plain text too.
_ACTIVE_IN_CHAT = re.compile(r"(?<!\w)@(?=\w)|@(?=everyone|here)|<(?=[@!#]|\w+:)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


def send(recipient: Recipient, letter: Letter) -> None:
    """Raises MoverError."""
    import apprise

    url = recipient.reveal()
    check_url(url)
    # With a timeout, Apprise sends in a thread of its own, for which the process's exit would wait.
    # Its sockets have their timeouts anyway.
    asset = apprise.AppriseAsset(
        app_id="filemover", async_mode=False, service_timeout=0, interpret_emojis=False
    )
    result = apprise.Apprise(url, asset=asset).notify(
        title=letter.subject,
        body=_ACTIVE_IN_CHAT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", letter.body),
        body_format=apprise.NotifyFormat.TEXT,
        notify_type=apprise.NotifyType.FAILURE if letter.is_alarm else apprise.NotifyType.SUCCESS,
    )
    with result:
        if result:
            return
        # Its log may quote parts of the URL, so only the status is taken from it.
        status = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
    cause = f"answered with status {status[1]}" if status else "could not be reached, or refused"
    raise TryLater(f"the service {cause}", "check the URL, for example with the apprise command")
