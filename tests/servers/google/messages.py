"""Requests and replies, as the parts of the fake pass them to each other."""

import json
from dataclasses import dataclass, field


@dataclass
class Call:
    name: str
    """The discovery document's id, such as `drive.files.list`; or `token`; or `upload`."""
    headers: dict
    body: object
    parameters: dict = field(default_factory=dict)
    user: str = ""


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    """Close the connection after this much of the body."""

    @classmethod
    def json(cls, value, status=200):
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


FALSE_SUCCESSES = {
    "empty": Reply(),
    "no-content": Reply(204),
    "no-fields": Reply.json({}),
    "list": Reply.json([]),
    "error": Reply.json({"error": {"code": 500}}),
    "page": Reply(body=b"<html>Sign in</html>", headers={"Content-Type": "text/html"}),
}


class Refusal(Exception):
    def __init__(self, status, reason, message=""):
        message = message or reason
        details = [{"domain": "global", "reason": reason, "message": message}]
        error = {"code": status, "message": message, "errors": details}
        self.reply = Reply.json({"error": error}, status)


def require(condition, message, status=400, reason="invalid"):
    if not condition:
        raise Refusal(status, reason, message)
