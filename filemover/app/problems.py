"""All that needs attention, with one entry for each cause, whichever rules and files it affects."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from filemover.app.arguments import Unknown
from filemover.app.doubts import question
from filemover.app.survey import Survey
from filemover.app.view import View
from filemover.core.records import Trouble
from filemover.engine.error_kinds import connection_that_is_down
from filemover.engine.pipeline.log_events import advice
from filemover.engine.pipeline.prepare import duplicate_content
from filemover.journal.backlog import WHOLE_SERVICE
from filemover.journal.database import placeholders
from filemover.journal.history import Match, with_deliveries
from filemover.journal.journal import Tables
from filemover.journal.parents import Parents
from filemover.journal.stuck import Stuck, StuckGroup

ProblemState = Literal["in_doubt", "failed", "late"]

_PAGE = 500


@dataclass
class StuckFile:
    id: int
    rule: str
    file: str
    size: int | None
    md5: str | None
    members: int
    """The number of files that it holds, if it is a bundle, or that travel with it."""
    cause: str
    due: str | None
    why: str
    """When it is tried again, or why it is not."""
    ask: str
    """For a file in doubt, the question to put to the other side."""
    resolve: str


@dataclass
class ProblemRule:
    rule: str
    """Empty for the service."""
    steps: list[str] = field(default_factory=list)
    files: int = 0
    whole_rule: bool = False
    """True if the rule's scan, retention, report or deadline has failed."""


@dataclass
class Problem:
    key: str
    """Names the problem for as long as it lasts."""
    state: ProblemState
    connection: str | None
    """The connection that is down, if that is the cause."""
    is_duplicate: bool
    """True if `duplicates` holds the files, so that to retry one sends its content again."""
    cause: str
    """That of the first rule or file. The others differ only in names and numbers."""
    remedy: str
    since: str | None
    files: int
    size: int
    rules: list[ProblemRule]
    first: list[StuckFile]


class _Cause(NamedTuple):
    state: ProblemState
    kind: str

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.state} {self.kind}".encode()).hexdigest()[:12]


@dataclass
class _Effects:
    troubles: list[Trouble] = field(default_factory=list)
    groups: list[StuckGroup] = field(default_factory=list)


def find_problems(view: View, limit: int | None = 5, names: Sequence[str] = ()) -> list[Problem]:
    """Return the problems of these rules and groups, worst first, each with `limit` files."""
    return problems_of(Survey(view), limit, names)


def problems_of(survey: Survey, limit: int | None, names: Sequence[str]) -> list[Problem]:
    if not (tables := survey.view.tables):
        return []
    describe = _Describer(survey, tables, limit).problem
    problems = [describe(*each) for each in _causes(survey, names).items()]
    order = get_args(ProblemState)
    return sorted(problems, key=lambda it: (order.index(it.state), -len(it.rules), -it.files))


def count_problems(survey: Survey, names: Sequence[str]) -> int:
    return len(_causes(survey, names))


def files_of_problem(view: View, key: str, names: Sequence[str] = ()) -> list[int]:
    """Return the ids of all files that have this problem now, under these rules or all."""
    for cause, effects in _causes(Survey(view), names).items():
        if cause.key == key and view.tables:
            return Stuck(view.tables.database).ids_in(effects.groups) if effects.groups else []
    raise Unknown("that problem is over", "look at the present ones")


def _causes(survey: Survey, names: Sequence[str]) -> dict[_Cause, _Effects]:
    rules = survey.view.names_by_id(names)
    causes: dict[_Cause, _Effects] = defaultdict(_Effects)
    for rule in (WHOLE_SERVICE, *rules):
        for trouble, kind in survey.troubles.get(rule, ()):
            if trouble.step == "expect":
                causes[_Cause("late", str(rule))].troubles.append(trouble)
            else:
                causes[_Cause("failed", kind or trouble.cause)].troubles.append(trouble)
    for group in survey.stuck:
        if group.rule in rules:
            state: ProblemState = "in_doubt" if group.state == "in_doubt" else "failed"
            causes[_Cause(state, group.error_kind)].groups.append(group)
    return causes


class _Describer:
    def __init__(self, survey: Survey, tables: Tables, limit: int | None) -> None:
        self._survey, self._view, self._tables, self._limit = survey, survey.view, tables, limit
        self._names = {WHOLE_SERVICE: "", **survey.view.names_by_id()}

    def problem(self, cause: _Cause, effects: _Effects) -> Problem:
        view, groups = self._view, effects.groups
        first = self._first_files(groups)
        texts = [(it.cause, it.remedy) for it in effects.troubles]
        starts = [it.since for it in effects.troubles if it.since]
        for transfer, _ in first[:1]:
            texts.append((transfer.error_cause, transfer.error_remedy))
            events = self._tables.events.of(transfer.rule, [transfer.id])
            starts += [it.first_at for it in events if it.detail == transfer.error_cause][:1]
        # A worker may have finished the files since they were counted.
        text, remedy = map(view.text, texts[0] if texts else ("it is being tried again", ""))
        return Problem(
            key=cause.key,
            state=cause.state,
            connection=connection_that_is_down(cause.kind),
            is_duplicate=any(each.step == duplicate_content.STEP for each in groups),
            cause=text,
            remedy=remedy,
            since=view.iso_time(min(starts, default=None)),
            files=sum(each.files for each in groups),
            size=sum(each.size for each in groups),
            rules=self._rules(effects),
            first=list(map(self._file, first)),
        )

    def _first_files(self, groups: list[StuckGroup]) -> list[Match]:
        database, found = self._tables.database, list[Match]()
        # Only the groups that begin first can hold the first files.
        groups = sorted(groups, key=lambda each: each.first_id)[: self._limit]
        ids = Stuck(database).ids_in(groups, self._limit) if groups else []
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            found += with_deliveries(database, f"id IN ({placeholders(page)}) ORDER BY id", page)
        return found

    def _rules(self, effects: _Effects) -> list[ProblemRule]:
        rules: dict[int, ProblemRule] = {}
        every: list[Trouble | StuckGroup] = [*effects.troubles, *effects.groups]
        for each in every:
            rule = rules.setdefault(each.rule, ProblemRule(self._names[each.rule]))
            rule.steps += [each.step] * (each.step not in rule.steps)
            if isinstance(each, Trouble):
                rule.whole_rule = True
            else:
                rule.files += each.files
        return list(rules.values())

    def _file(self, match: Match) -> StuckFile:
        view, (transfer, deliveries) = self._view, match
        rule = self._names[transfer.rule]
        return StuckFile(
            id=transfer.id,
            rule=rule,
            file=transfer.path,
            size=transfer.size,
            md5=transfer.md5,
            members=Parents(self._tables.database).member_counts([transfer.id]).get(transfer.id, 0),
            cause=view.text(transfer.cause),
            due=view.iso_time(transfer.due),
            why=self._survey.why_stuck(rule, transfer),
            ask=question(view, transfer, deliveries),
            resolve=advice(transfer),
        )
