"""One request, with who has sent it and what they may see."""

from functools import cached_property
from typing import Annotated

from fastapi import Depends
from starlette.requests import Request
from starlette.responses import Response

from filemover.app import logins
from filemover.app.arguments import checked_reason
from filemover.app.credentials import hash_of_secret, new_secret
from filemover.app.view import View
from filemover.journal.accounts import Account
from filemover.journal.events import Actor
from filemover.rules.console import Console
from filemover.web.peer import peer_of
from filemover.web.site import Site

API_PATH = "/api/v1"
OPENAPI_PATH = f"{API_PATH}/openapi.json"


class Visit:
    def __init__(self, request: Request, site: Site, settings: Console) -> None:
        self.request = request
        self.site = site
        self.path: str = request.scope["path"]
        self.peer = peer_of(request, settings)
        self.is_api = self.path.startswith("/api/")
        self.account: Account | None = None
        # Browsers share a host's cookies among its ports, and there may be a console on each.
        prefix = "__Host-" if self.peer.uses_tls else ""
        self._cookie_name = f"{prefix}filemover-{settings.listen[1]}"
        self.cookie = request.cookies.get(self._cookie_name) or new_secret()
        """The secret of the session. Without a session, it serves only for `csrf_token`."""

    def identify(self) -> None:
        """Set `account`. The API heeds no cookie or proxy, so no other site can make it act."""
        tables = self.site.tables
        scheme, _, token = self.request.headers.get("Authorization", "").partition(" ")
        if self.is_api and scheme.lower() == "bearer":
            self.account = logins.account_of_token(tables, token.strip())
        elif self.is_api and self.path != OPENAPI_PATH:
            self.account = None
        elif self.peer.proxy_user:
            self.account = logins.user_of_proxy(tables, self.peer.proxy_user)
        else:
            self.account = logins.account_of_session(tables, self.cookie)

    @cached_property
    def view(self) -> View:
        assert self.account
        return self.site.view().limited_to(self.groups)

    @property
    def groups(self) -> tuple[str, ...] | None:
        """The groups of rules that the account is limited to, or None."""
        assert self.account
        return self.account.groups or None

    @property
    def may_act(self) -> bool:
        return self.account is not None and self.account.role == "operator"

    @property
    def csrf_token(self) -> str:
        """The proof that a form is from a page of the console. The journal does not reveal it."""
        return hash_of_secret(f"csrf {self.cookie}")

    def form_key(self, form_id: str) -> str:
        """Return the key of a form's outcome, which only the one who sent the form can see."""
        return f"{self.csrf_token} {self.account and self.account.name} {form_id}"

    def actor(self, reason: str = "") -> Actor:
        assert self.account
        name, address, reason = self.account.name, self.peer.address, checked_reason(reason)
        return Actor(name, "api" if self.is_api else "console", address, reason)

    def store_cookie(self, response: Response) -> Response:
        """Have the browser keep `cookie`, if it does not have it yet."""
        if self.cookie != self.request.cookies.get(self._cookie_name):
            # `strict` would drop the session on each link from a notice.
            secure = self.peer.uses_tls
            response.set_cookie(
                self._cookie_name, self.cookie, secure=secure, httponly=True, samesite="lax"
            )
        return response


async def visit_of(request: Request) -> Visit:
    visit: Visit = request.state.visit
    return visit


ThisVisit = Annotated[Visit, Depends(visit_of)]
