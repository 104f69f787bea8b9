"""The keys, certificates and signatures that have expired, soon will, or cannot be used."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs

from cryptography.x509 import load_pem_x509_certificates

from filemover.app.view import View
from filemover.errors import MoverError
from filemover.model import Finding
from filemover.options import Options
from filemover.rules.rulebook import Rulebook
from filemover.steps.encryption import Decrypt, Encrypt
from filemover.system.secrets import Secret, mask
from filemover.text.names import printable

_NOTICE_SECONDS = 30 * 86400
_KEPT_SECONDS = 3600.0


@dataclass
class Expiry:
    """With neither a rule nor a connection, it is about the console or the mail server."""

    rule: str | None
    connection: str | None
    message: str
    is_error: bool


# Reading a PGP key takes a run of gpg, so the last answer is kept, with its rules and its time.
_kept: list[tuple[Rulebook, float, list[Expiry]]] = []


def find_expiries(view: View) -> list[Expiry]:
    if not (rulebook := view.rulebook):
        return []
    if not (_kept and _kept[0][0] is rulebook and time.monotonic() < _kept[0][1]):
        found = [*_of_rules(rulebook), *_of_connections(rulebook)]
        _kept[:] = [(rulebook, time.monotonic() + _KEPT_SECONDS, found)]
    return [
        each
        for each in _kept[0][2]
        if not view.is_limited or each.rule in view.rules or each.connection in view.connections
    ]


def _expiry(rule: str | None, connection: str | None, finding: Finding) -> Expiry:
    return Expiry(rule, connection, printable(mask(finding.message)), finding.is_error)


def _of_rules(rulebook: Rulebook) -> Iterator[Expiry]:
    checked: dict[str, list[Finding]] = {}
    for name, rule in rulebook.rules.items():
        steps = (*rule.steps, *(step for each in rule.to for step in each.steps))
        for step in steps if rule.enabled else ():
            if isinstance(step, Encrypt | Decrypt):
                if repr(step) not in checked:
                    checked[repr(step)] = list(step.check())
                yield from (_expiry(name, None, each) for each in checked[repr(step)])


def _of_connections(rulebook: Rulebook) -> Iterator[Expiry]:
    settings = rulebook.settings
    own = settings.email, settings.console and settings.console.tls
    for name, options in (*rulebook.connections.items(), *((None, each) for each in own if each)):
        for what, end in _ends(options):
            if (left := end.timestamp() - time.time()) < _NOTICE_SECONDS:
                message = f"{what} {'expires' if left > 0 else 'expired'} on {end.date()}"
                yield _expiry(None, name, Finding(message, is_error=left <= 0))


def _ends(options: Options) -> Iterator[tuple[str, datetime]]:
    """Yield what the options hold that has an end. What cannot be read fails when it is used."""
    for key, value in options:
        with suppress(OSError, ValueError, KeyError, MoverError):
            if isinstance(value, Path) and (key == "ca_file" or key.endswith("certificate")):
                ends = [
                    it.not_valid_after_utc for it in load_pem_x509_certificates(value.read_bytes())
                ]
                # One valid authority is enough, whereas a chain needs all its certificates.
                yield f"the certificate in {value}", max(ends) if key == "ca_file" else min(ends)
            elif isinstance(value, Secret) and key == "sas":
                end = datetime.fromisoformat(parse_qs(value.reveal().rpartition("?")[2])["se"][0])
                yield "the shared access signature", end.replace(tzinfo=end.tzinfo or UTC)
