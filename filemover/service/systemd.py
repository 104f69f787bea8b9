"""Reports the service's state to systemd. Outside systemd, nothing is sent."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
        sender.settimeout(1)
        abstract = address.startswith("@")
        sender.sendto("\n".join(assignments).encode(), "\0" + address[1:] if abstract else address)


def watchdog_interval() -> float | None:
    """Return the seconds between watchdog messages, or None if systemd wants none."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    if not microseconds or os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(microseconds) / 2e6
