"""Finds the rules whose windows would never let work start."""

import time
from collections.abc import Iterator

from filemover.config.problems import Keys
from filemover.rules.rulebook import Rulebook
from filemover.rules.timing import OWN, Timing


def never_open(rulebook: Rulebook) -> Iterator[tuple[str, Keys, str]]:
    for name, rule in rulebook.rules.items():
        timing = Timing(rule, rulebook)
        if not timing.window or timing.window.opens_at(time.time()):
            continue
        listed = " and ".join(
            f"the window {window}" + f" of {owner}" * (owner != OWN)
            for owner, window in timing.windows.items()
        )
        if timing.window.spans:
            advice = "change the window, or give the calendar another weekend"
            yield name, ("calendar",), f"no business day falls in {listed}; {advice}"
        else:
            advice = "widen one, or let two rules pass the files through a local folder"
            yield name, ("window",), f"{listed} are never open together; {advice}"
