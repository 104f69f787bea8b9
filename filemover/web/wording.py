"""The console's plain words for the journal's states and actions."""

from typing import NamedTuple


class StateWords(NamedTuple):
    label: str
    tone: str
    """Chooses the colour and the icon."""
    meaning: str = ""
    """For the state of a file."""


_STATES = {
    "ok": StateWords("OK", "good"),
    "delivered": StateWords(
        "Delivered", "good", "Each of its destinations has received this file."
    ),
    "waiting": StateWords("Waiting", "busy", "This file has been found, but has not gone yet."),
    "failed": StateWords("Failed", "bad", "The last attempt failed. The source file is kept."),
    "in_doubt": StateWords(
        "In doubt", "doubt", "This file may or may not have arrived. It is held until someone says."
    ),
    "late": StateWords("Late", "warn"),
    "paused": StateWords("Paused", "paused"),
    "failing": StateWords("Failing", "bad"),
    "lost": StateWords("Lost", "bad"),
    "unused": StateWords("Not used yet", "plain"),
    "running": StateWords("Running", "good"),
    "empty": StateWords("Empty", "plain", "This file was empty, so the rule did not send it."),
    "duplicate": StateWords(
        "Duplicate", "plain", "The rule had delivered the same content before, so it sent nothing."
    ),
    "deleted": StateWords(
        "Deleted", "plain", "This file was old, and the rule deletes such files."
    ),
    "left": StateWords(
        "Not sent", "warn", "Its name was taken, or no destination takes it. The source is kept."
    ),
    "skipped": StateWords("Given up", "plain", "An operator gave up on this file."),
    "quarantined": StateWords(
        "Quarantined", "bad", "This file can never be delivered, and has been moved aside."
    ),
    "superseded": StateWords(
        "Superseded", "warn", "A newer version replaced this file before it was delivered in full."
    ),
    "vanished": StateWords(
        "Vanished", "bad", "Someone took this file away before it was delivered everywhere."
    ),
    "done": StateWords("Finished", "plain"),
}

_ACTIONS = {
    "retry": "Tried again",
    "skip": "Gave up",
    "skip_delivered": "Marked as arrived",
    "resend": "Resent",
    "new_mounts": "Accepted new disks",
    "again": "Took delivered files again",
    "pause": "Paused",
    "resume": "Resumed",
    "run": "Started a run",
    "test": "Tested",
    "reload": "Reloaded the rules",
    "reload_refused": "Refused new rules",
    "login": "Logged in",
    "login_failed": "Failed to log in",
    "logout": "Logged out",
    "login_link": "Made a login link",
    "user_add": "Added a user",
    "user_remove": "Removed a user",
    "user_password": "Changed a password",
    "token_add": "Added a token",
    "token_remove": "Removed a token",
}

WAITING = {
    "in_doubt": "In doubt",
    "working": "Being worked on",
    "marker": "Waiting for a marker",
    "member": "Waiting to travel with other files",
    "behind": "Behind another file",
    "window": "Waiting for its window",
    "settling": "Perhaps still being written",
}

DELIVERIES = {
    "staging": "Not yet at",
    "publishing": "Being handed over at",
    "published": "Handed over, but not yet flushed, at",
    "partial": "Broken off at",
    "in_doubt": "May have arrived at",
    "left": "Left out, since the name is taken:",
}

ROLES = {
    "output": "Delivered to",
    "archive": "Archived as",
    "quarantine": "Moved to quarantine as",
    "marker": "Marker written at",
    "checksum": "Checksum file written at",
}

FAILURES = {
    "before": "The command before delivery failed",
    "after": "The command after delivery failed",
    "deliver": "Delivery failed",
    "duplicate": "Held as a duplicate",
}

_PROOFS = {
    "none": "not verified",
    "size": "verified by size",
    "already-there": "the same content was already there",
    "operator": "on an operator's word",
}

COMMANDS = {
    "succeeded": "succeeded",
    "started": "was started, with no known end",
    "accepted": "was cut short, and an operator accepted it as done",
}

SOURCES = {
    "kept": "Left in place",
    "removed": "Removed",
    "replaced": "Since replaced by a later version",
    "gone": "Taken away by someone else",
}


def state_words(state: str) -> StateWords:
    return _STATES.get(state) or StateWords(plain(state), "plain")


def action_label(action: str) -> str:
    return _ACTIONS.get(action) or plain(action)


def proof(method: str) -> str:
    if method == "read-back" or "md5" in method:
        return "verified by checksum"
    return _PROOFS.get(method) or f"verified by {method}"


def plain(name: str) -> str:
    """Return a label for a name that has no words of its own."""
    return name.replace("_", " ").capitalize()
