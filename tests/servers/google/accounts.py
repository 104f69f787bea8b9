"""Google's token service, with one service account and one person."""

import json
import secrets
from functools import cache
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.servers.google.messages import Reply, require

ROBOT = "mover@project.example"
PERSON = "person@example.com"
DRIVE_SCOPE = "https://www.googleapis.com/auth/drive"
_CLIENT = {"client_id": "client", "client_secret": "client-secret-value"}


@cache
def key_pair(name):
    # Each login checks the key's primes, which takes seven times as long with 2,048 bits.
    key = rsa.generate_private_key(65537, 1024)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public.decode()


class Accounts:
    def __init__(self, folder, url):
        self._folder = folder
        self._url = url
        self.tokens = {}
        self.delegated_scopes = set()
        self.granted_scopes = {DRIVE_SCOPE}
        self.refresh_token = "refresh-token-value"

    def key_file(self, **changes):
        """Write the service account's key. Its `token_uri` is dead, so `endpoint_url` must win."""
        key = {"private_key": key_pair("registered")[0], "token_uri": self._url + "nowhere"}
        return self._write({"type": "service_account", "client_email": ROBOT, **key, **changes})

    def user_file(self):
        info = {"type": "authorized_user", "refresh_token": self.refresh_token, **_CLIENT}
        return self._write(info)

    def _write(self, info):
        path = self._folder / f"{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(info))
        return str(path)

    def grant(self, call):
        form = dict(parse_qsl(call.body.decode()))
        if form["grant_type"] == "refresh_token":
            if not form.items() >= (_CLIENT | {"refresh_token": self.refresh_token}).items():
                return _denial("invalid_grant", "Token has been expired or revoked.")
            return self._issue(PERSON, self.granted_scopes)
        require(form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer", "grant_type")
        try:
            claims = jwt.decode(
                form["assertion"],
                key_pair("registered")[1],
                audience="https://oauth2.googleapis.com/token",
                clock_skew_in_seconds=60,
            )
        except ValueError:
            return _denial("invalid_grant", "Invalid JWT Signature.")
        scopes = set(claims["scope"].split())
        if claims["iss"] != ROBOT or claims.get("sub", PERSON) != PERSON:
            return _denial("invalid_grant", "Invalid email or User ID")
        if "sub" in claims and not scopes <= self.delegated_scopes:
            return _denial("unauthorized_client", "Client is unauthorized to retrieve tokens.", 401)
        return self._issue(claims.get("sub", ROBOT), scopes)

    def _issue(self, user, scopes):
        token = secrets.token_urlsafe()
        self.tokens[f"Bearer {token}"] = (user, scopes)
        return Reply.json({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def identify(self, call, accepted_scopes):
        bearer = call.headers.get("authorization")
        require(bearer in self.tokens, "Invalid Credentials", 401, "authError")
        call.user, scopes = self.tokens[bearer]
        message = "Request had insufficient authentication scopes."
        require(scopes.intersection(accepted_scopes), message, 403, "insufficientPermissions")


def _denial(error, description, status=400):
    return Reply.json({"error": error, "error_description": description}, status)
