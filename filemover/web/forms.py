"""What the forms of all actions share: a reason, one submission each, and the way back."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Form
from starlette.responses import RedirectResponse, Response

from filemover.web.errors import Refusal
from filemover.web.outcomes import Outcome
from filemover.web.rendering import render, url
from filemover.web.visit import Visit

Text = Annotated[str, Form()]
FormId = Annotated[str, Form(min_length=1, max_length=64)]


def confirmation(visit: Visit, template: str, /, **values: object) -> Response:
    """Return the page that says what an action will do, and asks for a reason."""
    if not visit.may_act:
        raise Refusal(403, "a viewer may look, but not act", "ask an operator")
    return render(visit, template, **values)


def submit(visit: Visit, form_id: str, back: str, act: Callable[[], Outcome]) -> Response:
    """Act, and go back to a page that shows the outcome."""
    visit.site.outcomes.act_once(visit.form_key(form_id), act)
    return RedirectResponse(url(back, done=form_id), 303)
