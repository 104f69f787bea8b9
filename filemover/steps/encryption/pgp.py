"""OpenPGP through GnuPG, and the meanings of its status lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from filemover.errors import BadContent, MoverError, NeedsOperator, with_remedy
from filemover.model import Chunks, Finding
from filemover.steps.base import Context
from filemover.steps.encryption.gnupg import Report
from filemover.steps.encryption.keyring import KeyFiles, Keyring, borrow
from filemover.steps.encryption.keys import Role

_DAMAGE = ("BADARMOR", "BADMDC", "BADSIG", "DECRYPTION_FAILED", "NODATA", "UNEXPECTED")
_EXPIRED_OR_REVOKED = {
    "EXPKEYSIG": "which has expired",
    "REVKEYSIG": "which is revoked",
    "EXPSIG": "but the signature has expired",
}
_HIDDEN = "0" * 16
_PRIMARY_FINGERPRINT = 9


def check(files: KeyFiles) -> list[Finding]:
    try:
        with borrow(files) as keyring:
            return [finding for key in keyring.keys if (finding := key.finding())]
    except MoverError as error:
        return [Finding(with_remedy(error.cause, error.remedy))]


@contextmanager
def _using(files: KeyFiles, context: Context) -> Iterator[Keyring]:
    # The keyring is held until the attempt ends, so that the rest of the batch finds it ready.
    keyring = context.hold(borrow(files))
    try:
        yield keyring
    except NeedsOperator:
        keyring.suspect = True
        raise


def encrypt(chunks: Chunks, files: KeyFiles, context: Context, name: str, *, armor: bool) -> Chunks:
    with _using(files, context) as keyring:
        for key in keyring.keys:
            if (finding := key.finding()) and finding.is_error:
                raise NeedsOperator(finding.message)
        signers = keyring.fingerprints(Role.SIGNER)
        recipients = keyring.fingerprints(Role.RECIPIENT)
        arguments = [
            *("--batch", "--compress-algo=none", f"--set-filename={name}"),
            *(f"--recipient={each}" for each in recipients),
            *(["--encrypt"] if recipients else []),
            *(f"--local-user={each}" for each in signers),
            *(["--sign"] if signers else []),
            *(["--armor"] if armor else []),
        ]
        log = partial(context.log_output, "gpg")
        report = yield from keyring.home.stream(arguments, chunks, log)
        report.exit.require_success()
        unencrypted = recipients and not report.has("END_ENCRYPTION")
        if unencrypted or (signers and not report.has("SIG_CREATED")):
            raise NeedsOperator("gpg did not confirm its work", "its output is in the job log")


def decrypt(chunks: Chunks, files: KeyFiles, context: Context) -> Chunks:
    with _using(files, context) as keyring:
        senders = keyring.fingerprints(Role.SENDER)
        arguments = [
            # The progress filter shows that gpg got as far as reading the file.
            *("--batch", "--enable-progress-filter", "--output=-", "--decrypt"),
            # A signature proves the content even if there is no integrity packet.
            "--ignore-mdc-error" if senders else "--skip-verify",
        ]
        log = partial(context.log_output, "gpg")
        report = yield from keyring.home.stream(arguments, chunks, log)
        _require_key(report, keyring)
        _require_protection(report, is_verified=bool(senders))
        _require_whole(report)
        if senders:
            _require_signature(report, senders)
        elif not report.has("DECRYPTION_OKAY"):
            raise BadContent("the file is not encrypted", "if it is signed, set signed_by")


def _require_key(report: Report, keyring: Keyring) -> None:
    """Raise for the failures that may not be the file's fault, such as a missing key."""
    if report.has("DECRYPTION_KEY", "PLAINTEXT"):
        return
    if recipients := [line[0] for line in report.all("ENC_TO")]:
        for key in keyring.keys:
            if key.role is Role.READER and (finding := key.finding()) and finding.is_error:
                raise NeedsOperator(finding.message)
        raise NeedsOperator(
            f"no key in pgp opens the file, which is for {', '.join(recipients[:5])} "
            f"({report.exit})",
            "add that secret key, or give the sender your current public key",
        )
    if report.has("NEED_PASSPHRASE_SYM"):
        raise NeedsOperator(
            "the file is encrypted with a password, not for a key",
            "give the sender your public key",
        )
    if not report.has("PROGRESS"):
        report.exit.require_success()


def _is_legacy(report: Report) -> bool:
    """Return True if the file is encrypted with neither an integrity packet nor AEAD."""
    # The line has the MDC method, the cipher and, in later versions of GnuPG, the AEAD method.
    return any({line[0], *line[2:3]} == {"0"} for line in report.all("DECRYPTION_INFO"))


def _require_protection(report: Report, *, is_verified: bool) -> None:
    if _is_legacy(report) and not (is_verified and report.has("NEWSIG", "VALIDSIG", "ERRSIG")):
        raise NeedsOperator(
            "the file has no integrity packet (MDC), so a change to it would not show",
            "have the sender turn that on, or have it signed and set signed_by",
        )


def _require_whole(report: Report) -> None:
    if not report.has("PLAINTEXT", "ENC_TO"):
        raise BadContent(
            "the file is not an OpenPGP message, or its start is damaged", "have it sent encrypted"
        )
    # gpg also counts as errors a signer it does not know, and keys tried on a hidden recipient.
    excused = report.has("NO_PUBKEY") or any(line[0] == _HIDDEN for line in report.all("ENC_TO"))
    failed = report.exit.status and (report.has("ERROR") or not excused)
    unfinished = report.has("BEGIN_DECRYPTION") and not report.has("DECRYPTION_OKAY")
    # With --ignore-mdc-error, only the lack of GOODMDC shows that an integrity packet is wrong.
    altered = report.has("DECRYPTION_INFO") and not (report.has("GOODMDC") or _is_legacy(report))
    is_one_file = len(report.all("PLAINTEXT")) == 1
    if not is_one_file or failed or unfinished or altered or report.has(*_DAMAGE):
        raise BadContent(f"the file is damaged or cut short ({report.exit})", "have it sent again")


def _require_signature(report: Report, senders: list[str]) -> None:
    # VALIDSIG names the primary key, but is also given for expired and revoked ones.
    good = tuple(line[0] for line in report.all("GOODSIG"))
    for line in report.all("VALIDSIG"):
        key_is_good = line[0].endswith(good) or line[0].startswith(good)
        if key_is_good and line[_PRIMARY_FINGERPRINT] in senders:
            return
    for keyword, state in _EXPIRED_OR_REVOKED.items():
        for line in report.all(keyword):
            raise NeedsOperator(
                f"the file is signed by the key {line[0]}, {state}",
                "put the sender's current key in signed_by, or have the file signed again",
            )
    others = [*good, *(line[0] for line in report.all("ERRSIG"))]
    if not others:
        raise BadContent("the file is not signed, and signed_by is set", "have it sent signed")
    # An encrypted file may be from a sender who has changed keys, and then it can yet succeed.
    kind = NeedsOperator if report.has("DECRYPTION_OKAY") else BadContent
    raise kind(
        f"the file is signed by the key {others[0]}, and by none in signed_by",
        "if you trust that key, add it to signed_by",
    )
