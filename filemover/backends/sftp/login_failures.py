"""The failures on the way to an SFTP session, in the same words for both SSH clients."""

import re
from collections.abc import Iterable

from filemover.errors import LoginRefused, MoverError, NeedsOperator, TooManySessions, Unreachable

_IS_FULL = re.compile(
    r"(maximum|too many|limit of)\b.{0,30}\b(connections|clients|users|sessions|logins)", re.I
)
_IS_ABOUT_CREDENTIALS = re.compile(r"authenticat|password|fail|denied|locked|disabled", re.I)
# These names stand among the algorithms, but only announce extensions.
_NOT_ALGORITHMS = ("ext-info-", "kex-strict-")
_KINDS = {
    "KexAlgorithms": "key exchange",
    "HostKeyAlgorithms": "host key type",
    "Ciphers": "cipher",
    "MACs": "MAC",
    "PubkeyAcceptedAlgorithms": "signature for the key",
}


class NoCommonHostKey(NeedsOperator):
    """The server has no host key of a type that the client has offered."""


def no_common_algorithm(
    server: object, option: str, theirs: Iterable[str], ours: Iterable[str], *, is_openssh: bool
) -> NeedsOperator:
    """`option` is the name in ssh_config for this kind of algorithm."""
    offered = [each for each in theirs if not each.startswith(_NOT_ALGORITHMS)]
    own = [each for each in ours if "-cert-" not in each]
    setting = f"`ssh_options: {{{option}: +{offered[0] if offered else 'NAME'}}}`"
    remedy = f"set {setting}"
    if not is_openssh:
        remedy = f"set `client: openssh`, and for an old algorithm also {setting}"
    kind = NoCommonHostKey if option == "HostKeyAlgorithms" else NeedsOperator
    return kind(
        f"cannot agree on a {_KINDS[option]} with {server}: it offers {', '.join(offered)}, "
        f"and {'ssh' if is_openssh else 'paramiko'} offers {', '.join(own)}",
        f"{remedy}, or ask the server's owner to offer more",
    )


def refused(server: object, user: str, credentials: Iterable[str], words: str = "") -> LoginRefused:
    """`words` are those with which the server hung up, if it did."""
    cause = f"{server} refused the {' and the '.join(dict.fromkeys(credentials))} of {user}"
    return LoginRefused(
        f"{cause}: {words}" if words else cause,
        "check `user` and its credentials, and that the account is not locked",
    )


def wants_other_method(server: object, user: str, methods: Iterable[str]) -> LoginRefused:
    return LoginRefused(
        f"{server} wants {user} to log in by {' or '.join(methods)}",
        "set `key_file` for publickey, and `password` for password or keyboard-interactive",
    )


def is_full(words: str) -> bool:
    """Return True if a server's last words say that it allows no more sessions."""
    return bool(_IS_FULL.search(words)) and not _IS_ABOUT_CREDENTIALS.search(words)


def is_refusal(words: str, *, sent_password: bool) -> bool:
    """Return True if a server that hangs up during the login means to refuse the credentials.

    Some do so without a word at a wrong password, and more tries could lock the account.
    """
    return not is_full(words) and (sent_password or bool(_IS_ABOUT_CREDENTIALS.search(words)))


def broke_off(server: object, phase: str, words: str) -> Unreachable:
    if is_full(words):
        return TooManySessions(
            f"{server} allows no more sessions: {words}",
            "if this lasts, end the account's other sessions, or ask the server's owner for more",
        )
    return Unreachable(
        f"{server} broke off {phase}: {words or 'it hung up'}",
        "check that it is an SFTP server, and that it allows this machine another session",
    )


def too_slow(server: object, phase: str, timeout: float) -> Unreachable:
    return Unreachable(
        f"{server} did not finish {phase} within {timeout:g}s",
        "check that it is an SFTP server, or raise `timeout`",
    )


def no_sftp(server: object, user: str) -> NeedsOperator:
    return NeedsOperator(
        f"{server} does not offer SFTP to {user}", "ask the server's owner to enable it"
    )


def no_tunnel(server: object, target: str, reason: str) -> MoverError:
    if "administratively prohibited" in reason.lower():
        return NeedsOperator(
            f"{server} does not allow connections to {target}",
            "ask its owner to allow TCP forwarding to that host and port",
        )
    return Unreachable(
        f"{server} cannot connect to {target}: {reason}",
        "check `host` and `port`, which must be as the jump host knows them",
    )
