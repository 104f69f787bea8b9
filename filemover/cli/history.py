"""`filemover history`."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer

from filemover.cli.completion import RuleOption
from filemover.cli.context import JsonOption, RulesOption, Usage, moment, print_json_array
from filemover.cli.journeys import Journey, Narrator, ShownDelivery
from filemover.cli.reading import Reading, open_reading
from filemover.cli.terminal import clock, say, size_text
from filemover.errors import suggest
from filemover.journal.history import STATES, Glob, History, Search
from filemover.text.names import printable

_DELIVERY_STATES = {
    "staging": "not yet at",
    "publishing": "being published at",
    "published": "published, but not yet flushed, at",
    "partial": "broken off at",
    "in_doubt": "in doubt at",
    "left": "left out, the name is taken:",
}
_COMMAND_STATES = {
    "succeeded": "succeeded",
    "started": "started, with no known end",
    "accepted": "cut short; an operator accepted it as done",
}
_SOURCE_STATES = {
    "kept": "left in place",
    "removed": "removed",
    "replaced": "replaced by a later version",
    "gone": "taken away before it was done",
}


def history(
    glob: Annotated[
        str | None,
        typer.Argument(
            metavar="[GLOB]",
            help="Fits source names and delivered names, in any letter case.",
            show_default=False,
        ),
    ] = None,
    rule: RuleOption = None,
    state: Annotated[
        list[str] | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help=f"One of {', '.join(STATES)}. Repeatable.",
            autocompletion=lambda: list(STATES),
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Nothing finished before a date, or a duration ago."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, max=10**9, metavar="N", help="Files to show; 0 for all.")
    ] = 20,
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each file's journey, newest first.

    It says where the file went, and how that was verified.

    Example: filemover history 'pay*0105*' --rule payroll --since 7d
    """
    with open_reading(rules) as reading:
        search = Search(
            _glob(glob) if glob else None,
            [reading.ids[name] for name in reading.named(rule or ()) if name in reading.ids],
            list(map(_state, state or ())),
            moment(since, "--since", reading.zone).timestamp() if since else None,
        )
        journeys = _journeys(reading, search)
        newest = islice(journeys, limit or None)
        count = print_json_array(map(asdict, newest)) if as_json else _show(newest)
        sys.stdout.flush()
        if next(journeys, None):
            print(f"These are the newest {count}; --limit 0 shows all.", file=sys.stderr)
        elif not count and not as_json:
            is_bare = glob and "*" not in glob
            advice = f" For part of a name, write '*{glob}*'." if is_bare else ""
            print(printable(f"No such file is on record.{advice}"), file=sys.stderr)


def _glob(text: str) -> Glob:
    try:
        return Glob(text)
    except re.error as error:
        raise Usage(f"'{text}' is not a glob: {error.msg}", "write it like '*.csv'") from None


def _state(text: str) -> str:
    state = text.lower().replace("-", "_")
    if state not in STATES:
        raise Usage(f"there is no state '{text}'", suggest(state, STATES))
    return state


def _journeys(reading: Reading, search: Search) -> Iterator[Journey]:
    if reading.tables:
        narrator = Narrator(reading, reading.tables)
        for transfer, deliveries in History(reading.tables.database).find(search):
            yield narrator.journey(transfer, deliveries)


def _show(journeys: Iterable[Journey]) -> int:
    count = 0
    for count, journey in enumerate(journeys, 1):
        if count > 1:
            say()
        when = clock(journey.finished_at or journey.found_at or "")
        title = f"{when}  {journey.rule}  {journey.id} {journey.file}: {journey.state}"
        say(title, state=journey.state, bold=True)
        for label, text in _stages(journey):
            if text:
                say(f"  {label:<11}{text}")
    return count


def _stages(journey: Journey) -> Iterator[tuple[str, str]]:
    yield "from", journey.source
    yield "", _facts(journey.size, journey.md5, f"found {clock(journey.found_at or '')}")
    if journey.resend_of:
        yield "resend", f"of {journey.resend_of}"
    yield from _commands(journey, "before")
    for delivery in journey.deliveries:
        yield from _delivery(delivery)
    yield from _commands(journey, "after")
    if journey.accepted:
        yield "accepted", "an operator counted it as delivered"
    if journey.reason != journey.cause:
        yield "reason", journey.reason
    yield "cause", f"{journey.step}: {journey.cause}" if journey.step else journey.cause
    yield "remedy", journey.remedy
    yield "resolve", journey.resolve
    if journey.finished_at and not journey.resend_of:
        yield "source", _SOURCE_STATES[journey.source_state]


def _delivery(delivery: ShownDelivery) -> Iterator[tuple[str, str]]:
    label = "to" if delivery.role == "output" else delivery.role
    if delivery.state in _DELIVERY_STATES:
        yield label, f"{_DELIVERY_STATES[delivery.state]} {delivery.to}"
        return
    proof = "not verified" if delivery.verified == "none" else f"verified: {delivery.verified}"
    fate = "since pruned by retention" if delivery.state == "pruned" else ""
    at = delivery.at and f"delivered {clock(delivery.at)}"
    yield label, delivery.to
    yield "", _facts(delivery.size, delivery.md5, at, proof, fate)


def _commands(journey: Journey, hook: str) -> Iterator[tuple[str, str]]:
    for command in journey.commands:
        if command.hook == hook:
            ending = _COMMAND_STATES[command.state]
            yield hook, ending + (f" for {command.output}" if command.output else "")


def _facts(size: int | None, md5: str | None, *others: str | None) -> str:
    return ", ".join(filter(None, (size_text(size), md5 and f"md5 {md5}", *others)))
