"""The SSH login. Each credential is tried once, since failures can lock the account."""

from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from paramiko import AuthenticationException, BadAuthenticationType, PKey, SSHException, Transport
from paramiko.pkey import UnknownKeyType

from filemover.errors import LoginRefused, NeedsOperator, from_os_error
from filemover.system.secrets import Secret


def load_key(path: Path, passphrase: Secret | None) -> PKey:
    secret = passphrase.reveal().encode() if passphrase else None
    try:
        return PKey.from_path(path, secret)  # type: ignore[arg-type]  # It does need bytes.
    except OSError as error:
        raise from_os_error(error, f"read {path}") from None
    except TypeError:
        if passphrase:
            raise NeedsOperator(f"{path} has no passphrase", "remove `passphrase`") from None
        raise NeedsOperator(f"{path} is locked", "add its `passphrase`") from None
    except (ValueError, SSHException, UnknownKeyType, UnsupportedAlgorithm):
        cause = f"{path} is not a private Ed25519, ECDSA or RSA key in OpenSSH's format"
        raise NeedsOperator(
            f"the passphrase is wrong, or {cause}" if passphrase else cause,
            "name the key and not its .pub file, and export a PuTTY key as an OpenSSH key",
        ) from None


@dataclass(frozen=True)
class Credentials:
    user: str
    key: PKey | None = field(repr=False)
    password: str | None = field(repr=False)

    def log_in(self, transport: Transport, server: str) -> None:
        """Log in with the key, the password or both, in the order that the server wants."""
        unused = {"publickey": "key"} if self.key else {}
        if self.password is not None:
            unused |= {"password": "password", "keyboard-interactive": "password"}
        wanted = list(unused)
        refused = []
        while method := next((each for each in unused if each in wanted), None):
            credential = unused[method]
            try:
                wanted = self._attempt(transport, method)
            except BadAuthenticationType as error:
                wanted = error.allowed_types
                if credential == "password":
                    del unused[method]
                continue
            except AuthenticationException:
                refused.append(credential)
            if transport.is_authenticated():
                return
            if not transport.is_active():
                break
            unused = {each: used for each, used in unused.items() if used != credential}
        if refused:
            raise LoginRefused(
                f"{server} refused the {' and the '.join(refused)} of {self.user}",
                "check `user` and its credentials, and that the account is not locked",
            )
        raise LoginRefused(
            f"{server} wants {self.user} to log in by {' or '.join(wanted)}",
            "set `key_file` for publickey, and `password` for password or keyboard-interactive",
        )

    def _attempt(self, transport: Transport, method: str) -> list[str]:
        """Try one login method, and return the methods that the server wants next."""
        if method == "publickey":
            assert self.key
            return transport.auth_publickey(self.user, self.key)
        assert self.password is not None
        if method == "password":
            return transport.auth_password(self.user, self.password, fallback=False)
        answers = [self.password]

        def answer(_title: str, _instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
            # A second question means a wrong or expired password, or a one-time code.
            if len(prompts) > len(answers):
                raise AuthenticationException
            return [answers.pop() for _ in prompts]

        return transport.auth_interactive(self.user, answer)
