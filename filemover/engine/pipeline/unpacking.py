"""Holds an unfinished file if an edit has changed how far its zip or tar is unpacked."""

from collections.abc import Iterable

from filemover.errors import NeedsOperator


def refuse_other_form(sent: Iterable[str], wanted: Iterable[str], receiver: str) -> None:
    """Raise if a wanted member lies within one that the receiver has had, or contains it."""
    had, all_wanted = set(sent), set(wanted)
    old, new = had - all_wanted, all_wanted - had
    if old and (old & _containers(new) or new & _containers(old)):
        raise NeedsOperator(
            f"it has gone to {receiver} before an edit changed how it is unpacked",
            "put the steps back until it is finished, or skip it",
        )


def _containers(members: set[str]) -> set[str]:
    """Return what the members were unpacked from. The source is "", and a companion starts "/"."""
    inner = {it[:end] for it in members for end in range(1, len(it)) if it[end] == "/"}
    return inner | {"" for it in members if it and not it.startswith("/")}
