"""A strict stand-in for an OAuth provider's token endpoint."""

import base64
import json
import secrets
from urllib.parse import parse_qsl, unquote_plus

from tests.servers.web import Answer, ScriptedWeb


class TokenServer(ScriptedWeb):
    """A provider with one client. `valid` has the access tokens that it stands by."""

    def __init__(self, folder, *, secret="client s3cret+", prefix="token-", tls=False):
        super().__init__(folder, self._answer, tls=tls)
        self.secret, self._prefix = secret, prefix
        self.refresh_token = "first-refresh-token"
        """The one refresh token that works. Each use replaces it."""
        self.lifetime = 3600
        self.valid = set()

    @property
    def oauth(self):
        """The value for `oauth`. Its scope is new for each server, so no cached token fits."""
        client = {"client_id": "mover", "client_secret": self.secret, "scope": self.private.name}
        return {"token_url": f"{self.url}/token", **client}

    def accepts(self, authorization):
        return (authorization or "").removeprefix("Bearer ") in self.valid

    def _answer(self, request):
        if (request.method, request.target) != ("POST", "/token"):
            return Answer(b"<html>Not here</html>", status=404)
        form = dict(parse_qsl(request.body.decode(), strict_parsing=True))
        client = [form.get("client_id"), form.get("client_secret")]
        if basic := request.headers["Authorization"]:
            client = list(map(unquote_plus, base64.b64decode(basic[6:]).decode().split(":")))
        if client != ["mover", self.secret]:
            return _json(401, error="invalid_client", error_description=f"{client[1]} is wrong")
        if form.get("scope") != self.private.name:
            return _json(400, error="invalid_scope")
        reply = {"access_token": self._prefix + secrets.token_hex(8), "expires_in": self.lifetime}
        if form["grant_type"] != "client_credentials":
            if (form["grant_type"], form["refresh_token"]) != ("refresh_token", self.refresh_token):
                return _json(400, error="invalid_grant")
            self.refresh_token = reply["refresh_token"] = secrets.token_hex(8)
        self.valid.add(reply["access_token"])
        return _json(200, token_type="Bearer", **reply)


def _json(status, **fields):
    return Answer(json.dumps(fields).encode(), {"Content-Type": "application/json"}, status)
