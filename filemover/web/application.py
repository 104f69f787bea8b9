"""Joins the pages and the API into one application. `guard.py` stands in front of it."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from filemover.errors import MoverError
from filemover.web import api, file_actions, login, pages, rule_actions, searches
from filemover.web.errors import Refusal, error_response
from filemover.web.visit import OPENAPI_PATH, visit_of


def application() -> FastAPI:
    app = FastAPI(
        title="filemover",
        version=version("filemover"),
        summary="Shows what has moved and what is stuck, and takes an operator's actions.",
        openapi_url=OPENAPI_PATH,
        # These two pages would load scripts from another site.
        docs_url=None,
        redoc_url=None,
        # Traces would carry file names and the one-time links off the machine.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, MoverError, Refusal, Exception), _answer_error
        ),
        redirect_slashes=False,
    )
    app.include_router(api.router)
    for module in (pages, searches, file_actions, rule_actions, login):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    return error_response(await visit_of(request), error)
