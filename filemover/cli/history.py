"""`filemover history`."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer

from filemover.app.history import DeliveryDetails, TransferDetails, find_transfers
from filemover.app.view import open_view, plain_time
from filemover.cli.options import JsonOption, RuleOption, RulesOption
from filemover.cli.terminal import print_json_array, say, size_text
from filemover.config.loader import find_rules_file
from filemover.journal.history import STATES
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
    with open_view(find_rules_file(rules)) as view:
        transfers = find_transfers(view, glob, rule or (), state or (), since)
        newest = islice(transfers, limit or None)
        count = print_json_array(map(asdict, newest)) if as_json else _show(newest)
        sys.stdout.flush()
        if next(transfers, None):
            print(f"These are the newest {count}; --limit 0 shows all.", file=sys.stderr)
        elif not count and not as_json:
            is_bare = glob and "*" not in glob
            advice = f" For part of a name, write '*{glob}*'." if is_bare else ""
            print(printable(f"No such file is on record.{advice}"), file=sys.stderr)


def _show(transfers: Iterable[TransferDetails]) -> int:
    count = 0
    for count, transfer in enumerate(transfers, 1):
        if count > 1:
            say()
        when = plain_time(transfer.finished_at or transfer.found_at)
        title = f"{when}  {transfer.rule}  {transfer.id} {transfer.file}: {transfer.state}"
        say(title, state=transfer.state, bold=True)
        for label, text in _lines(transfer):
            if text:
                say(f"  {label:<11}{text}")
    return count


def _lines(transfer: TransferDetails) -> Iterator[tuple[str, str]]:
    yield "from", transfer.source
    yield "", _facts(transfer.size, transfer.md5, f"found {plain_time(transfer.found_at)}")
    if transfer.resend_of:
        yield "resend", f"of {transfer.resend_of}"
    yield from _commands(transfer, "before")
    for delivery in transfer.deliveries:
        yield from _delivery(delivery)
    yield from _commands(transfer, "after")
    if transfer.accepted:
        yield "accepted", "an operator counted it as delivered"
    if transfer.reason != transfer.cause:
        yield "reason", transfer.reason
    yield "cause", f"{transfer.step}: {transfer.cause}" if transfer.step else transfer.cause
    yield "remedy", transfer.remedy
    yield "resolve", transfer.resolve
    if transfer.finished_at and not transfer.resend_of:
        yield "source", _SOURCE_STATES[transfer.source_state]


def _delivery(delivery: DeliveryDetails) -> Iterator[tuple[str, str]]:
    label = "to" if delivery.role == "output" else delivery.role
    if delivery.state in _DELIVERY_STATES:
        yield label, f"{_DELIVERY_STATES[delivery.state]} {delivery.to}"
        return
    proof = "not verified" if delivery.verified == "none" else f"verified: {delivery.verified}"
    pruned = "since pruned by retention" if delivery.state == "pruned" else ""
    at = delivery.at and f"delivered {plain_time(delivery.at)}"
    yield label, delivery.to
    yield "", _facts(delivery.size, delivery.md5, at, proof, pruned)


def _commands(transfer: TransferDetails, hook: str) -> Iterator[tuple[str, str]]:
    for command in transfer.commands:
        if command.hook == hook:
            ending = _COMMAND_STATES[command.state]
            yield hook, ending + (f" for {command.output}" if command.output else "")


def _facts(size: int | None, md5: str | None, *others: str | None) -> str:
    return ", ".join(filter(None, (size_text(size), md5 and f"md5 {md5}", *others)))
