"""Turns each error into a page, or into JSON for the API, with its cause and remedy."""

from collections.abc import Mapping
from dataclasses import dataclass

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from filemover.app.arguments import Unknown, Usage
from filemover.errors import ExplainedError, MoverError, explained
from filemover.journal.database import JournalError
from filemover.system import joblog
from filemover.system.secrets import mask
from filemover.web.rendering import json_response, render
from filemover.web.visit import Visit

_IN_THE_LOG = "the job log has the cause"


@dataclass
class Error:
    cause: str
    remedy: str


class Refusal(ExplainedError):
    """A request that is not served, with the HTTP status that says why."""

    def __init__(
        self, status: int, cause: str, remedy: str = "", headers: Mapping[str, str] = {}
    ) -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.headers = headers


def error_response(visit: Visit, error: Exception) -> Response:
    refusal = _as_refusal(error)
    shown = Error(refusal.cause, refusal.remedy)
    # These repeat what the visitor has typed, so a mask would confirm a guess at a secret.
    if not isinstance(error, Usage | RequestValidationError):
        shown = Error(mask(shown.cause), mask(shown.remedy))
    if visit.is_api:
        response = json_response(shown, refusal.status)
    else:
        response = render(visit, "error.html", refusal.status, error=shown)
    response.headers.update(refusal.headers)
    return response


def log_if_unexpected(error: Exception) -> None:
    if _as_refusal(error).status >= 500:
        failure = explained(error)
        joblog.Log().error("failed", step="console", cause=failure.cause, remedy=failure.remedy)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case MoverError():
            status = 404 if isinstance(error, Unknown) else 400 if isinstance(error, Usage) else 409
            return Refusal(status, error.cause, error.remedy)
        case RequestValidationError():
            return _invalid(error)
        case HTTPException(status_code=404):
            return Refusal(404, "there is nothing at this address", "check its spelling")
        case HTTPException():
            return Refusal(error.status_code, error.detail.lower(), headers=error.headers or {})
        case JournalError():
            return Refusal(503, "the journal cannot be used at the moment", _IN_THE_LOG)
    return Refusal(500, "the console has met a fault of its own", _IN_THE_LOG)


def _invalid(error: RequestValidationError) -> Refusal:
    first = error.errors()[0]
    place, *keys = first["loc"]
    if place == "path":
        return _as_refusal(HTTPException(404))
    if first["type"] == "json_invalid" or not keys:
        remedy = 'send one like {"reason": "…"}, with Content-Type: application/json'
        return Refusal(400, "the body is not a JSON object", remedy)
    return Refusal(400, f"{keys[0]}: {first['msg'].lower()}", "correct it")
