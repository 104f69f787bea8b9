"""The pages that search the history and the audit, and their exports."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import chain, islice

from fastapi import APIRouter
from starlette.responses import Response

from filemover.app.arguments import Usage, names_and_groups
from filemover.app.audit import ACTIONS, AuditEntry, AuditFilter, find_audit
from filemover.app.export import audit_csv, history_csv
from filemover.app.history import HistoryFilter, TransferDetails, find_transfers
from filemover.journal.history import STATES
from filemover.web.rendering import render, streamed
from filemover.web.visit import ThisVisit, Visit

router = APIRouter()

_ROWS_ON_A_PAGE = 50

_Query = dict[str, str]
_FILE_FIELDS = ("q", "rule", "state", "since", "until", "bundle")
_AUDIT_FIELDS = ("user", "rule", "action", "since", "until")


@router.get("/files")
def files_page(visit: ThisVisit, before: int | None = None) -> Response:
    query = _query(visit, _FILE_FIELDS)
    return _page(visit, "files.html", query, lambda: _files(visit, query, before), STATES)


@router.get("/files.csv")
def files_export(visit: ThisVisit) -> Response:
    return _download(visit, "files", history_csv(_files(visit, _query(visit, _FILE_FIELDS))))


@router.get("/audit")
def audit_page(visit: ThisVisit, before: int | None = None) -> Response:
    query = _query(visit, _AUDIT_FIELDS)
    return _page(visit, "audit.html", query, lambda: _audit(visit, query, before), ACTIONS)


@router.get("/audit.csv")
def audit_export(visit: ThisVisit) -> Response:
    return _download(visit, "audit", audit_csv(_audit(visit, _query(visit, _AUDIT_FIELDS))))


def _query(visit: Visit, fields: tuple[str, ...]) -> _Query:
    return {field: visit.request.query_params.get(field, "") for field in fields}


def _files(visit: Visit, query: _Query, before: int | None = None) -> Iterator[TransferDetails]:
    rules, states = _listed(query["rule"]), _listed(query["state"])
    bundle = int(query["bundle"]) if query["bundle"].isdecimal() else None
    wanted = HistoryFilter("", rules, states, query["since"], query["until"], "", before, bundle)
    return find_transfers(visit.view, wanted.text(query["q"]))


def _audit(visit: Visit, query: _Query, before: int | None = None) -> Iterator[AuditEntry]:
    rules, actions = _listed(query["rule"]), _listed(query["action"])
    wanted = AuditFilter(rules, query["user"], actions, query["since"], query["until"], before)
    return find_audit(visit.view, wanted)


def _listed(value: str) -> list[str]:
    return [value] if value else []


def _page(
    visit: Visit,
    template: str,
    query: _Query,
    search: Callable[[], Iterator[object]],
    kinds: tuple[str, ...],
) -> Response:
    """Show a page of results. A mistake in the search is shown beside what was typed."""
    view, rows, mistake = visit.view, [], None
    try:
        rows = list(islice(search(), _ROWS_ON_A_PAGE + 1))
    except Usage as error:
        mistake = error
    groups = {name: rule.group for name, rule in view.rules.items()}
    return render(
        visit,
        template,
        400 if mistake else 200,
        query=query,
        rows=rows[:_ROWS_ON_A_PAGE],
        has_more=len(rows) > _ROWS_ON_A_PAGE,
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
