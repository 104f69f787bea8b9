"""`filemover history`."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from filemover.app.arguments import Usage
from filemover.app.export import describe_action, history_csv
from filemover.app.history import (
    DeliveryDetails,
    EventDetails,
    HistoryFilter,
    TransferDetails,
    find_transfers,
    one_transfer,
)
from filemover.app.view import open_view, plain_time
from filemover.cli import listing
from filemover.cli.options import JsonOption, RuleOption, RulesOption
from filemover.cli.terminal import say, size_text
from filemover.config.loader import find_rules_file
from filemover.journal.history import STATES
from filemover.text.words import counted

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
            metavar="GLOB",
            help="Matches source names and delivered names, in any letter case.",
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
    since: listing.SinceOption = "",
    until: listing.UntilOption = "",
    md5: Annotated[
        str,
        typer.Option(
            "--md5", metavar="MD5", help="That of a source or a delivered file.", show_default=False
        ),
    ] = "",
    number: Annotated[
        int | None, typer.Option("--id", metavar="ID", help="Just this file.")
    ] = None,
    bundle: Annotated[
        int | None, typer.Option(metavar="ID", help="The members of this bundle.")
    ] = None,
    before: listing.BeforeOption = None,
    limit: listing.LimitOption = None,
    rules: RulesOption = None,
    as_json: JsonOption = False,
    as_csv: listing.CsvOption = False,
) -> None:
    """Show what became of each file, newest first.

    It says where the file went, how that was verified, what failed, and who did what.

    Example: filemover history 'pay*0105*' --rule payroll --since 7d
    """
    form = listing.chosen_form(as_json=as_json, as_csv=as_csv)
    wanted = HistoryFilter(glob or "", rule or (), state or (), since, until, md5, before, bundle)
    if number is not None and wanted != HistoryFilter():
        raise Usage("--id goes with no other filter", "leave out one of them")
    advice = f" For part of a name, write '*{glob}*'." if glob and "*" not in glob else ""
    with open_view(find_rules_file(rules)) as view:
        found = (
            find_transfers(view, wanted) if number is None else iter([one_transfer(view, number)])
        )
        listing.show(found, form, limit, _show, history_csv, f"No such file is on record.{advice}")


def _show(transfers: Iterable[TransferDetails]) -> None:
    for count, transfer in enumerate(transfers, 1):
        if count > 1:
            say()
        when = plain_time(transfer.finished_at or transfer.found_at)
        title = f"{when}  {transfer.rule}  {transfer.id} {transfer.file}: {transfer.state}"
        say(title, state=transfer.state, bold=True)
        for label, text in _lines(transfer):
            if text:
                say(f"  {label:<11}{text}")


def _lines(transfer: TransferDetails) -> Iterator[tuple[str, str]]:
    yield "from", transfer.source or f"made by filemover, as a {transfer.origin}"
    yield "", _facts(transfer.size, transfer.md5, f"found {plain_time(transfer.found_at)}")
    if transfer.resend_of:
        yield (
            "resend",
            f"of {transfer.resend_of}" + (transfer.resend_to and f", only to {transfer.resend_to}"),
        )
    yield from _group(transfer)
    yield from map(_event, transfer.events)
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
    yield "ask", transfer.ask
    yield "resolve", transfer.resolve
    if transfer.finished_at and transfer.source_state and not transfer.resend_of:
        yield "source", _SOURCE_STATES[transfer.source_state]


def _group(transfer: TransferDetails) -> Iterator[tuple[str, str]]:
    if it := transfer.bundle:
        yield "in bundle" if it.origin == "bundle" else "with", f"{it.id} {it.name}: {it.state}"
    if transfer.members:
        yield "members", counted(transfer.members, "file")
        yield from (("", f"{it.id} {it.name}") for it in transfer.first_members)
    if more := transfer.members - len(transfer.first_members):
        yield "", f"and {more} more; --bundle {transfer.id} shows all"


def _event(event: EventDetails) -> tuple[str, str]:
    when = plain_time(event.at)
    if event.user:
        return "action", f"{when}  {describe_action(event)}"
    repeats = f" ({event.times} times, until {plain_time(event.last_at)})" * (event.times > 1)
    return "failure", f"{when}  {event.step}: {event.detail}{repeats}"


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
