"""The reader of a credentials file. No error quotes the file, since all of it is secret."""

import json
from pathlib import Path
from typing import Any

from google.oauth2 import credentials as user
from google.oauth2 import service_account

from filemover.errors import NeedsOperator

_TOKEN_URL = "https://oauth2.googleapis.com/token"
_SCOPES = "https://www.googleapis.com/auth/"
_REMEDY = "use a service account's JSON key, or an authorised user's JSON with its refresh_token"

# google-auth has a type marker, but few annotations.
Credentials = Any
_service_account: Any = service_account.Credentials
_user: Any = user.Credentials


def load_credentials(
    path: Path, scope: str, subject: str | None, token_url: str | None
) -> Credentials:
    try:
        return _parse(json.loads(path.read_bytes()), scope, subject, token_url)
    except OSError as error:
        # NotFound would say that a file in Drive is gone, and has no remedy for a key.
        raise NeedsOperator(
            f"cannot read {path}: {error.strerror}",
            "put it back where filemover's user can read it",
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise NeedsOperator(f"{path} does not hold Google credentials", _REMEDY) from None


def _parse(
    info: dict[str, Any], scope: str, subject: str | None, token_url: str | None
) -> Credentials:
    if info.get("type") == "service_account":
        info["token_uri"] = token_url or info["token_uri"]
        return _service_account.from_service_account_info(
            info, scopes=[_SCOPES + scope], subject=subject
        )
    if "installed" in info or "web" in info:
        raise NeedsOperator("credentials_file is an OAuth client that no user authorised", _REMEDY)
    if subject:
        raise NeedsOperator(
            "only a service account can impersonate someone",
            "remove impersonate, or use a service account's key",
        )
    # `from_authorized_user_info` would ask Google for tokens, whatever the endpoint.
    return _user(
        token=None,
        token_uri=token_url or _TOKEN_URL,
        refresh_token=info["refresh_token"],
        client_id=info["client_id"],
        client_secret=info["client_secret"],
        quota_project_id=info.get("quota_project_id"),
    )
