"""The pages that search the history and the audit, and their exports."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

from fastapi import APIRouter
from starlette.responses import Response

from filemover.app.arguments import Usage, names_and_groups
from filemover.app.audit import ACTIONS, AuditFilter, find_audit
from filemover.app.export import audit_csv, history_csv
from filemover.app.history import HistoryFilter, TransferDetails, find_transfers
from filemover.app.view import View
from filemover.journal.history import STATES
from filemover.web.rendering import render, streamed
from filemover.web.visit import ThisVisit, Visit

router = APIRouter()

_ROWS_ON_A_PAGE = 50
# No index helps to find part of a name, so one page reads no more transfers than this.
_IDS_FOR_A_PAGE = 150_000
_FILE_FIELDS = ("q", "rule", "state", "since", "until", "bundle")
_AUDIT_FIELDS = ("user", "rule", "action", "since", "until")

_Query = dict[str, str]


class _Results(NamedTuple):
    rows: Sequence[object] = ()
    """One more than a page, if there are more."""
    unsearched: TransferDetails | None = None
    """The newest transfer that this page has not looked at."""


@router.get("/files")
def files_page(visit: ThisVisit, before: int | None = None) -> Response:
    query = _query(visit, _FILE_FIELDS)
    return _page(visit, "files.html", query, STATES, lambda: _files(visit.view, query, before))


@router.get("/files.csv")
def files_export(visit: ThisVisit) -> Response:
    query = _query(visit, _FILE_FIELDS)
    found = find_transfers(visit.view, _history_filter(query).text(query["q"]))
    return _download(visit, "files", history_csv(found))


@router.get("/audit")
def audit_page(visit: ThisVisit, before: int | None = None) -> Response:
    query = _query(visit, _AUDIT_FIELDS)
    wanted = replace(_audit_filter(query), before=before)
    return _page(
        visit, "audit.html", query, ACTIONS, lambda: _first(find_audit(visit.view, wanted))
    )


@router.get("/audit.csv")
def audit_export(visit: ThisVisit) -> Response:
    found = find_audit(visit.view, _audit_filter(_query(visit, _AUDIT_FIELDS)))
    return _download(visit, "audit", audit_csv(found))


def _query(visit: Visit, fields: Sequence[str]) -> _Query:
    return {field: visit.request.query_params.get(field, "").strip() for field in fields}


def _history_filter(query: _Query) -> HistoryFilter:
    """Return the filter for all but the name."""
    rules, states = _listed(query["rule"]), _listed(query["state"])
    bundle = int(query["bundle"]) if query["bundle"].isdecimal() else None
    return HistoryFilter("", rules, states, query["since"], query["until"], bundle=bundle)


def _audit_filter(query: _Query) -> AuditFilter:
    rules, actions = _listed(query["rule"]), _listed(query["action"])
    return AuditFilter(rules, query["user"], actions, query["since"], query["until"])


def _listed(value: str) -> list[str]:
    return [value] if value else []


def _files(view: View, query: _Query, before: int | None) -> _Results:
    wanted, unsearched = replace(_history_filter(query), before=before), None
    if query["q"] and (newest := next(find_transfers(view, wanted), None)):
        wanted = replace(wanted, after=max(newest.id - _IDS_FOR_A_PAGE, 0))
        older = replace(wanted, after=0, before=wanted.after + 1)
        unsearched = next(find_transfers(view, older), None)
    return _first(find_transfers(view, wanted.text(query["q"])))._replace(unsearched=unsearched)


def _first(found: Iterator[object]) -> _Results:
    return _Results(list(islice(found, _ROWS_ON_A_PAGE + 1)))


def _page(
    visit: Visit, template: str, query: _Query, kinds: Sequence[str], search: Callable[[], _Results]
) -> Response:
    """Show a page of results. A mistake in the search is shown beside what was typed."""
    view, results, mistake = visit.view, _Results(), None
    try:
        results = search()
    except Usage as error:
        mistake = error
    groups = {name: rule.group for name, rule in view.rules.items()}
    return render(
        visit,
        template,
        400 if mistake else 200,
        query=query,
        rows=results.rows[:_ROWS_ON_A_PAGE],
        has_more=len(results.rows) > _ROWS_ON_A_PAGE,
        unsearched=results.unsearched,
        mistake=mistake,
        kinds=kinds,
        names=sorted({*names_and_groups(groups), *view.ids}),
    )


def _download(visit: Visit, name: str, lines: Iterator[str]) -> Response:
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    response = streamed(chain("\ufeff", lines), "text/csv")
    file = f"filemover-{name}-{datetime.now(visit.view.zone):%Y-%m-%d}.csv"
    response.headers["Content-Disposition"] = f'attachment; filename="{file}"'
    return response
