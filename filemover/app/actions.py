"""`retry`, `skip` and `resend`, for transfers chosen by id or by rule."""

import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, groupby, islice

from filemover.app.arguments import Unknown, Usage, checked_id, rules_named
from filemover.app.resend_place import resend_place
from filemover.app.variable_contexts import VariableContexts
from filemover.core.transfer import State, Transfer
from filemover.core.variables import ANY_VALUES
from filemover.engine import actions, waiting
from filemover.engine.actions import Decision
from filemover.engine.engine import Engine
from filemover.engine.redirection import place_of
from filemover.engine.rule_context import RuleContext
from filemover.engine.scan import Scanner
from filemover.errors import MoverError
from filemover.journal.database import JournalError, placeholders
from filemover.journal.events import Actor
from filemover.journal.parents import Parents
from filemover.journal.stuck import Stuck
from filemover.rules.location import format_location
from filemover.system.joblog import Log

Chosen = dict[RuleContext, Iterable[Transfer]]
"""Each rule's chosen transfers. They are read lazily, so a choice can be used only once."""
_Action = Callable[[Decision], list[int]]
_OfRule = Callable[[RuleContext], Iterable[Transfer]]

_PAGE = 200  # The workers wait for the journal while a page is written.
_POLL_SECONDS = 0.1


class Request:
    """One request about the transfers with `ids`, or about those of the rules and groups `names`.

    First a `to_…` method chooses the transfers or raises `Usage`, and then another acts on them.
    If the action is refused for a transfer, `on_refusal` gets the error and the others go on.
    """

    def __init__(
        self,
        engine: Engine,
        ids: Sequence[int] | None,
        names: Sequence[str] | None,
        actor: Actor,
        on_refusal: Callable[[MoverError], None],
        *,
        groups: Sequence[str] | None = None,
        state: State | None = None,
        last_event: int | None = None,
        wait: float | None = None,
    ) -> None:
        """Prepare a request, for only the rules in `groups` and the files in `state`, if given.

        `last_event` is as in `Decision`.

        With `wait`, the files are worked on in a thread, and an action returns after that many
        seconds at the latest.
        """
        self._engine = engine
        self._ids = ids or ()
        self._names = names or ()
        self._actor = actor
        self._on_refusal = on_refusal
        self._groups = groups
        self._state = state
        self._last_event = last_event
        self._wait = wait
        self._contexts = VariableContexts(engine)
        # The service's engine has counted files before this request.
        self._earlier_losses = {id(it.stats): _losses(it) for it in engine.contexts.values()}
        self.files = 0
        """The number of transfers that the action was tried on."""
        self.ids: list[int] = []
        """The transfers that the action has changed, or that a resend has added."""
        self.ok = True
        """False if a transfer was refused, is still stuck, has vanished or was quarantined."""
        self.is_done = False
        """True once each file has had its attempt, so that `ok` is final."""
        self.waits_because = ""
        """The pause or window that keeps the files from their attempt. It needs `wait`."""

    def to_retry(self, *, in_doubt: bool) -> Chosen:
        chosen = self._choose(_in_state("in_doubt" if in_doubt else "failed"), sends=True)
        for transfer in chain.from_iterable(chosen.values()) if self._ids and in_doubt else ():
            if transfer.state != "in_doubt":
                raise Usage(f"{transfer.id} is not in doubt", in_shell="leave out --in-doubt")
        return _with_parents(chosen)

    def pin_doubts(self, chosen: Chosen, until: float | None) -> tuple[Chosen, list[float]]:
        """Keep the files that came into doubt by `until`, and return those times too.

        A file that has a new doubt before the action reaches it is refused.
        """
        events, moments = self._engine.journal.events, []
        self._last_event = events.last_id()
        pinned: Chosen = {}
        for context, transfers in chosen.items():
            pinned[context] = kept = []
            for each in transfers:
                times = (it.first_at for it in events.of(each.rule, [each.id]))
                moment = max(times, default=each.found_at)
                if until is None or moment <= until:
                    kept.append(each)
                    moments.append(moment)
        return pinned, moments

    def to_accept(self) -> Chosen:
        return self._choose(_in_state("in_doubt"))

    def to_skip(self) -> Chosen:
        return self._choose(_in_state("failed", "in_doubt"), self._engine.former_contexts())

    def to_skip_all(self, on_other_host: Callable[[RuleContext], None]) -> Chosen:
        """Scan the sources, and choose all files in them. Only a rule's own host can scan it."""

        def present(context: RuleContext) -> Iterable[Transfer]:
            if not context.is_here:
                on_other_host(context)
                return []
            if context.name in context.siblings:
                self._record_every_file(context)
            unfinished = context.journal.transfers.unfinished(context.id)
            return (it for it in unfinished if not _will_follow_parent(context, it))

        return self._choose(present, self._engine.former_contexts())

    def _record_every_file(self, context: RuleContext) -> None:
        """Scan, and end the transfers that keep a scan from recording the file at their path."""
        context.journal.claims.recover(context.id)
        Scanner(context).scan()
        latest = (it for it in context.journal.transfers.unfinished(context.id) if it.is_latest)
        if elsewhere := [each for each in latest if each.connection != context.source.name]:
            self.skip({context: elsewhere})
            Scanner(context).scan()
        if actions.end_overwritten(context):
            Scanner(context).scan()
        waiting.note_settled(context)

    def to_resend(self, since: float | None) -> Chosen:
        """Choose delivered files. With `since` alone, look at every rule that can send."""
        if since is not None and not self._names:
            rules = self._engine.rulebook.rules
            self._names = [name for name, rule in rules.items() if rule.enabled and rule.to]

        def delivered(context: RuleContext) -> Iterable[Transfer]:
            finished = context.journal.transfers.finished_since(context.id, since or 0.0)
            files = (it for it in finished if it.outcome == "delivered" and it.is_new_content)
            # Once an edit has taken `bundle` out, the members are resent in place of their bundle.
            return (each for each in files if each.has_source or context.rule.bundle)

        return _with_parents(self._choose(delivered, sends=True))

    def retry(
        self, chosen: Chosen, *, new_mounts: bool = False, sets_variables: bool = False
    ) -> None:
        journal = self._engine.journal
        for context in chosen if new_mounts else ():
            with journal.commit():
                journal.rules.forget_mount_points(context.id)
                journal.events.add_action(self._actor, "new_mounts", rule=context.id)
        retry = partial(actions.retry, sends_duplicates=bool(self._ids))
        self._apply(chosen, partial(retry, sets_variables=sets_variables))

    def accept(self, chosen: Chosen, only: Sequence[str] = ()) -> None:
        self._apply(chosen, partial(actions.accept, only=only))
        actions.release_sources(self._engine)

    def skip(self, chosen: Chosen, *, as_seen: bool = False) -> None:
        self._apply(chosen, partial(actions.skip, as_seen=as_seen))
        actions.release_sources(self._engine)

    def resend(self, chosen: Chosen, to: str | None = None) -> None:
        """Resend to all destinations, or only `to` one. From the shell, that may be any folder."""
        place_for = self._places(chosen, to)
        self._apply(chosen, lambda decision: actions.resend(decision, place_for(decision.context)))

    def copies_to_resend(
        self, chosen: Chosen, to: str | None = None
    ) -> Iterator[dict[str, object]]:
        """Yield the copy from which `resend` would send each transfer, and change nothing."""
        place_for = self._places(chosen, to)
        for rule, transfers in chosen.items():
            for each in transfers:
                place = place_for(context := self._contexts.of(rule, each))
                try:
                    connection, entry = actions.copy_to_resend(context, each, place)
                except MoverError as error:
                    self._refuse(error)
                    continue
                route = {"from": format_location(connection, entry.path)}
                route |= {"to": place_of(place)} if place else {}
                yield {"rule": context.name, "id": each.id, "file": each.path, **route}

    def _places(self, chosen: Chosen, to: str | None) -> Callable[[RuleContext], str]:
        # The console and the API cannot send a file to where the rules file does not.
        anywhere = self._actor.via == "shell"
        place_for = cache(lambda it: resend_place(it, to, anywhere=anywhere) if to else "")
        for context in (each for each in chosen if not each.variables.values):
            place_for(context)  # A bad place is refused before any file is acted on.
        return place_for

    def _choose(
        self, of_rule: _OfRule, formers: Sequence[RuleContext] = (), *, sends: bool = False
    ) -> Chosen:
        """Choose the transfers. An action that `sends` leaves out a group's disabled rules."""
        engine, names = self._engine, self._names
        if bool(self._ids) == bool(names):
            in_shell = "give ids as filemover status and history show them, or --rule NAME"
            raise Usage("this needs either ids or rules", in_shell=in_shell)
        groups = {context.name: "" for context in formers} | engine.rulebook.groups
        if self._groups is not None:
            groups = {name: it for name, it in groups.items() if it and it in self._groups}
        every = (*engine.contexts.values(), *engine.contexts_of_other_hosts(), *formers)
        contexts = {it.id: it for it in every if it.name in groups}
        chosen: dict[RuleContext, list[Transfer]] = {}
        for number in dict.fromkeys(self._ids):
            transfer = self._transfer(number, contexts)
            if self._state not in (None, transfer.state):
                self._refuse(Usage(f"{transfer.path} has changed its state", "look at it again"))
            else:
                chosen.setdefault(contexts[transfer.rule], []).append(transfer)
        wanted = rules_named(groups, names) if names else []
        if sends:
            wanted = [it for it in wanted if it in names or engine.rulebook.rules[it].enabled]
        named = [context for context in contexts.values() if context.name in wanted]
        return {**chosen, **{context: of_rule(context) for context in named}}

    def _transfer(self, number: int, rules: Container[int]) -> Transfer:
        transfers, near = self._engine.journal.transfers, checked_id(number) or 0
        transfer = transfers.get(near)
        if transfer and transfer.rule in rules:
            return transfer
        cause = f"no file has the id {number}"
        if self._groups is not None:
            raise Unknown(cause)
        if transfer:
            raise Usage(f"the rule of {number} is no longer in the rules file", "put it back")
        nearest = transfers.nearest(near)
        advice = f"the nearest is {nearest.id} ({nearest.path})" if nearest else "there is none"
        raise Unknown(cause, advice)

    def _apply(self, chosen: Chosen, action: _Action) -> None:
        """Apply the action to each transfer, and then process the transfers that became due."""
        changed: dict[RuleContext, list[int]] = {context: [] for context in chosen}
        for rule, transfers in chosen.items():
            rule.journal.claims.recover(rule.id)
            rest = iter(transfers)
            while page := list(islice(rest, _PAGE)):
                self.files += len(page)
                for context, part in groupby(page, partial(self._contexts.of, rule)):
                    ids = action(
                        Decision(context, self._actor, list(part), self._refuse, self._last_event)
                    )
                    changed.setdefault(context, []).extend(ids)
                    self.ids += ids
        if self._wait is None:
            for context, ids in changed.items():
                _process(context, ids)
            self.is_done = True
        else:
            deadline = time.monotonic() + self._wait
            ends = {threading.Event(): context for context in changed}
            self._engine.requested_work.update(ends)
            threading.Thread(target=self._process_aside, args=[ends, changed], daemon=True).start()
            self.is_done = all(
                ended.wait(deadline - time.monotonic())
                and self._await_attempts(context, changed[context], deadline)
                for ended, context in ends.items()
            )
        for context, ids in changed.items():
            is_stuck = not set(ids).isdisjoint(Stuck(context.journal.database).ids(context.id))
            if is_stuck or _losses(context) > self._earlier_losses[id(context.stats)]:
                self.ok = False
            self._refuse_untaken_resends(context, ids)

    def _await_attempts(self, context: RuleContext, ids: list[int], deadline: float) -> bool:
        """Return True once no file is due or claimed. The rule's own workers may have some."""
        condition = (
            f"id IN ({placeholders([0, *ids])}) AND state = 'waiting'"
            " AND (claim IS NOT NULL OR due <= ?)"
        )
        while context.journal.transfers.select(f"{condition} LIMIT 1", [0, *ids, time.time()]):
            if restriction := context.restrictions.on_work(time.time()):
                self.waits_because = restriction.cause
            if restriction or time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _refuse_untaken_resends(self, context: RuleContext, ids: list[int]) -> None:
        """Report the resends to one place that left the file out. Only its outputs could tell."""
        condition = (
            "outcome <> 'delivered' AND outcome = 'left' AND rule + 0 = ? AND resend_to <> ''"
        )
        wanted = set(ids)
        for each in context.journal.transfers.each(condition, [context.id]):
            if each.id in wanted:
                self._refuse(MoverError(f"{each.path} was not resent: {each.reason}"))

    def _process_aside(
        self, ends: dict[threading.Event, RuleContext], changed: dict[RuleContext, list[int]]
    ) -> None:
        for ended, context in ends.items():
            try:
                _process(context, changed[context])
            except JournalError as error:  # The files are due, so their rule takes them up later.
                Log().error("failed", step="journal", cause=error.cause, remedy=error.remedy)
            finally:
                del self._engine.requested_work[ended]
                ended.set()

    def _refuse(self, error: MoverError) -> None:
        self._on_refusal(error)
        self.ok = False


def count_in_state(contexts: Iterable[RuleContext], state: State) -> Iterator[tuple[str, int]]:
    """Yield the name of each rule that has files in this state, with their number."""
    for context in contexts:
        if totals := context.journal.transfers.unfinished_totals(context.id, ANY_VALUES).get(state):
            yield context.name, totals[0]


def _process(context: RuleContext, ids: list[int]) -> None:
    if context.is_here:
        actions.process_now(context, ids)
    elif ids:
        context.log.info("elsewhere", host=context.home, files=len(ids))


def _will_follow_parent(context: RuleContext, transfer: Transfer) -> bool:
    """Return True for a file that is skipped with its bundle or pair, and so retried with it."""
    if not (context.has_groups and transfer.is_parked and not transfer.outcome):
        return False
    parent = Parents(context.journal.database).of([transfer.id]).get(transfer.id)
    return bool(parent and parent.rule == transfer.rule and parent.outcome in (None, "skipped"))


def _with_parents(chosen: Chosen) -> Chosen:
    return {context: actions.with_parents(context, each) for context, each in chosen.items()}


def _in_state(*states: State) -> _OfRule:
    def of_rule(context: RuleContext) -> Iterable[Transfer]:
        return (it for it in context.journal.transfers.unfinished(context.id) if it.state in states)

    return of_rule


def _losses(context: RuleContext) -> int:
    return context.stats.outcomes["vanished"] + context.stats.outcomes["quarantined"]
