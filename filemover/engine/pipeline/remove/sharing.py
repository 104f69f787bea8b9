"""Asks the other rules that take a file whether it may be removed."""

import time
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from filemover.core.transfer import SAFE_TO_REMOVE, Transfer
from filemover.engine import other_accounts
from filemover.engine.listing import oldest_wanted
from filemover.engine.old_files import OtherRules
from filemover.engine.rule_context import RuleContext
from filemover.engine.selection import Selection
from filemover.errors import MoverError
from filemover.model import Entry
from filemover.rules.rule import Rule


class Verdict(NamedTuple):
    transfers: list[int]
    """The ids of the other rules' transfers of this version, which end with its removal."""
    objection: str = ""
    is_final: bool = False
    """True if the objection stands until the rules are edited."""


def must_stay_quiet(rule: Rule, transfer: Transfer) -> bool:
    """Return True if only time can show that the upload is over, and too little has passed."""
    has_no_ready_signal = rule.settle is None and not rule.sidecars and not transfer.served_once
    return has_no_ready_signal and (transfer.quiet_at or 0) > time.time()


class Sharing:
    """Finds the other rules' objections to removing the sources of one batch."""

    def __init__(self, context: RuleContext, transfers: Sequence[Transfer]) -> None:
        self._context = context
        self._transfers = transfers
        deleting = {context.engine.rule_ids[name] for name in context.selection.deleting_rules}
        sources = context.shared_sources() if transfers else []
        self._sources = [each for each in sources if each.record.rule not in deleting]
        self._shared = [each for each in self._sources if each.record.rule != context.id]
        self._logins = other_accounts.OtherLogins(context)
        has_other_logins = context.selection.other_logins or self._logins.sources
        self.has_other_rules = bool(self._shared or has_other_logins)

    @cached_property
    def _others(self) -> dict[int, list[Transfer]]:
        """Each file's transfers under other rules, past or present, by our transfer's id."""
        context, found = self._context, dict[int, list[Transfer]]()
        for shared in self._shared:
            keys = {key: it.id for it in self._transfers if (key := shared.their_key(it.entry))}
            theirs = context.journal.transfers.latest_of(shared.record.rule, list(keys))
            for key, transfer in theirs.items():
                if transfer.connection == shared.record.connection:
                    found.setdefault(keys[key], []).append(transfer)
        return found

    def finished_ids(self, ours: Transfer) -> list[int]:
        """Return the ids of the other rules' finished transfers of this file."""
        others = chain(self._others.get(ours.id, ()), self._logins.transfers(ours.entry))
        return [each.id for each in others if each.state == "done"]

    def needs_its_own_variables(self, ours: Transfer) -> bool:
        """Return True if other rules may take the file under its `--set`, unseen by this run."""
        context = self._context
        if context.variables.fit(ours.variables):
            return False
        others = (each for each in context.siblings.values() if each.name != context.name)
        return any(each.variables.values.keys() & context.variables.values for each in others)

    def of_source(self, ours: Transfer) -> Verdict:
        """Return whether the other rules agree that this transfer's source may be removed."""
        context, same_file = self._context, self._others.get(ours.id, ())
        others = chain(same_file, self._logins.transfers(ours.entry))
        takers = context.selection.other_takers(ours.source) + self._logins.takers(ours.entry)
        verdict = self._ask(takers, ours.entry, ours.md5)
        for theirs in () if verdict.objection else others:
            # That rule no longer takes the file, but perhaps only through a mistake in an edit.
            if self._is_open(theirs, ours.entry, verdict):
                name = context.journal.rules.get(theirs.rule).name
                advice = f"to give that up: filemover skip {theirs.id}"
                return Verdict([], f"the rule {name} has not delivered it yet ({advice})")
        if cause := not verdict.objection and self._need_as_sidecar(ours.entry):
            return Verdict([], cause)
        return verdict._replace(transfers=[*verdict.transfers, *(each.id for each in same_file)])

    def of_sidecar(self, entry: Entry) -> Verdict:
        """Return whether a sidecar may be removed, which some rules may also take as data."""
        context = self._context
        takers = context.selection.takers(entry.path) + self._logins.takers(entry)
        verdict = self._ask(takers, entry, None, as_sidecar=True)
        for shared in self._sources:
            key = shared.their_key(entry)
            theirs = context.journal.transfers.latest(shared.record.rule, key) if key else None
            if theirs and self._is_open(theirs, entry, verdict):
                return Verdict([], "it has yet to be delivered")
        if any(self._is_open(each, entry, verdict) for each in self._logins.transfers(entry)):
            return Verdict([], "it has yet to be delivered")
        return verdict._replace(objection=verdict.objection or self._need_as_sidecar(entry))

    def _need_as_sidecar(self, entry: Entry) -> str:
        has_logins = self._context.selection.other_logins
        return self._other_rules.need_as_sidecar(entry, self._logins) if has_logins else ""

    @cached_property
    def _other_rules(self) -> OtherRules:
        return self._context.other_rules()

    def gone_with(self, removed: Entry, ids: list[int]) -> list[int]:
        """Return those of the other rules' transfers whose file went with the one just removed."""
        context, transfers = self._context, self._context.journal.transfers
        connections = [each.record.connection for each in self._shared]
        connections += (each.rule.source.connection for each in context.selection.other_logins)
        if not any(other_accounts.is_other_account(context, each) for each in connections):
            return ids
        others = filter(None, map(transfers.get, ids))
        apart = [it for it in others if other_accounts.is_still_there(context, it, removed)]
        if waiting := [each.id for each in apart if each.removal_wait == "share"]:
            with context.journal.commit(durable=False):
                transfers.change_unclaimed(
                    dict.fromkeys(waiting, lambda it: it.look_again(it.seen, time.time()))
                )
        return sorted(set(ids) - {each.id for each in apart})

    def _is_open(self, theirs: Transfer, entry: Entry, verdict: Verdict) -> bool:
        is_open = theirs.outcome is None and theirs.id not in verdict.transfers
        return is_open and not self.is_only_ours(entry, theirs.connection, theirs.source)

    def is_only_ours(self, entry: Entry, connection: str, their_path: str) -> bool | None:
        """Return None if the other account cannot be asked."""
        try:
            return other_accounts.is_only_ours(self._context, entry, connection, their_path)
        except MoverError:
            self._context.must_ask_again.set()
            return None

    def _ask(
        self,
        selections: list[tuple[Selection, str]],
        entry: Entry,
        md5: str | None,
        *,
        as_sidecar: bool = False,
    ) -> Verdict:
        context, agreeing = self._context, []
        for other, their_path in selections:
            theirs = self._same_version(other, their_path, entry, md5)
            first_scan = context.journal.rules.get(context.engine.rule_ids[other.name]).first_scan
            outcome = theirs.outcome if theirs else None
            agreeing += [theirs.id] if theirs else []
            is_recent = entry.mtime >= oldest_wanted(other.rule, context.now(), first_scan)
            is_wanted = is_recent and other.allows_size(their_path, entry.size)
            # A rule finishes a file that it has begun, even if an edit of its limits leaves it out.
            if not (is_wanted or (theirs and not outcome)):
                continue
            keeps = is_wanted and not other.rule.removes_source and outcome != "quarantined"
            must_stay = as_sidecar and theirs and must_stay_quiet(other.rule, theirs)
            if not (keeps or must_stay or outcome not in SAFE_TO_REMOVE):
                continue
            connection = other.rule.source.connection
            cause = f"the rule {other.name} "
            cause += "keeps its sources" if keeps else "has not delivered it yet"
            is_only_ours = self.is_only_ours(entry, connection, their_path)
            if is_only_ours is None:
                return Verdict(agreeing, f"{cause}, and {connection} cannot be asked if it sees it")
            if not is_only_ours:
                return Verdict(agreeing, cause, is_final=keeps)
        return Verdict(agreeing)

    def _same_version(
        self, other: Selection, their_path: str, entry: Entry, md5: str | None
    ) -> Transfer | None:
        context, transfers = self._context, self._context.journal.transfers
        key = their_path if entry.key == entry.path else entry.key
        theirs = transfers.latest(context.engine.rule_ids[other.name], key)
        if not (theirs and theirs.md5 and md5):
            return theirs if theirs and theirs.stamp == entry.stamp else None
        if theirs.md5 != md5 and theirs.stamp == entry.stamp:
            # The file has changed and kept its stamp, which that rule's scans cannot see.
            with context.journal.commit(durable=False):
                transfers.change_unclaimed({theirs.id: lambda it: it.compare_again(time.time())})
        return theirs if theirs.md5 == md5 else None
