"""The pages that show the present state, and refresh themselves."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import islice
from typing import Literal, ParamSpec

from fastapi import APIRouter
from starlette.responses import RedirectResponse, Response

from filemover.app.connections import find_connections
from filemover.app.expiry import find_expiries
from filemover.app.history import HistoryFilter, find_transfers, one_transfer
from filemover.app.overview import RuleSummary, overview
from filemover.app.problems import find_problems
from filemover.app.progress import in_progress
from filemover.app.rule_details import describe_rule
from filemover.app.status import RuleStatus, StatusQuery
from filemover.app.view import View
from filemover.app.volume import days_by_rule, volume
from filemover.web.charts import Chart, chart
from filemover.web.rendering import render, url
from filemover.web.timeline import timeline
from filemover.web.visit import ThisVisit, Visit

P = ParamSpec("P")
Unit = Literal["day", "hour"]

router = APIRouter()

_RULES_ON_A_PAGE = 50
_PROBLEMS_ON_A_PAGE = 20
_FILES_SHOWN = 5
_PERIODS = {"day": 30, "hour": 48}
_WORST_FIRST = ("in_doubt", "failed", "late", "paused", "waiting", "ok", "disabled", "removed")


def _live(page: Callable[P, Response]) -> Callable[P, Response]:
    """Tell a page's script, which fetches the page again and again, how long to pause."""

    @wraps(page)
    def timed(*arguments: P.args, **keywords: P.kwargs) -> Response:
        started, visit = time.thread_time(), keywords["visit"]
        assert isinstance(visit, Visit)
        response = page(*arguments, **keywords)
        if "X-Refresh" in visit.request.headers:
            pause = visit.site.refresh_pace.pause_after(time.thread_time() - started)
            response.headers["X-Refresh-After"] = f"{pause:.1f}"
        return response

    return timed


@router.get("/")
@_live
def overview_page(
    visit: ThisVisit, q: str = "", group: str = "", state: str = "", page: int = 1, by: Unit = "day"
) -> Response:
    view = visit.view
    summary = overview(view)
    fitting = [rule for rule in summary.rules if _fits(rule, q, group)]
    states = Counter(rule.state for rule in fitting)
    rules = [rule for rule in fitting if state in ("", rule.state)]
    rules.sort(key=lambda rule: _WORST_FIRST.index(rule.state))
    part = Part(len(rules), _RULES_ON_A_PAGE, page)
    shown = rules[part.start : part.end]
    return render(
        visit,
        "overview.html",
        summary=summary,
        rules=shown,
        part=part,
        days=days_by_rule(view, names=[rule.rule for rule in shown]) if shown else {},
        states=[(each, states[each]) for each in _WORST_FIRST if states[each] or each == state],
        groups=sorted({rule.group for rule in summary.rules if rule.group}),
        query={"q": q, "group": group, "state": state, "by": by if by == "hour" else ""},
        chart=_chart(view, by),
        by=by,
        progress=in_progress(view),
    )


@router.get("/attention")
@_live
def attention_page(visit: ThisVisit, page: int = 1) -> Response:
    problems = find_problems(visit.view, _FILES_SHOWN)
    part = Part(len(problems), _PROBLEMS_ON_A_PAGE, page)
    return render(visit, "attention.html", problems=problems[part.start : part.end], part=part)


@router.get("/rules/{name}")
@_live
def rule_page(visit: ThisVisit, name: str, by: Unit = "day") -> Response:
    view = visit.view
    status = StatusQuery(view, _FILES_SHOWN).run([name])
    if name not in view.rules and name not in view.ids:
        return RedirectResponse(url("/", group=name), 303)
    return render(
        visit,
        "rule.html",
        name=name,
        status=next((it for it in status.rules if it.rule == name), RuleStatus(name, "removed")),
        rule=view.rules.get(name),
        details=describe_rule(view, name) if name in view.rules else None,
        problems=status.problems,
        chart=_chart(view, by, [name]),
        by=by,
        progress=[each for each in in_progress(view) if each.rule == name],
        recent=list(islice(find_transfers(view, HistoryFilter(rules=[name])), _FILES_SHOWN)),
    )


@router.get("/files/{number}")
@_live
def file_page(visit: ThisVisit, number: int) -> Response:
    file = one_transfer(visit.view, number)
    progress = [each for each in in_progress(visit.view) if each.id == number]
    return render(visit, "file.html", file=file, timeline=timeline(file), progress=progress)


@router.get("/connections")
@_live
def connections_page(visit: ThisVisit) -> Response:
    connections = sorted(find_connections(visit.view), key=lambda each: each.state != "failing")
    return render(visit, "connections.html", connections=connections)


@router.get("/connections/keys")
def keys_page(visit: ThisVisit) -> Response:
    """Show the keys that expire. It is a page of its own, since it may have to run gpg."""
    return render(visit, "keys.html", expiries=find_expiries(visit.view))


class Part:
    """One page of a list. A number out of range gives the nearest page."""

    def __init__(self, total: int, size: int, number: int) -> None:
        self.total = total
        self.number = max(min(number, math.ceil(total / size)), 1)
        self.start = (self.number - 1) * size
        self.end = min(self.start + size, total)


def _fits(rule: RuleSummary, text: str, group: str) -> bool:
    facts = " ".join((rule.rule, rule.description, rule.source, *rule.destinations))
    return group in ("", rule.group) and text.strip().casefold() in facts.casefold()


def _chart(view: View, unit: Unit, names: Sequence[str] = ()) -> Chart:
    return chart(volume(view, unit, _PERIODS[unit], names))
