"""Sends a message to an Apprise URL."""

import re
from contextlib import suppress

from filemover.channels.refusal import MessageRefused
from filemover.errors import TryLater, Unreachable
from filemover.journal.outbox import Message
from filemover.rules.notify import Recipient, check_url

# Apprise escapes Markdown and HTML, but some chats act on mentions and links in plain text too.
_ACTIVE_IN_CHAT = re.compile(r"(?<!\w)@(?=\w)|@(?=everyone|here)|<(?=[@!#]|\w+:)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_MOST_PARTS = 5
# A webhook does not say how much it takes. These fit a chat message, a push notice and a text.
_SHORTER_LENGTHS = (1900, 480, 160)
_CUT = "\n[cut; see filemover status and history]"
# These statuses concern the URL, the login or the moment. Other 4xx concern the message.
_NOT_ABOUT_THE_MESSAGE = {401, 404, 405, 407, 408, 410, 425, 429}


def send(recipient: Recipient, message: Message) -> None:
    """Send the message, split or cut if it is too long for the service. Raises MoverError."""
    url = recipient.reveal()
    check_url(url)
    body = _ACTIVE_IN_CHAT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", message.body)
    for length in _SHORTER_LENGTHS:
        if len(message.subject) + len(body) > length:
            with suppress(MessageRefused):
                return _post(url, message, body)
            body = _cut(body, length - len(message.subject))
    return _post(url, message, body)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - len(_CUT), 0)] + _CUT


def _post(url: str, message: Message, body: str) -> None:
    import apprise

    # With a timeout, Apprise sends in a thread of its own, for which the process's exit would wait.
    # Its sockets have their timeouts anyway.
    asset = apprise.AppriseAsset(
        app_id="filemover", async_mode=False, service_timeout=0, interpret_emojis=False
    )
    sender = apprise.Apprise(url, asset=asset)
    service = sender[0]
    if not re.search(r"[?&]overflow=", url) and service.body_maxlen > 0:
        service.overflow_mode = apprise.OverflowMode.SPLIT
        body = _cut(body, _MOST_PARTS * service.body_maxlen)
    result = sender.notify(
        title=message.subject,
        body=body,
        body_format=apprise.NotifyFormat.TEXT,
        notify_type=apprise.NotifyType.FAILURE if message.is_alarm else apprise.NotifyType.SUCCESS,
    )
    with result:
        if result:
            return
        # Apprise's log may quote parts of the URL, so only the status is taken from it.
        found = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
    remedy = "check the URL, for example with the apprise command"
    if not found:
        raise Unreachable("the service could not be reached, or refused", remedy)
    status = int(found[1])
    is_refusal = 400 <= status < 500 and status not in _NOT_ABOUT_THE_MESSAGE
    kind = MessageRefused if is_refusal else TryLater
    raise kind(f"the service answered with status {status}", remedy)
