"""A mail server for a rule's failure notices."""

from tests.servers.mail import MailServer

NOTIFY = {"failure": "ops@example.com"}


class Mailbox(MailServer):
    def __init__(self, project):
        super().__init__(project.folder / "mail", tls="none", password=None)
        self.rule_keys = {"settings": {"email": self.settings}, "notify": NOTIFY}

    @property
    def text(self):
        """The subjects and bodies of all messages so far."""
        return "\n".join(f"{each['Subject']}\n{each.get_content()}" for each in self.messages)
