"""Logging in, by password or by a one-time link, and logging out."""

import math
import re
from typing import Annotated

from fastapi import APIRouter, Form, Query
from starlette.responses import RedirectResponse, Response

from filemover.app import logins
from filemover.app.accounts import account_name
from filemover.app.credentials import new_secret
from filemover.web.formats import counted
from filemover.web.rendering import render
from filemover.web.visit import ThisVisit, Visit

router = APIRouter()

_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def login_page(visit: ThisVisit, wanted: Annotated[str, Query(alias="next")] = "/") -> Response:
    return _go_to(visit, wanted) if visit.account else _form(visit, 200, wanted)


@router.post("/login")
def log_in(
    visit: ThisVisit,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    wanted: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    limit, address = visit.site.login_limit, visit.peer.address
    if seconds := math.ceil(limit.admit(account_name(name), address)):
        wait = counted(math.ceil(seconds / 60), "minute")
        response = _form(visit, 429, wanted, name, f"Too many attempts. Try again in {wait}.")
        response.headers["Retry-After"] = str(seconds)
        return response
    if not (secret := logins.log_in(visit.site.engine().journal, name, password, address)):
        return _form(visit, 401, wanted, name, "The name or the password is wrong.")
    limit.forgive(account_name(name), address)
    visit.cookie = secret
    return _go_to(visit, wanted)


@router.get(logins.LINK_PATH)
def use_link(visit: ThisVisit, code: str = "") -> Response:
    if not (secret := logins.use_link(visit.site.engine().journal, code, visit.peer.address)):
        problem = "This link has been used or is too old. The command filemover console prints one."
        return _form(visit, 401, "/", problem=problem)
    visit.cookie = secret
    return _go_to(visit, "/")


@router.post("/logout")
def log_out(visit: ThisVisit) -> Response:
    logins.log_out(visit.site.engine().journal, visit.cookie, visit.actor())
    visit.cookie = new_secret()
    return _go_to(visit, "/login")


def _form(visit: Visit, status: int, wanted: str, name: str = "", problem: str = "") -> Response:
    return render(visit, "login.html", status, wanted=wanted, name=name, problem=problem)


def _go_to(visit: Visit, page: str) -> Response:
    """Redirect to a page of the console, and never to another site."""
    return visit.store_cookie(RedirectResponse(page if _OWN_PAGE.fullmatch(page) else "/", 303))
