"""Trying files again, giving them up, marking them as arrived and resending them, from a page.

The form lists the ids and the state that it has shown, and the action is for no other file.
Nor is it for one that has since been acted on, or has turned out to be a duplicate.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args
from urllib.parse import unquote

from fastapi import APIRouter, Form, Query
from starlette.responses import RedirectResponse, Response

from filemover.app.history import TransferDetails, one_transfer
from filemover.app.problems import files_of_problem, find_problems
from filemover.app.status import STUCK
from filemover.app.view import View
from filemover.core.transfer import State
from filemover.errors import MoverError, with_remedy
from filemover.system.secrets import mask
from filemover.web.errors import Refusal
from filemover.web.formats import counted
from filemover.web.forms import FormId, Text, confirmation, submit
from filemover.web.operations import FileAction, FileResult, act_on_files
from filemover.web.outcomes import Outcome
from filemover.web.rendering import url
from filemover.web.visit import ThisVisit

router = APIRouter()

_MOST_FILES = 4000  # Their ids must fit into a request.
_FILES_LISTED = 10
_DOUBTS = {"in_doubt", "started"}
_DONE = {
    "retry": "Tried {} again.",
    "skip": "Gave up on {}.",
    "skip_delivered": "Marked {} as arrived.",
    "resend": "Resent {}.",
}


@router.get("/act/files/{action}")
def confirm(
    visit: ThisVisit,
    action: FileAction,
    number: Annotated[int, Query(alias="id")] = 0,
    key: Annotated[str, Query(alias="problem")] = "",
    rule: str = "",
) -> Response:
    """Ask about one file, or about those with a problem: all of them, or one rule's."""
    view, last_event = visit.view, visit.site.tables.events.last_id()
    if key:
        only = [rule] if rule else []
        problem = next((each for each in find_problems(view, 1, only) if each.key == key), None)
        ids = files_of_problem(view, key, only)
        if not (problem and ids and action != "resend"):
            raise _moved_on()
        state, names = str(problem.state), [each.rule for each in problem.rules if each.files]
        is_duplicate, has_doubts = problem.is_duplicate, state == "in_doubt"
    else:
        file = one_transfer(view, number)
        if action not in file.actions:
            raise _moved_on()
        if file.bundle and file.state not in STUCK and action in ("retry", "resend"):
            # These act on the whole bundle, so that is what the page must show.
            return RedirectResponse(url(visit.path, id=file.bundle.id), 303)
        ids, names = [number], [file.rule]
        state = file.state if file.state in get_args(State) else "done"
        is_duplicate, has_doubts = file.step == "duplicate", _has_doubts(file)
    return confirmation(
        visit,
        "confirm_files.html",
        action=action,
        ids=ids[:_MOST_FILES],
        total=len(ids),
        files=[one_transfer(view, each) for each in ids[:_FILES_LISTED]],
        state=state,
        last_event=last_event,
        is_duplicate=is_duplicate,
        may_duplicate=is_duplicate or has_doubts,
        rules=[view.rules[name] for name in names if name in view.rules],
        destinations=_destinations(view, names[0]) if action == "resend" else [],
        back="/attention" if key else f"/files/{number}",
    )


@router.post("/act/files/{action}")
def act(
    visit: ThisVisit,
    action: FileAction,
    form_id: FormId,
    ids: Annotated[str, Form(pattern=r"^[0-9]{1,18}( [0-9]{1,18})*$")],
    state: Annotated[State, Form()],
    last_event: Annotated[int, Form()] = 0,
    came_from: Annotated[Literal["file", "attention"], Form()] = "file",
    shown: Annotated[Sequence[str], Form()] = (),
    to: Text = "",
    reason: Text = "",
) -> Response:
    numbers, view = [int(each) for each in ids.split()], visit.view

    def carry_out() -> Outcome:
        if action == "resend":
            # A reload may have given the rule other destinations.
            rules = {one_transfer(view, each).rule for each in numbers}
            if any(_destinations(view, rule) != list(map(unquote, shown)) for rule in rules):
                raise _moved_on()
        result = act_on_files(visit, action, numbers, reason, state, to, last_event)
        return _outcome(action, *result)

    back = f"/files/{numbers[0]}" if came_from == "file" else "/attention"
    return submit(visit, form_id, back, carry_out)


def _has_doubts(file: TransferDetails) -> bool:
    """Return True if a retry repeats what may have happened, also for a file that was given up."""
    states = {it.state for it in file.deliveries} | {it.state for it in file.commands}
    return file.state == "in_doubt" or (file.state != "failed" and bool(states & _DOUBTS))


def _moved_on() -> Refusal:
    return Refusal(
        409, "things have changed since that page was shown", "nothing was done; look again"
    )


def _destinations(view: View, name: str) -> list[str]:
    return list(dict.fromkeys(str(each.path) for each in view.rule(name).to))


def _outcome(action: FileAction, result: FileResult, refusals: list[MoverError]) -> Outcome:
    details = [mask(with_remedy(each.cause, each.remedy)) for each in refusals[:_FILES_LISTED]]
    if not result.ids:
        return Outcome("bad", "Nothing was done.", details)
    done = _DONE[action].format(counted(len(result.ids), "file"))
    if refusals:
        return Outcome("warn", f"{done} Left {counted(len(refusals), 'file')} alone.", details)
    if result.waits_because:
        waits = f"Queued {counted(len(result.ids), 'file')}, but {result.waits_because}."
        return Outcome("warn", waits, ["The work starts by itself; there is no need to ask again."])
    if not result.is_done:
        return Outcome("good", f"Working on {counted(len(result.ids), 'file')}.")
    if not result.ok:
        return Outcome("warn", f"{done} That has not succeeded; Needs attention says why.")
    return Outcome("good", done)
