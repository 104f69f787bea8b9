"""The real mail backend, with its requests to the server replaced."""

from types import SimpleNamespace

from filemover.backends.mail.message import Draft
from filemover.backends.mail.sender import MailSender

RECIPIENTS = ("watched@example.com", "other@example.com")
_TEXT = SimpleNamespace(render=lambda _: "A file")


class MemoryMailSender(MailSender):
    def __init__(self, refusals, post):
        """`post` sends the message to the recipients that are not among the `refusals`."""
        self._draft = Draft("filemover@example.com", RECIPIENTS, _TEXT, _TEXT)
        self._smtp = SimpleNamespace(esmtp_features={})
        self._refusals = refusals
        self._post = post

    def _begin(self, recipients, size=0):
        self._accepted = [each for each in recipients if each not in self._refusals]
        return {each: self._refusals[each] for each in recipients if each in self._refusals}

    def _send_message(self, pieces):
        self._post(self._accepted)
