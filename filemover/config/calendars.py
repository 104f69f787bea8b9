"""Reads the `calendars` section."""

from filemover.config.gaps import report_gaps
from filemover.config.problems import Problems
from filemover.config.tree import Map
from filemover.config.validation import EXPECTED_MAP, validate
from filemover.options import Scope
from filemover.rules.calendars import CalendarOptions
from filemover.text.calendars import Calendar


def read_calendars(section: Map, scope: Scope, problems: Problems) -> dict[str, Calendar]:
    """Read the calendars. A faulty one gets a placeholder, so that its rules can be checked."""
    calendars = {}
    for name, written in section.items():
        options = None
        if isinstance(written, Map):
            written = written.at(section.positions[name])
            report_gaps(written, problems)
            options = validate(CalendarOptions, written, scope, problems)
        else:
            problems.add(section.positions[name], f"{EXPECTED_MAP}, such as 'holidays: XFED'")
        calendars[name] = options.named(name) if options else Calendar(name, weekend=frozenset())
    return calendars
