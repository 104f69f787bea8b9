"""The cause of a failed login, as read from the log of `ssh`."""

import re
from collections.abc import Mapping

from filemover.backends.sftp import keys, login_failures
from filemover.backends.sftp.host_keys import Untrusted
from filemover.backends.sftp.openssh.questions import Questions
from filemover.backends.sftp.ssh import Client
from filemover.errors import LoginRefused, MoverError

_OPTIONS = {
    "key exchange method": "KexAlgorithms",
    "host key type": "HostKeyAlgorithms",
    "cipher": "Ciphers",
    "MAC": "MACs",
}


class Log:
    """What ssh has written at the level DEBUG1, up to the end of the login."""

    def __init__(self, output: bytes) -> None:
        self._text = output.decode(errors="replace").replace("\r", "")

    def last(self, pattern: str) -> re.Match[str] | None:
        """Return the last match at the start of a line."""
        return max(re.finditer(f"(?m)^{pattern}", self._text), key=re.Match.start, default=None)

    @property
    def server_software(self) -> str:
        found = self.last(r"debug1: Remote protocol version .*, remote software version (.*)")
        return found[1] if found else ""

    @property
    def has_logged_in(self) -> bool:
        return bool(self.last(r"(?:debug1: Authentication succeeded|Authenticated to )"))

    @property
    def last_words(self) -> str:
        """Return the reason that the server has given for hanging up."""
        found = self.last(r"Received disconnect from \S+ port \d+:\d+: (.*)")
        return found[1].strip() if found else ""

    def phase(self, questions: Questions, target: str | None) -> str:
        if self.has_logged_in:
            return f"the connection to {target}" if target else "the start of SFTP"
        return "the login" if questions.host_key else "the SSH handshake"


def explain(
    log: Log,
    client: Client,
    questions: Questions,
    ours: Mapping[str, list[str]],
    target: str | None,
) -> MoverError | Untrusted:
    """Return why ssh has ended. `target` is the far end of the tunnel, if it was to open one."""
    server = client.server
    if found := log.last(rf"Unable to negotiate .* no matching ({'|'.join(_OPTIONS)}) .*: (.*)"):
        option = _OPTIONS[found[1]]
        return login_failures.no_common_algorithm(
            server, option, found[2].split(","), ours[option.lower()], is_openssh=True
        )
    if log.last("subsystem request failed"):
        return login_failures.no_sftp(server, client.credentials.user)
    if target and (found := log.last(r"channel \d+: open failed: (.*)")):
        return login_failures.no_tunnel(server, target, found[1])
    if questions.host_key and log.last("Host key verification failed"):
        return Untrusted(questions.host_key)
    if questions.host_key and not log.has_logged_in:
        denied = log.last(r"\S.*: Permission denied \((.*)\)\.$")
        hung_up = login_failures.is_refusal(log.last_words, sent_password=questions.sent_password)
        if denied or hung_up:
            methods = denied[1].split(",") if denied else []
            key_trouble = _unusable_key(log, client, questions)
            return key_trouble or _refusal(log, client, questions, methods)
    complaint = log.last(r"(?!debug\d|OpenSSH_|Authenticated |Transferred|Bytes |.*UNKNOWN)(\S.*)")
    words = log.last_words or (complaint[1] if complaint else "")
    return login_failures.broke_off(server, log.phase(questions, target), words)


def _unusable_key(log: Log, client: Client, questions: Questions) -> MoverError | None:
    if found := log.last(r'Load key "(.*)": (.*)'):
        remedy = f"{keys.NOT_A_KEY}, with Unix line ends"
        if "permissions" in found[2]:
            remedy = "let only its owner read it, with chmod 600"
        return LoginRefused(f"ssh cannot use {found[1]} for {client.server}: {found[2]}", remedy)
    # A refused password must pause the connection, whatever was wrong with the key.
    if log.last("debug1: send_pubkey_test: no mutual signature") and not questions.sent_password:
        theirs, ours = ["ssh-rsa"], ["rsa-sha2-512", "rsa-sha2-256"]
        return login_failures.no_common_algorithm(
            client.server, "PubkeyAcceptedAlgorithms", theirs, ours, is_openssh=True
        )
    # ssh unlocks a key once the server has agreed to it, and says nothing if that fails.
    if questions.unlocked and not log.last(r"Authenticated (using|with) .*partial"):
        return LoginRefused(
            f"the passphrase is wrong for {questions.unlocked[-1]}, or {questions.refusal().cause}",
            "check `passphrase`, and then `user` and its credentials",
        )
    return None


def _refusal(log: Log, client: Client, questions: Questions, methods: list[str]) -> MoverError:
    """`methods` are those that the server would have gone on with."""
    tried = {"publickey"} if log.last("debug1: Next authentication method: publickey") else set()
    if questions.sent_password:
        tried |= {"password", "keyboard-interactive"}
    if methods and not tried & set(methods):
        return login_failures.wants_other_method(client.server, client.credentials.user, methods)
    return questions.refusal(log.last_words)
