"""The JSON API. Each function's docstring is its entry in the OpenAPI document."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Path, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from filemover.app.audit import AuditEntry, AuditFilter, find_audit
from filemover.app.connections import ConnectionStatus, find_connections
from filemover.app.export import audit_csv, history_csv
from filemover.app.history import HistoryFilter, TransferDetails, find_transfers, one_transfer
from filemover.app.pausing import PauseResult
from filemover.app.status import Status, StatusQuery
from filemover.core.transfer import State
from filemover.web import operations
from filemover.web.errors import Error, Refusal
from filemover.web.operations import FileAction, FileResult
from filemover.web.rendering import as_json, json_response, streamed
from filemover.web.visit import API_PATH, ThisVisit, Visit

router = APIRouter(
    prefix=API_PATH,
    # The guard checks the token. This only puts it into the document.
    dependencies=[Depends(HTTPBearer(auto_error=False, description="From `filemover token add`."))],
    responses={"4XX": {"model": Error}, "5XX": {"model": Error}},
    generate_unique_id_function=lambda route: route.name,
)

Number = Annotated[int, Path(alias="id")]
Rules = Annotated[tuple[str, ...], Query(description="A rule or group. Repeatable.")]
Moment = Annotated[str, Query(description="A date, a date and time, or a duration ago such as 7d.")]
Limit = Annotated[int, Query(ge=0, le=10**9, description="The most to list; 0 for all.")]
Before = Annotated[int | None, Query(description="The last id of the previous page.")]
Format = Annotated[Literal["json", "csv"], Query(alias="format")]


class Action(BaseModel):
    # A misspelt key must not turn one action into another.
    model_config = ConfigDict(extra="forbid", frozen=True)

    reason: str | None = Field(None, description="Why, for the audit.")

    @property
    def why(self) -> str:
        return self.reason or ""


class Retry(Action):
    if_state: State | None = Field(None, description="Refuse if the file is in another state.")
    if_attempts: int | None = Field(
        None, description="Refuse if the file's `attempts` differ, as it may have a new doubt."
    )


class Skip(Retry):
    delivered: bool = Field(False, description="Count the file as delivered, and go on.")
    to: str = Field("", description="With `delivered`: just this delivery did happen.")


class Resend(Action):
    to: str = Field("", description="One of the rule's destinations. By default, all.")


class Pause(Action):
    duration: str = Field("", alias="for", description="A length such as 2h.")
    until: str = Field("", description="An end such as 2027-01-04 06:00.")


# Each body may be left out.
ActionBody = Annotated[Action, Body(default_factory=Action)]
RetryBody = Annotated[Retry, Body(default_factory=Retry)]
SkipBody = Annotated[Skip, Body(default_factory=Skip)]
ResendBody = Annotated[Resend, Body(default_factory=Resend)]
PauseBody = Annotated[Pause, Body(default_factory=Pause)]


@dataclass
class RunResult:
    rule: str


@dataclass
class Finding:
    level: str
    message: str


@dataclass
class ConnectionTest:
    ok: bool
    findings: list[Finding]


@router.get("/status", response_model=Status)
def status(visit: ThisVisit, rule: Rules = (), limit: Limit = 5) -> Response:
    """What waits, fails or is late, as `status --json` gives it."""
    return json_response(StatusQuery(visit.view, limit or None).run(rule))


@router.get("/history", response_model=list[TransferDetails])
def history(
    visit: ThisVisit,
    glob: str = "",
    md5: str = "",
    rule: Rules = (),
    state: Annotated[tuple[str, ...], Query()] = (),
    since: Moment = "",
    until: Moment = "",
    before: Before = None,
    limit: Limit = 20,
    form: Format = "json",
) -> Response:
    """The files, newest first, as `history --json` gives them."""
    found = find_transfers(visit.view, HistoryFilter(glob, rule, state, since, until, md5, before))
    found = islice(found, limit or None)
    return streamed(history_csv(found), "text/csv") if form == "csv" else _json_array(found)


@router.get("/audit", response_model=list[AuditEntry])
def audit(
    visit: ThisVisit,
    rule: Rules = (),
    user: str = "",
    action: Annotated[tuple[str, ...], Query()] = (),
    since: Moment = "",
    until: Moment = "",
    before: Before = None,
    limit: Limit = 20,
    form: Format = "json",
) -> Response:
    """Who did what, newest first, as `audit --json` gives it."""
    found = find_audit(visit.view, AuditFilter(rule, user, action, since, until, before))
    found = islice(found, limit or None)
    return streamed(audit_csv(found), "text/csv") if form == "csv" else _json_array(found)


@router.get("/transfers/{id}", response_model=TransferDetails)
def transfer(visit: ThisVisit, number: Number) -> Response:
    """One file, as an item of `history`."""
    return json_response(one_transfer(visit.view, number))


@router.get("/connections", response_model=list[ConnectionStatus])
def connections(visit: ThisVisit) -> Response:
    """Each connection's state, last success and last error."""
    return json_response(find_connections(visit.view))


@router.post("/transfers/{id}/retry", response_model=FileResult)
def retry(visit: ThisVisit, number: Number, body: RetryBody) -> Response:
    """Try a file again now. One in doubt is sent again, and so may arrive twice.

    A held duplicate is sent too, but not with `if_state`.
    """
    last_event = _require_as_seen(visit, number, body)
    if body.if_state and one_transfer(visit.view, number).step == "duplicate":
        raise Refusal(409, "this file is held as a duplicate", "to send it, leave out if_state")
    return _act_on_file(visit, "retry", number, body, body.if_state, last_event=last_event)


@router.post("/transfers/{id}/skip", response_model=FileResult)
def skip(visit: ThisVisit, number: Number, body: SkipBody) -> Response:
    """Give up on a file. With `delivered`, the rule goes on to archive and remove its source."""
    if body.to and not body.delivered:
        raise Refusal(400, "'to' goes with 'delivered'", "add that, or leave out 'to'")
    last_event = _require_as_seen(visit, number, body)
    action: FileAction = "skip_delivered" if body.delivered else "skip"
    return _act_on_file(visit, action, number, body, body.if_state, body.to, last_event)


@router.post("/transfers/{id}/resend", response_model=FileResult)
def resend(visit: ThisVisit, number: Number, body: ResendBody) -> Response:
    """Deliver a file again, from the archive or the kept source. It may then arrive twice."""
    return _act_on_file(visit, "resend", number, body, to=body.to)


@router.post("/rules/{name}/run", response_model=RunResult)
def run_rule(visit: ThisVisit, name: str, body: ActionBody) -> Response:
    """Ask a rule to run now. The answer does not wait for the run."""
    operations.run_now(visit, name, body.why)
    return json_response(RunResult(name))


@router.post("/rules/{name}/pause", response_model=list[PauseResult])
def pause_rule(visit: ThisVisit, name: str, body: PauseBody) -> Response:
    """Pause a rule or a group."""
    return json_response(operations.pause(visit, "rule", name, body.why, body.duration, body.until))


@router.post("/rules/{name}/resume", response_model=list[PauseResult])
def resume_rule(visit: ThisVisit, name: str, body: ActionBody) -> Response:
    """End the pause of a rule or a group."""
    return json_response(operations.resume(visit, "rule", name, body.why))


@router.post("/connections/{name}/test", response_model=ConnectionTest)
def test_connection(visit: ThisVisit, name: str, body: ActionBody) -> Response:
    """Log in, and try each folder that the rules use there, as `check --connect` does."""
    findings = [Finding(*each) for each in operations.check_connection(visit, name, body.why)]
    return json_response(ConnectionTest(all(it.level != "error" for it in findings), findings))


@router.post("/connections/{name}/pause", response_model=list[PauseResult])
def pause_connection(visit: ThisVisit, name: str, body: PauseBody) -> Response:
    """Pause a connection. This needs a token that is limited to no group."""
    paused = operations.pause(visit, "connection", name, body.why, body.duration, body.until)
    return json_response(paused)


@router.post("/connections/{name}/resume", response_model=list[PauseResult])
def resume_connection(visit: ThisVisit, name: str, body: ActionBody) -> Response:
    """End the pause of a connection. This needs a token that is limited to no group."""
    return json_response(operations.resume(visit, "connection", name, body.why))


def _require_as_seen(visit: Visit, number: int, body: Retry) -> int | None:
    """Check `if_attempts`. With any condition, return the event after which nothing may change."""
    if not body.if_state and body.if_attempts is None:
        return None
    last_event = visit.site.tables.events.last_id()
    if body.if_attempts not in (None, one_transfer(visit.view, number).attempts):
        raise Refusal(409, "this file has been tried again meanwhile", "look at it again")
    return last_event


def _act_on_file(
    visit: Visit,
    action: FileAction,
    number: int,
    body: Action,
    state: State | None = None,
    to: str = "",
    last_event: int | None = None,
) -> Response:
    result, refusals = operations.act_on_files(
        visit, action, [number], body.why, state, to, last_event
    )
    if refusals:
        raise Refusal(409, refusals[0].cause, refusals[0].remedy)
    return json_response(result)


def _json_array(items: Iterator[object]) -> Response:
    lines = ("," * bool(index) + f"\n{as_json(item)}" for index, item in enumerate(items))
    return streamed(chain("[", lines, ["\n]\n"]), "application/json")
