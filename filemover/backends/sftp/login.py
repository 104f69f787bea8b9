"""The login through paramiko. Each credential is tried once, since failures can lock an account."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from paramiko import AuthenticationException, BadAuthenticationType, PKey, SSHException

from filemover.backends.sftp import login_failures
from filemover.backends.sftp.transport import ClientTransport

_IF_ONLY_SHA1 = (
    "if the server takes only SHA-1 signatures, "
    "set `client: openssh` and `ssh_options: {PubkeyAcceptedAlgorithms: +ssh-rsa}`"
)


@dataclass(frozen=True)
class Credentials:
    user: str
    key_files: Sequence[Path]
    passphrase: str | None = field(repr=False)
    password: str | None = field(repr=False)


class _Attempt(NamedTuple):
    method: str
    key: PKey | None = None

    @property
    def credential(self) -> str:
        return "key" if self.key else "password"


def log_in(
    transport: ClientTransport, server: str, credentials: Credentials, keys: Sequence[PKey]
) -> None:
    """Log in with keys, the password or both, in the order that the server wants."""
    unused = [_Attempt("publickey", key) for key in keys]
    if credentials.password is not None:
        unused += [_Attempt("password"), _Attempt("keyboard-interactive")]
    transport.start_login()
    # A key that the server could not verify is not offered.
    unusable = [each for each in unused if each.key and not transport.can_sign_with(each.key)]
    unused = [each for each in unused if each not in unusable]
    wanted = [each.method for each in unused]
    refused: list[str] = []
    while attempt := next((each for each in unused if each.method in wanted), None):
        try:
            wanted = _try(transport, attempt, credentials)
            refused.clear()
        except BadAuthenticationType as error:
            wanted = error.allowed_types
            if not attempt.key:
                unused.remove(attempt)
            continue
        except (SSHException, OSError, EOFError):
            refused.append(attempt.credential)
            if not transport.is_active():
                words = transport.last_words
                if not login_failures.is_refusal(words, sent_password=not attempt.key):
                    raise EOFError from None
                break
        if transport.is_authenticated():
            return
        unused = [each for each in unused if each.key is not attempt.key]
    if refused:
        refusal = login_failures.refused(server, credentials.user, refused, transport.last_words)
        if any(map(transport.may_want_sha1, keys)):
            refusal.remedy += f"; {_IF_ONLY_SHA1}"
        raise refusal
    if unusable:
        raise transport.no_common_signature(server)
    raise login_failures.wants_other_method(server, credentials.user, wanted)


def _try(transport: ClientTransport, attempt: _Attempt, credentials: Credentials) -> list[str]:
    """Try one credential, and return the methods that the server wants next."""
    if attempt.key:
        return transport.auth_publickey(credentials.user, attempt.key)
    assert credentials.password is not None
    if attempt.method == "password":
        return transport.auth_password(credentials.user, credentials.password, fallback=False)
    answers = [credentials.password]

    def answer(_title: str, _instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
        # A second question means a wrong or expired password, or a one-time code.
        if len(prompts) > len(answers):
            raise AuthenticationException
        return [answers.pop() for _ in prompts]

    return transport.auth_interactive(credentials.user, answer)
