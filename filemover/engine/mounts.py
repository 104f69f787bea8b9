"""Detects an unmounted share, whose mount point would look like an empty folder."""

import os

from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator, os_errors
from filemover.rules.location import LOCAL, Location


def _mount_point(folder: str) -> str:
    path = os.path.realpath(folder)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    device = os.stat(path).st_dev
    while path != "/" and os.stat(os.path.dirname(path)).st_dev == device:
        path = os.path.dirname(path)
    return path


def _is_on(folder: str, mount_point: str) -> bool:
    """Return True if a file system is mounted there, and the folder is on it."""
    try:
        device = os.stat(mount_point).st_dev
        is_mounted = mount_point == "/" or os.stat(os.path.dirname(mount_point)).st_dev != device
        return is_mounted and os.stat(folder).st_dev == device
    except OSError:
        return False


def require(context: RuleContext, location: Location) -> None:
    """Raise NeedsOperator if a local folder's file system is no longer mounted."""
    if location.connection != LOCAL:
        return
    rules = context.journal.rules
    recorded = rules.mount_point(context.id, location.root)
    if recorded and _is_on(location.root, recorded):
        return
    with os_errors(f"look at {location.root}"):
        present = _mount_point(location.root)
    if present == recorded:
        return
    if recorded and not os.path.ismount(recorded):
        raise NeedsOperator(
            f"{recorded} is no longer mounted, and {location.root} was on it",
            f"mount it; if it is gone for good: filemover retry --rule {context.name} --new-mounts",
        )
    with context.journal.commit():
        rules.note_mount_point(context.id, location.root, present)
