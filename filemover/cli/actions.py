"""`filemover retry`, `skip` and `resend`."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Annotated

import typer

from filemover.cli.completion import RuleOption
from filemover.cli.context import (
    JsonOption,
    RulesOption,
    Usage,
    complain,
    moment,
    read_rules,
    rules_named,
    working_engine,
)
from filemover.cli.dry_run import show_copies
from filemover.cli.terminal import counted, say
from filemover.core.records import State, Transfer
from filemover.engine import actions, waiting
from filemover.engine.engine import Engine
from filemover.engine.rule_context import RuleContext
from filemover.engine.scan import Scanner
from filemover.errors import MoverError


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
        metavar="[ID]...", help="As in the job log and status.", show_default=False, parser=_id
    ),
]
Chosen = dict[RuleContext, Iterable[Transfer]]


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
    rules: RulesOption = None,
) -> None:
    """Try a failed or in_doubt file again, at once.

    For one in doubt, this says that the delivery or command did not happen.

    With --rule, this is for the rule's failed files only.

    Example: filemover retry 812
    """
    with working_engine(read_rules(rules)) as engine:
        chosen = _choose(
            engine, ids, rule, _in_state("in_doubt" if in_doubt else "failed"), sends=True
        )
        for transfer in chain.from_iterable(chosen.values()) if ids and in_doubt else ():
            if transfer.state != "in_doubt":
                raise Usage(f"{transfer.id} is not in doubt", "leave out --in-doubt")
        if rule and not in_doubt:
            _mention(
                chosen, "in_doubt", "ask the other side, then retry or skip --delivered each id"
            )
        for context in chosen if new_mounts else ():
            with engine.journal.commit():
                engine.journal.rules.forget_mount_points(context.id)
        raise typer.Exit(_apply(chosen, actions.retry))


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
    action: Callable[[RuleContext, Transfer], None] = (
        partial(actions.accept, only=to or ())
        if delivered
        else partial(actions.skip, as_seen=everything)
    )
    with working_engine(read_rules(rules)) as engine:
        stuck = _in_state("in_doubt") if delivered else _in_state("failed", "in_doubt")
        formers = [] if delivered else engine.former_contexts()
        chosen = _choose(engine, ids, rule, _all_present if everything else stuck, formers=formers)
        if rule and delivered:
            _mention(chosen, "failed", "if you have delivered one by hand, give its id")
        status = _apply(chosen, action)
        actions.release_sources(engine)
    raise typer.Exit(status)


def resend(
    ids: Ids = None,
    rule: RuleOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Files finished since a date, or a duration such as 7d."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Deliver files again, from the archive or the kept source. Commands are not run again.

    A destination that still has the same content gets no second copy.

    Example: filemover resend --rule payroll --since 2027-01-04
    """
    rulebook = read_rules(rules)
    if since and ids:
        raise Usage("--since does not go with ids", "leave out one of them")
    if as_json and not dry_run:
        raise Usage("--json goes with --dry-run", "add that, or see filemover history --json")
    start = moment(since, "--since", rulebook.settings.timezone).timestamp() if since else 0.0
    if since and not rule:
        rule = [name for name, each in rulebook.rules.items() if each.enabled and each.to]

    def delivered(context: RuleContext) -> Iterable[Transfer]:
        finished = context.journal.transfers.finished_since(context.id, start)
        return (each for each in finished if each.outcome == "delivered" and not each.resends)

    with working_engine(rulebook) as engine:
        chosen = _choose(engine, ids, rule, delivered, sends=True)
        if dry_run:
            raise typer.Exit(0 if show_copies(chosen, as_json=as_json) else 1)
        raise typer.Exit(_apply(chosen, actions.resend))


def _in_state(*states: State) -> Callable[[RuleContext], Iterable[Transfer]]:
    def of_rule(context: RuleContext) -> Iterable[Transfer]:
        return (it for it in context.journal.transfers.unfinished(context.id) if it.state in states)

    return of_rule


def _mention(contexts: Iterable[RuleContext], state: State, advice: str) -> None:
    """Say how many files the command leaves alone, because they are in the other state."""
    for context in contexts:
        if totals := context.journal.transfers.unfinished_totals(context.id).get(state):
            files, words = counted(totals[0], "file"), state.replace("_", " ")
            say(f"{context.name}: this leaves out {files} {words}; {advice}.")


def _all_present(context: RuleContext) -> Iterable[Transfer]:
    if not context.is_here:
        print(f"{context.name}: only {context.home} can look into its source; run this there too.")
        return []
    if context.name in context.siblings:
        Scanner(context).scan()
        waiting.note_settled(context)
    return context.journal.transfers.unfinished(context.id)


def _choose(
    engine: Engine,
    ids: list[int] | None,
    names: list[str] | None,
    of_rule: Callable[[RuleContext], Iterable[Transfer]],
    *,
    sends: bool = False,
    formers: Sequence[RuleContext] = (),
) -> Chosen:
    """What `sends` files leaves out a group's disabled rules, as `once` does."""
    if bool(ids) == bool(names):
        raise Usage("give either ids or --rule", "filemover status and history show the ids")
    chosen: dict[RuleContext, list[Transfer]] = {}
    contexts = {
        context.id: context for context in (*engine.contexts.values(), *engine.twins(), *formers)
    }
    for number in dict.fromkeys(ids or ()):
        transfer = engine.journal.transfers.get(number) if 0 < number < 2**63 else None
        if transfer is None:
            nearest = engine.journal.transfers.nearest(min(max(number, 0), 2**62))
            advice = f"the nearest is {nearest.id} ({nearest.path})" if nearest else "there is none"
            raise Usage(f"no file has the id {number}", advice)
        if transfer.rule not in contexts:
            raise Usage(f"the rule of {number} is no longer in the rules file", "put it back")
        chosen.setdefault(contexts[transfer.rule], []).append(transfer)
    groups = {context.name: "" for context in formers} | engine.rulebook.groups
    wanted = rules_named(groups, names) if names else []
    if names and sends:
        wanted = [name for name in wanted if name in names or engine.rulebook.rules[name].enabled]
    named = [context for context in contexts.values() if context.name in wanted]
    return {**chosen, **{context: of_rule(context) for context in named}}


def _apply(chosen: Chosen, action: Callable[[RuleContext, Transfer], int | None]) -> int:
    """Do it to each, and advance those that it has made due. Return 1 if any is still stuck."""
    count, stuck = 0, False
    for context, transfers in chosen.items():
        context.journal.claims.recover(context.id)
        ids = []
        for transfer in transfers:
            count += 1
            try:
                ids.append(action(context, transfer) or transfer.id)
            except MoverError as error:
                complain(error)
                stuck = True
        if context.is_here:
            actions.advance_now(context, ids)
        elif ids:
            context.log.info("elsewhere", host=context.home, files=len(ids))
        stuck |= any(map(_is_stuck, map(context.journal.transfers.get, ids)))
        stuck |= any(context.stats.outcomes[each] for each in ("vanished", "quarantined"))
    if not count:
        print("No file needs that.")
    return 1 if stuck else 0


def _is_stuck(transfer: Transfer | None) -> bool:
    return transfer is not None and transfer.state in ("failed", "in_doubt")
