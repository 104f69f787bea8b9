"""`filemover retry`, `skip` and `resend`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

import typer

from filemover.app.actions import Chosen, Request, count_in_state
from filemover.app.arguments import Usage, assigned, moment
from filemover.cli.actor import ReasonOption, shell_actor
from filemover.cli.context import working_engine
from filemover.cli.options import JsonOption, RuleOption, RulesOption, read_rules
from filemover.cli.terminal import complain, print_json, say
from filemover.core.transfer import State
from filemover.engine.rule_context import RuleContext
from filemover.rules.rulebook import Rulebook
from filemover.text.words import counted


def _id(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Usage(
            f"'{text}' is not an id", "give the number that status or history shows, or --rule NAME"
        ) from None


Ids = Annotated[
    list[int] | None,
    typer.Argument(
        metavar="ID", help="As in the job log and status.", show_default=False, parser=_id
    ),
]
Until = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Of a rule's files in doubt, only those in doubt by then."),
]


def retry(
    ids: Ids = None,
    rule: RuleOption = None,
    new_mounts: Annotated[
        bool,
        typer.Option(
            "--new-mounts", help="Accept the rule's folders on the disks they are on now."
        ),
    ] = False,
    in_doubt: Annotated[
        bool,
        typer.Option(
            "--in-doubt", help="With --rule: its files in doubt, which may then arrive twice."
        ),
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Correct a value that once --set gave these ids."
        ),
    ] = None,
    until: Until = None,
    reason: ReasonOption = "",
    rules: RulesOption = None,
) -> None:
    """Try a failed or in_doubt file again, at once.

    For one in doubt, this says that the delivery or command did not happen.

    With --rule, this is for the rule's failed files only.

    Example: filemover retry 812
    """
    if assignments and rule:
        raise Usage("--set does not go with --rule", "give the ids of the files that it is for")
    if until is not None and not (rule and in_doubt):
        raise Usage("--until goes with --rule and --in-doubt", "add them, or leave it out")
    rulebook = read_rules(rules, assigned(assignments))
    with _request(rulebook, ids, rule, reason) as request:
        chosen = request.to_retry(in_doubt=in_doubt)
        if rule and in_doubt:
            chosen = _known_doubts(request, chosen, until, rulebook, "Send all of them again?")
        elif rule:
            advice = "ask the other side, then retry or skip --delivered each id"
            _mention_left_out(chosen, "in_doubt", advice)
        request.retry(chosen, new_mounts=new_mounts, sets_variables=bool(assignments))


def skip(
    ids: Ids = None,
    rule: RuleOption = None,
    delivered: Annotated[
        bool,
        typer.Option("--delivered", help="Accept it as done, and go on to archive and remove it."),
    ] = False,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="With --delivered: just this delivery did happen."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="With --rule: every file that is in the source now.")
    ] = False,
    until: Until = None,
    reason: ReasonOption = "",
    rules: RulesOption = None,
) -> None:
    """Give up on a file. It stays in the source, and a new version of it will be taken.

    With --rule, this is for the rule's failed and in_doubt files; with --delivered too, only for
    those in doubt.

    Example: filemover skip --delivered 812
    """
    if everything and (delivered or not rule):
        raise Usage("--all goes with --rule alone", "write filemover skip --rule NAME --all")
    if to and not delivered:
        raise Usage("--to goes with --delivered", "write filemover skip --delivered ID --to PATH")
    if until is not None and not (rule and delivered):
        raise Usage("--until goes with --rule and --delivered", "add them, or leave it out")
    rulebook = read_rules(rules)
    with _request(rulebook, ids, rule, reason) as request:
        if delivered:
            chosen = request.to_accept()
            if rule:
                advice = "if you have delivered one by hand, give its id"
                _mention_left_out(chosen, "failed", advice)
                chosen = _known_doubts(request, chosen, until, rulebook, "Have all arrived?")
            request.accept(chosen, to or ())
        else:
            chosen = request.to_skip_all(_mention_host) if everything else request.to_skip()
            request.skip(chosen, as_seen=everything)


def resend(
    ids: Ids = None,
    rule: RuleOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Files finished since a date, or a duration such as 7d."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="LOCATION", help="Only to this destination, or to any other folder."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    reason: ReasonOption = "",
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Deliver files again, from the archive or the kept source. Commands are not run again.

    A destination that still has the same content gets no second copy. A folder that is none of the
    rule's destinations gets only the rule's own steps, and nothing in it is overwritten.

    Example: filemover resend --rule payroll --since 2027-01-04
    """
    rulebook = read_rules(rules)
    if since and ids:
        raise Usage("--since does not go with ids", "leave out one of them")
    if to is not None and not to.strip():
        raise Usage("--to is empty", "give a folder or connection:folder")
    if as_json and not dry_run:
        raise Usage("--json goes with --dry-run", "add that, or see filemover history --json")
    start = moment(since, "--since", rulebook.settings.timezone).timestamp() if since else None
    with _request(rulebook, ids, rule, reason, dry_run=dry_run) as request:
        chosen = request.to_resend(start)
        if not dry_run:
            request.resend(chosen, to)
        elif as_json:
            print_json(list(request.copies_to_resend(chosen, to)))
        else:
            for copy in request.copies_to_resend(chosen, to):
                line = "{rule}: would resend {id} {file} from {from}" + " to {to}" * bool(to)
                say(line.format_map(copy))


@contextmanager
def _request(
    rulebook: Rulebook,
    ids: list[int] | None,
    names: list[str] | None,
    reason: str,
    *,
    dry_run: bool = False,
) -> Iterator[Request]:
    """Open a request for the block, and then exit with its result."""
    actor = shell_actor(reason)  # `working_engine` may switch from root to another user.
    with working_engine(rulebook) as engine:
        yield (request := Request(engine, ids, names, actor, complain))
    if not (request.files or dry_run):
        print("No file needs that.")
    raise typer.Exit(0 if request.ok else 1)


def _known_doubts(
    request: Request, chosen: Chosen, until: str | None, rulebook: Rulebook, question: str
) -> Chosen:
    """Keep the doubts that the operator knows of, as others may have come since the last look."""
    zone = rulebook.settings.timezone
    end = None if until is None else moment(until, "--until", zone).timestamp()
    chosen, moments = request.pin_doubts(chosen, end)
    if moments and end is None and os.isatty(0) and sys.stdout.isatty():
        last = datetime.fromtimestamp(max(moments), zone)
        say(f"{counted(len(moments), 'file')} in doubt, the newest since {last:%Y-%m-%d %H:%M:%S}.")
        if not typer.confirm(question):
            raise Usage("nothing was changed", "give the ids, or --until the time when you looked")
    return chosen


def _mention_left_out(chosen: Chosen, state: State, advice: str) -> None:
    for rule, files in count_in_state(chosen, state):
        words = state.replace("_", " ")
        say(f"{rule}: this leaves out {counted(files, 'file')} {words}; {advice}.")


def _mention_host(context: RuleContext) -> None:
    print(f"{context.name}: only {context.home} can look into its source; run this there too.")
