"""Who gives a command, and why, for the audit."""

import os
import pwd
import socket
from typing import Annotated

import typer

from filemover.app.arguments import checked_reason
from filemover.journal.events import Actor

ReasonOption = Annotated[
    str, typer.Option(metavar="TEXT", help="Why, for the audit.", show_default=False)
]


def shell_actor(reason: str = "") -> Actor:
    """Describe this command's user. Call it before root becomes the state folder's owner."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container's user may have no name.
        account = str(os.getuid())
    # Anyone can set these variables, so the address always has the account itself.
    address = f"{account}@{socket.gethostname()}"
    if client := os.environ.get("SSH_CONNECTION", "").partition(" ")[0]:
        address += f" (ssh from {client})"
    return Actor(os.environ.get("SUDO_USER") or account, "shell", address, checked_reason(reason))
