"""Running, pausing, resuming and testing rules and connections, from a page."""

from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from filemover.app.arguments import without_host
from filemover.app.pausing import PauseResult
from filemover.app.view import View
from filemover.web import operations
from filemover.web.formats import long_time, sentence
from filemover.web.forms import FormId, Text, confirmation, submit
from filemover.web.operations import Subject
from filemover.web.outcomes import Outcome
from filemover.web.rendering import rule_url, url
from filemover.web.visit import ThisVisit

router = APIRouter()


@router.get("/act/rule/run")
def confirm_run(visit: ThisVisit, name: str) -> Response:
    rule = visit.view.rule(name)
    return confirmation(visit, "confirm_run.html", name=name, rule=rule, back=rule_url(name))


@router.post("/act/rule/run")
def run(visit: ThisVisit, name: str, form_id: FormId, reason: Text = "") -> Response:
    def carry_out() -> Outcome:
        operations.run_now(visit, name, reason)
        return Outcome("good", f"Asked {name} to run now.")

    return submit(visit, form_id, rule_url(name), carry_out)


@router.post("/act/connection/test")
def test(visit: ThisVisit, name: str, form_id: FormId) -> Response:
    def carry_out() -> Outcome:
        results = operations.check_connection(visit, name)
        levels, lines = {each.level for each in results}, [each.message for each in results]
        if "error" in levels:
            return Outcome("bad", f"The test of {name} has failed.", lines)
        return Outcome("warn" if "warning" in levels else "good", f"{name} works.", lines)

    return submit(visit, f"{form_id}-{name}", "/connections", carry_out)


@router.get("/act/{subject}/{action}")
def confirm_pause(
    visit: ThisVisit, subject: Subject, action: Literal["pause", "resume"], name: str
) -> Response:
    view = visit.view
    rules = operations.pausable(visit, subject, name)[0] or [
        each for each in view.rules if name in view.timing(each).connections
    ]
    return confirmation(
        visit,
        "confirm_pause.html",
        subject=subject,
        action=action,
        name=name,
        rules=list(dict.fromkeys(map(without_host, rules))),
        back=_page_of(view, subject, name),
    )


@router.post("/act/{subject}/{action}")
def pause_or_resume(
    visit: ThisVisit,
    subject: Subject,
    action: Literal["pause", "resume"],
    name: str,
    form_id: FormId,
    duration: Text = "",
    reason: Text = "",
) -> Response:
    def carry_out() -> Outcome:
        if action == "pause":
            return _paused(name, operations.pause(visit, subject, name, reason, duration))
        results = operations.resume(visit, subject, name, reason)
        holds = [
            sentence(f"work still waits: {it.waits_because}") for it in results if it.waits_because
        ]
        return Outcome("warn" if holds else "good", f"Resumed {name}.", list(dict.fromkeys(holds)))

    return submit(visit, form_id, _page_of(visit.view, subject, name), carry_out)


def _paused(name: str, results: list[PauseResult]) -> Outcome:
    end = f" until {long_time(results[0].until)}" if results[0].until else ""
    alarms = [
        f"The deadline on {long_time(each.deadline)} falls in the pause, and still counts."
        for each in results
        if each.deadline
    ]
    return Outcome("warn" if alarms else "good", f"Paused {name}{end}.", alarms[:1])


def _page_of(view: View, subject: Subject, name: str) -> str:
    if subject == "connection":
        return "/connections"
    return rule_url(name) if name in view.rules else url("/", group=name)
