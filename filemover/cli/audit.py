"""`filemover audit`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from filemover.app.audit import ACTIONS, AuditEntry, AuditFilter, find_audit
from filemover.app.export import audit_csv
from filemover.app.view import open_view, plain_time
from filemover.cli import listing
from filemover.cli.options import JsonOption, RuleOption, RulesOption
from filemover.cli.terminal import say
from filemover.config.loader import find_rules_file


def audit(
    rule: RuleOption = None,
    user: Annotated[
        str, typer.Option(metavar="NAME", help="Only this user or token.", show_default=False)
    ] = "",
    action: Annotated[
        list[str] | None,
        typer.Option(
            "--action",
            metavar="ACTION",
            help=f"One of {', '.join(ACTIONS)}. Repeatable.",
            autocompletion=lambda: list(ACTIONS),
        ),
    ] = None,
    since: listing.SinceOption = "",
    until: listing.UntilOption = "",
    before: listing.BeforeOption = None,
    limit: listing.LimitOption = None,
    rules: RulesOption = None,
    as_json: JsonOption = False,
    as_csv: listing.CsvOption = False,
) -> None:
    """Show who did what, when, from where and why, newest first.

    Example: filemover audit --action resend --since 2027-01-01 --until 2027-03-31 --csv
    """
    form = listing.chosen_form(as_json=as_json, as_csv=as_csv)
    with open_view(find_rules_file(rules)) as view:
        wanted = AuditFilter(rule or (), user, action or (), since, until, before)
        entries = find_audit(view, wanted)
        listing.show(entries, form, limit, _show, audit_csv, "No such action is on record.")


def _show(entries: Iterable[AuditEntry]) -> None:
    for it in entries:
        words = (it.action, it.rule, it.transfer, it.subject, it.resent_as and f"as {it.resent_as}")
        what = " ".join(str(word) for word in words if word)
        say(f"{plain_time(it.at)}  {it.user}  {what}", bold=True)
        origin = ", ".join(filter(None, (it.via, it.address)))
        for label, text in (("from", origin), ("detail", it.detail), ("reason", it.reason)):
            if text:
                say(f"  {label:<8}{text}")
