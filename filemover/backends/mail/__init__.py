"""Mailboxes, which get each file as an attachment."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from filemover.backends.base import Connection, Store, Traits
from filemover.backends.sending import EnvelopeTemplate
from filemover.backends.smtp.settings import Email, check_address
from filemover.errors import NeedsOperator
from filemover.options import OneOrMore, PositiveDuration, Size, scope_of

_NO_SERVER = "a mail connection needs a mail server", "give settings.email a host and a from"


def _address(text: str) -> str:
    check_address(text.strip())
    return text.strip()


class MailConnection(Connection):
    """People who get each file by mail, through `settings.email`. Its location is `NAME:`."""

    traits: ClassVar[Traits] = Traits(writable=False, sends=True, sends_parts=True)

    to: OneOrMore[Annotated[str, AfterValidator(_address)]] = Field(min_length=1)
    """The recipients' addresses."""
    subject: EnvelopeTemplate = Field(default="{name}", validate_default=True)
    """A template for each message's subject."""
    body: EnvelopeTemplate = Field(default="{name} is attached.", validate_default=True)
    """A template for each message's text."""
    max_size: Size = Field(default="20MB", validate_default=True)
    """The largest file to send. Its message is about 1.37 times as large."""
    timeout: PositiveDuration = 30.0
    """How long to wait for each answer of the server. By default, as in `settings.email`."""
    max_connections: int = Field(default=2, ge=1, le=64)
    """How many sessions one filemover process may have open at once."""

    _server: Email | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _take_server(self, info: ValidationInfo) -> Self:
        scope = scope_of(info)
        if isinstance(scope.email, Email):
            self._server = scope.email
        elif scope.needs_secrets and scope.email is None:
            raise ValueError("; ".join(_NO_SERVER))
        return self

    @property
    def is_readable(self) -> bool:
        return False

    def connect(self) -> Store:
        # smtplib and the email package are slow to import, and reading rules needs neither.
        from filemover.backends.mail.message import Draft
        from filemover.backends.mail.sender import MailSender

        if not (server := self._server):
            raise NeedsOperator(*_NO_SERVER)
        if "timeout" in self.model_fields_set:
            server = server.model_copy(update={"timeout": self.timeout})
        recipients = list({each.lower(): each for each in self.to}.values())
        return MailSender(
            server, Draft(server.sender, recipients, self.subject, self.body), self.max_size
        )

    def address(self) -> str:
        return "mailto:" + ",".join(sorted({each.lower() for each in self.to}))

    def account_options(self) -> object:
        return self.subject, self.body  # A mailbox that a program reads may sort by them.

    def normalize(self, folder: str) -> str:
        if folder:
            raise ValueError("mail has no folders; write only the connection's name and a colon")
        return ""
