"""A real SMTP server, aiosmtpd, that keeps what it is sent."""

import asyncio
import base64
import email
import email.policy
import ssl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.servers import certificates
from tests.servers.loopback import Server
from tests.servers.site import wait_until


class MailServer(Server):
    """A mail server for a `with` block. By default it requires STARTTLS and a login.

    With `tokens`, a `TokenServer`, the login is by XOAUTH2.
    """

    def __init__(
        self, folder, *, tls="explicit", password="mail-pa55word", tokens=None, size_limit=2**25
    ):
        super().__init__(folder)
        self.tls, self.password, self.tokens, self.size_limit = tls, password, tokens, size_limit
        self.messages = []
        """The received messages, each an `EmailMessage` with the envelope's `recipients`."""
        self.logins = []
        """The success or failure of each login."""
        self.refusals = {}
        """The reply for each address that is not taken."""
        self.banned_word = None
        """A word for which a message is refused for good, as by a content filter."""
        self.stalls = False
        """While true, a message is neither taken nor refused."""
        self.hangs_up = False
        """While true, a message is taken, but the client is not told."""
        self._certificate = certificates.issue(self.folder)
        self._controller = None

    @property
    def settings(self):
        """Return the options for `settings.email`."""
        settings = {"host": "127.0.0.1", "port": self.port, "from": "filemover@example.com"}
        if self.tls != "none":
            settings["ca_file"] = str(self._certificate.ca_file)
        if self.tokens:
            settings["oauth"] = self.tokens.oauth
        elif self.password:
            settings |= {"user": "mover", "password": self.password}
        return settings | {"tls": self.tls}

    def wait_for(self, count, seconds=30):
        """Wait until enough messages have come, and return them."""
        wait_until(lambda: len(self.messages) >= count, f"{count} messages", seconds)
        return self.messages

    def attachments(self, address):
        """Return the name and content of each file that has been mailed to this address."""
        received = (each for each in self.messages if address in each.recipients)
        parts = (part for each in received for part in each.iter_attachments())
        return [(part.get_filename(), part.get_payload(decode=True)) for part in parts]

    def start(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self._certificate.cert_file, self._certificate.key_file)
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            ready_timeout=30,
            data_size_limit=self.size_limit,
            ssl_context=context if self.tls == "implicit" else None,
            tls_context=context if self.tls == "explicit" else None,
            require_starttls=self.tls == "explicit",
            authenticator=self._authenticate,
            auth_require_tls=self.tls == "explicit",
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def _authenticate(self, _server, _session, _envelope, _mechanism, login):
        self.logins.append(login == (b"mover", (self.password or "").encode()))
        return AuthResult(success=self.logins[-1], handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        user, token, *rest = base64.b64decode(arguments[1]).decode().split("\1")
        is_right = (user, rest) == ("user=filemover@example.com", ["", ""])
        self.logins.append(is_right and self.tokens.accepts(token.removeprefix("auth=")))
        if not self.logins[-1]:
            await server.challenge_auth('{"status": "401"}')  # Gmail explains itself so.
        return AuthResult(success=self.logins[-1], handled=False)

    async def handle_RCPT(self, _server, session, envelope, address, _options):
        if self.password and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, _session, envelope):
        while self.stalls:
            await asyncio.sleep(0.05)
        content = envelope.content.replace(b"\r\n", b"\n")
        message = email.message_from_bytes(content, policy=email.policy.default)
        if self.banned_word and self.banned_word in message.get_body().get_content():
            return "554 5.7.1 Message content rejected"
        message.recipients = envelope.rcpt_tos
        self.messages.append(message)
        if self.hangs_up:
            server.transport.abort()
        return "250 OK"
