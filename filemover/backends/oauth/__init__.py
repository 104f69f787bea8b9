"""The `oauth` option of web APIs and mail servers."""

from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from filemover.options import Options, SecretText


class OAuth(Options):
    """How to get an access token: by the client's own credentials, or by a refresh token."""

    token_url: str = Field(repr=False)
    """The address that hands out tokens."""
    client_id: str = Field(min_length=1)
    """The application's id."""
    client_secret: SecretText | None = None
    """The application's secret. Only a public client with a `refresh_token` has none."""
    scope: str | None = None
    """The rights to ask for, with spaces between them."""
    audience: str | None = None
    """The API that the token is for, where the provider asks for that."""
    refresh_token: SecretText | None = None
    """A refresh token, to act for a user. Without it the application logs in as itself."""
    basic_auth: bool = False
    """Send the id and the secret by basic authentication, and not in the form."""

    @field_validator("token_url")
    @classmethod
    def _is_web_address(cls, text: str) -> str:
        url = urlsplit(text.strip())
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("this is not a web address; write it like https://example.com/token")
        if url.username is not None:
            raise ValueError("move the login out of the URL, to client_id and client_secret")
        return text.strip()

    @model_validator(mode="after")
    def _has_a_secret(self) -> Self:
        if not (self.client_secret or self.refresh_token):
            raise ValueError("'client_secret' is missing; add it")
        return self

    def require_tls(self) -> None:
        """Raise ValueError if the secret would leave this machine unencrypted."""
        url = urlsplit(self.token_url)
        if url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("token_url would get the secret unencrypted; start it with https://")

    def access_token(self, timeout: float, ca_file: Path | None) -> str:
        """Return a token that has not expired. Raises MoverError."""
        # httpx is slow to import, and reading a rules file does not need it.
        from filemover.backends.oauth import tokens

        fields = {
            "grant_type": "refresh_token" if self.refresh_token else "client_credentials",
            "client_id": self.client_id,
            "client_secret": self.client_secret and self.client_secret.reveal().strip(),
            "refresh_token": self.refresh_token and self.refresh_token.reveal().strip(),
            "scope": self.scope,
            "audience": self.audience,
        }
        form = tuple((name, value) for name, value in fields.items() if value)
        return tokens.get(tokens.Grant(self.token_url, form, self.basic_auth), timeout, ca_file)

    def forget(self, refused_token: str) -> None:
        from filemover.backends.oauth import tokens

        tokens.forget(refused_token)
