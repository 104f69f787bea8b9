"""The actions that the pages and the API share, as one visitor takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from filemover.app import pausing
from filemover.app.actions import Request
from filemover.app.arguments import Unknown
from filemover.app.check import CheckResult
from filemover.app.connections import try_connection
from filemover.app.pausing import PauseResult
from filemover.app.run_now import request_run
from filemover.core.transfer import State
from filemover.errors import MoverError, suggest
from filemover.web.errors import Refusal
from filemover.web.visit import Visit

FileAction = Literal["retry", "skip", "skip_delivered", "resend"]
Subject = Literal["rule", "connection"]

# A small file is done by then, so the answer is final. A large one goes on afterwards.
_WAIT_SECONDS = 5.0


@dataclass
class FileResult:
    ids: list[int]
    """The transfers that were changed, or that a resend has added."""
    is_done: bool
    """False while the files are still being worked on, or wait for their turn."""
    ok: bool
    """False if a file was refused, or has failed again."""
    waits_because: str
    """The pause or window that holds the files back, if any."""


def act_on_files(
    visit: Visit,
    action: FileAction,
    ids: Sequence[int],
    reason: str,
    state: State | None = None,
    to: str = "",
    last_event: int | None = None,
) -> tuple[FileResult, list[MoverError]]:
    """Act on those of the files that are in `state`. Return the refusals too."""
    refusals: list[MoverError] = []
    request = Request(
        *(visit.site.engine(), ids, None, visit.actor(reason), refusals.append),
        groups=visit.groups,
        state=state,
        last_event=last_event,
        wait=_WAIT_SECONDS,
    )
    match action:
        case "retry":
            request.retry(request.to_retry(in_doubt=False))
        case "skip":
            request.skip(request.to_skip())
        case "skip_delivered":
            request.accept(request.to_accept(), [to] if to else ())
        case "resend":
            request.resend(request.to_resend(None), to=to)
    shown = [MoverError(*map(visit.view.text, (it.cause, it.remedy))) for it in refusals]
    return FileResult(request.ids, request.is_done, request.ok, request.waits_because), shown


def run_now(visit: Visit, name: str, reason: str) -> None:
    request_run(visit.view, visit.site.engine().journal, name, visit.actor(reason))


def check_connection(visit: Visit, name: str, reason: str = "") -> list[CheckResult]:
    return try_connection(visit.view, visit.site.engine().journal, name, visit.actor(reason))


def pause(
    visit: Visit, subject: Subject, name: str, reason: str, duration: str, until: str = ""
) -> list[PauseResult]:
    rules, connections = pausable(visit, subject, name)
    engine, actor = visit.site.engine(), visit.actor(reason)
    return pausing.pause(engine, rules, connections, actor, duration=duration, until=until)


def resume(visit: Visit, subject: Subject, name: str, reason: str) -> list[PauseResult]:
    return pausing.resume(visit.site.engine(), *pausable(visit, subject, name), visit.actor(reason))


def pausable(visit: Visit, subject: Subject, name: str) -> tuple[list[str], list[str]]:
    """Return the rules and the connections that are meant, if this visitor may pause them."""
    view = visit.view
    if subject == "rule":
        return view.rules_named([name]), []
    if name not in view.connections:
        raise Unknown(f"there is no connection '{name}'", suggest(name, view.connections))
    if view.is_limited:
        cause = "only an operator of all rules may pause or resume a connection"
        raise Refusal(403, cause, "pause or resume your own rules")
    return [], [name]
