"""A rule's `notify`: the recipients of its notices."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from filemover.backends.smtp.settings import check_address
from filemover.errors import NeedsOperator, suggest
from filemover.options import OneOrMore, Options, Scope, from_text
from filemover.system.secrets import Secret, hide

_SCHEME = re.compile(r"([a-z][a-z0-9]{0,31})://", re.IGNORECASE)


@dataclass(frozen=True)
class Recipient(Secret):
    """An email address or an Apprise URL. A URL holds tokens, so it is a secret."""

    scheme: str = ""
    """The URL's scheme, `email` for an address, or empty if secrets were not read."""

    @property
    def is_address(self) -> bool:
        return self.scheme == "email"

    @property
    def key(self) -> str:
        """The hash that identifies the recipient in the journal."""
        return hashlib.sha256(self.text.encode(errors="replace")).hexdigest()[:12]

    def reveal(self) -> str:
        value = self.vault.expand(self.text, secret=not self.is_address).strip()
        return value if self.is_address else hide(value)

    def __str__(self) -> str:
        return self.text if self.is_address else f"{self.scheme}://***"


@lru_cache(maxsize=256)
def check_url(url: str) -> None:
    """Raise MoverError if Apprise cannot use the URL. The error quotes only the scheme."""
    import apprise

    if apprise.Apprise.instantiate(url):
        return
    scheme = url.partition("://")[0].lower()
    known = apprise.NotificationManager().schemas()  # type: ignore[no-untyped-call]
    if scheme in known:
        raise NeedsOperator(
            f"Apprise cannot use this {scheme}:// URL", "compare it with Apprise's documentation"
        )
    advice = suggest(scheme, known)
    if scheme in ("http", "https") or not advice.startswith("did"):
        advice = "Apprise's documentation lists the services, and a plain webhook is jsons://"
    raise NeedsOperator(f"{scheme}:// is not a service that Apprise knows", advice)


def _recipient(text: str, scope: Scope) -> Recipient:
    if not scope.needs_secrets:
        return Recipient(text, scope.vault)
    value = scope.vault.expand(text).strip()
    if url := _SCHEME.match(value):
        check_url(value)
        return Recipient(text, scope.vault, url.group(1).lower())
    # Text that is no address may be a mistyped URL with a token, so it is not quoted.
    if "@" not in value or ":" in value or "/" in value:
        raise ValueError(
            "this is neither an email address nor an Apprise URL; "
            "write it like ops@example.com or ntfys://host/topic"
        )
    check_address(value)
    return Recipient(text, scope.vault, "email")


Recipients = OneOrMore[Annotated[Recipient, from_text(_recipient)]]


class Notify(Options):
    """Who is told. Each recipient is an email address or an Apprise URL."""

    success: Recipients = ()
    """The recipients of one message for each run that finished files."""
    failure: Recipients = ()
    """The recipients of one message when something fails, and another when it clears."""
