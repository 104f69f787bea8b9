"""The command line of `ssh`, and the `ssh_options` that may be added to it."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from filemover.backends.sftp.login import Credentials
from filemover.backends.sftp.ssh import KEEPALIVE_SECONDS
from filemover.errors import NeedsOperator

# No configuration file is read, and the first value that ssh is given for an option counts.
SSH = ("ssh", "-F", "none")

_HOST_KEYS = {
    "StrictHostKeyChecking": "yes",
    "KnownHostsCommand": "/bin/sh ${SSH_ASKPASS} host-key %I %t %K",
    "UserKnownHostsFile": "/dev/null",
    "GlobalKnownHostsFile": "/dev/null",
    "NoHostAuthenticationForLocalhost": "no",
    "VerifyHostKeyDNS": "no",
    "UpdateHostKeys": "no",
}
_SESSION = {
    "ProxyCommand": '"$SSH_ASKPASS" socket %p',
    "ProxyUseFdpass": "yes",
    "NumberOfPasswordPrompts": "1",
    "LogLevel": "DEBUG1",
    "RequestTTY": "no",
}
_RESERVED = {
    "host keys are always checked; set `host_key` or `known_hosts`": (
        *_HOST_KEYS,
        *("CheckHostIP", "HostKeyAlias", "GSSAPIKeyExchange"),
    ),
    "use `host`, `port`, `user` and `key_file`": ("Hostname", "Port", "User", "IdentityFile"),
    "use `timeout`": ("ConnectTimeout", "ConnectionAttempts"),
    "use `via` or `proxy`": ("ProxyCommand", "ProxyJump", "ProxyUseFdpass"),
    "filemover opens and runs the session, so remove it": (
        *("AddressFamily", "BindAddress", "BindInterface", "CanonicalizeHostname"),
        *("BatchMode", "NumberOfPasswordPrompts", "LogLevel", "AddKeysToAgent"),
        *("ControlMaster", "ControlPath", "ControlPersist", "ForkAfterAuthentication"),
        *("RequestTTY", "SessionType", "StdinNull", "RemoteCommand", "LocalCommand"),
        *("LocalForward", "RemoteForward", "DynamicForward", "Tunnel", "ForwardAgent"),
    ),
}
_REMEDIES = {name.lower(): remedy for remedy, names in _RESERVED.items() for name in names}


def _allowed(options: dict[str, str]) -> dict[str, str]:
    for name, value in options.items():
        if not re.fullmatch(r"[A-Za-z0-9]+", name) or not (value and value.isprintable()):
            raise ValueError(f"'{name}' is not a name with a value; write it like Ciphers: +NAME")
        if remedy := _REMEDIES.get(name.lower()):
            raise ValueError(f"{name} cannot be set here; {remedy}")
    return options


SshOptions = Annotated[dict[str, str], AfterValidator(_allowed)]


def as_arguments(options: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(f"-o{name}={value}" for name, value in options.items())


def login_arguments(credentials: Credentials, chosen: Mapping[str, str]) -> Iterator[str]:
    """Yield the fixed options, then the connection's own, and then the defaults."""
    yield from as_arguments(_HOST_KEYS | _SESSION)
    yield from as_arguments(chosen)
    for path in [*map(str, credentials.key_files)] or ["none"]:
        quoted = re.sub(r'["\\]', r"\\\g<0>", path).replace("%", "%%")
        yield f'-oIdentityFile="{quoted}"'
    has_password = credentials.password is not None
    # An agent's keys count as failed tries, so they are offered only if there is nothing else.
    methods = ["publickey"] if credentials.key_files or not has_password else []
    methods += ["password", "keyboard-interactive"] if has_password else []
    yield f"-oPreferredAuthentications={','.join(methods)}"
    yield f"-oIdentitiesOnly={'yes' if credentials.key_files else 'no'}"
    yield f"-oServerAliveInterval={KEEPALIVE_SECONDS}"
    yield from ("-l", credentials.user)


def effective_options(chosen: Mapping[str, str]) -> Mapping[str, list[str]]:
    """Return the lists that ssh makes of these options and its defaults, by lower-case name."""
    return _ask_ssh(as_arguments(chosen))


@cache
def _ask_ssh(arguments: tuple[str, ...]) -> Mapping[str, list[str]]:
    try:
        result = subprocess.run(
            [*SSH, "-G", "-oKnownHostsCommand=none", *arguments, "server"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise NeedsOperator(
            f"cannot run ssh: {error.strerror}", "install OpenSSH's client, and have it on the PATH"
        ) from None
    if "knownhostscommand" in result.stderr:
        raise NeedsOperator("this ssh is too old", "install OpenSSH 8.5 or later")
    if result.returncode:
        words = ", ".join(result.stderr.replace("command-line", "").splitlines())
        raise NeedsOperator(
            f"ssh refuses `ssh_options`: {re.sub(r':? ?line 0: ', '', words).rstrip('.')}",
            "see `man ssh_config` for the options, and `ssh -Q` for the algorithms",
        )
    lines = (line.partition(" ") for line in result.stdout.splitlines())
    return {name: value.split(",") for name, _, value in lines}
