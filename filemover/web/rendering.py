"""Makes the responses: pages from the templates, JSON, and streamed downloads."""

import json
import secrets
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from functools import partial
from itertools import islice
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response, StreamingResponse

from filemover.text.names import printable
from filemover.web import charts, formats, wording
from filemover.web.visit import Visit

_PIECES_IN_A_CHUNK = 200


def url(path: str, /, **query: object) -> str:
    """Return a link to a page of the console. Empty arguments are left out."""
    given = urlencode({key: value for key, value in query.items() if value}, errors="replace")
    return path + f"?{given}" * bool(given)


def rule_url(name: str) -> str:
    return f"/rules/{quote(name, safe='')}"


def _as_text(value: object) -> object:
    """Show control characters, such as one that reverses the text, and bytes that are not UTF-8."""
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    auto_reload=False,
)
_templates.globals.update(url=url, rule_url=rule_url, words=wording, strip=charts.strip)
_templates.filters.update(
    number=formats.number,
    counted=formats.counted,
    size=formats.size,
    sentence=formats.sentence,
    short_day=formats.short_day,
    clock=formats.clock,
    long_time=formats.long_time,
)


def render(visit: Visit, template: str, status: int = 200, /, **values: object) -> Response:
    now = datetime.now(visit.site.engine().rulebook.settings.timezone)
    page = _templates.get_template(template).render(
        visit=visit,
        now=now,
        form_id=secrets.token_hex(8),
        when=partial(formats.time_element, today=now.date()),
        outcome=visit.site.outcomes.get(visit.form_key(visit.request.query_params.get("done", ""))),
        **values,
    )
    response = HTMLResponse(page, status)
    # Another site's form comes without the cookie, and a new one would end the session.
    return visit.store_cookie(response) if visit.request.method == "GET" else response


def as_json(data: object) -> str:
    """Serialise dataclasses as `--json` does. Only escapes can carry a name that is not UTF-8."""
    return json.dumps(data, default=asdict)


def json_response(data: object, status: int = 200) -> Response:
    return Response(as_json(data) + "\n", status, media_type="application/json")


def streamed(pieces: Iterator[str], media_type: str) -> Response:
    """Send text that may be too long to hold, such as a million rows."""
    chunks = iter(lambda: "".join(islice(pieces, _PIECES_IN_A_CHUNK)), "")
    return StreamingResponse(chunks, media_type=media_type)
