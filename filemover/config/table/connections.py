"""The `connections` section: one entry for each account, however many rows use it."""

import re
from itertools import chain, count

from filemover.config.table.rows import Gap
from filemover.config.table.sides import LOCAL, RowSide
from filemover.config.table.writing import Secrets, Written
from filemover.system.secrets import has_reference, is_shell_variable

_HOST = r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\]|(?:[0-9a-f]*:){2,}[0-9a-f.]*)(?::(?P<port>[0-9]{1,5}))?"
_GOOGLE_ID = r"(?:https://\S*?(?:/folders/|/d/|[?&]id=))?(?P<id>[a-z0-9_-]+)(?:[/?#&]\S*)?"
_URL = rf"(?P<url>(?P<scheme>https?://)?{_HOST}(?:/[^\s{{}}]*)?)"
_GENERIC_LABELS = {"www", "ftp", "sftp", ""}

_Server = dict[str, str]
"""The parts of a server's cell, by the group names in `_TYPES`. An empty cell has none."""


class _Secret(str):
    """Text that goes to the secrets file."""


class Connections:
    def __init__(self) -> None:
        self.written: dict[str, Written] = {}
        self.secrets: Secrets = {}
        self._names: dict[tuple[object, ...], str] = {}

    def name_for(self, side: RowSide) -> str:
        """Return the connection's name, or "" for a local folder. Add the connection if new."""
        if side.kind == LOCAL:
            _drop_login(side, "a local folder needs no login")
            return ""
        pattern, expected, make_options = _TYPES[side.kind]
        server = _server(side, pattern, expected)
        options = {"type": side.kind, **make_options(side, server)}
        key = tuple(options.items())
        if key not in self._names:
            self._names[key] = self._free_name(side, server)
            self._add(self._names[key], options)
        return self._names[key]

    def _free_name(self, side: RowSide, server: _Server) -> str:
        labels = server.get("host", "").lower().split(".")
        specific = (each for each in labels if each not in _GENERIC_LABELS and each[0].isalpha())
        base = _slug(server.get("bucket") or next(specific, "")) or side.kind
        user = _slug(side.cell("Userid")) if side.kind == "sftp" else ""
        names = chain([base, f"{base}-{user or 2}"], (f"{base}-{each}" for each in count(2)))
        return next(name for name in names if name not in self.written)

    def _add(self, name: str, options: Written) -> None:
        for key, value in options.items():
            if isinstance(value, _Secret):
                self.secrets.setdefault(name, {})[key] = value
                options[key] = f"${{secret:{name}.{key}}}"
        self.written[name] = options


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()[:40]))


def _server(side: RowSide, pattern: str, expected: str) -> _Server:
    found = re.fullmatch(pattern, side.cell("Server"), re.IGNORECASE)
    parts = {name: text for name, text in found.groupdict().items() if text} if found else {}
    if side.cell("Server") and not (parts and 0 < int(parts.get("port", 1)) < 65536):
        remedy = "write just that, as the login and the folder have their own columns"
        side.row.error(side.column("Server"), f"this is not {expected}; {remedy}")
    return parts


def _drop_login(side: RowSide, reason: str) -> None:
    for name in ("Userid", "Password"):
        side.row.drop(side.column(name), reason)


def _user(side: RowSide, missing: str) -> str:
    user = side.cell("Userid")
    # A rules file has no way to escape a reference, but what a secret holds is never expanded.
    return _Secret(user) if has_reference(user) or is_shell_variable(user) else user or Gap(missing)


def _password(side: RowSide, missing: str) -> str:
    password = side.cell("Password")
    if password and not re.search(r"[\r\n]", password):
        return _Secret(password)
    return side.row.gap(side.column("Password"), "an INI file cannot hold a line break", missing)


def _sftp(side: RowSide, server: _Server) -> Written:
    options: Written = {"host": server.get("host", "").strip("[]").lower() or Gap("the host")}
    if (port := int(server.get("port", 22))) != 22:
        options["port"] = port
    options["user"] = _user(side, "the account's name")
    if side.cell("Password"):
        options["password"] = _password(side, "the password, as ${file:PATH}")
    else:
        options["key_file"] = Gap("the file with the account's private key")
    return options | {"host_key": Gap("the server's fingerprint, from its operator")}


def _s3(side: RowSide, server: _Server) -> Written:
    options: Written = {"bucket": server.get("bucket") or Gap("the bucket's name")}
    if side.cell("Userid") or side.cell("Password"):
        options["access_key"] = _user(side, "the access key ID")
        options["secret_key"] = _password(side, "the access key's secret, as ${secret:…}")
    return options


def _google(side: RowSide, server: _Server) -> Written:
    _drop_login(side, "Google takes a credentials file, not a user and a password")
    key = "folder_id" if side.kind == "drive" else "sheet_id"
    return {
        key: server.get("id") or Gap(_TYPES[side.kind][1]),
        "credentials_file": Gap("the JSON key of a Google service account"),
    }


def _http(side: RowSide, server: _Server) -> Written:
    scheme = "" if "scheme" in server else "https://"
    options: Written = {"url": scheme + server["url"] if server else Gap("the site's URL")}
    if side.cell("Userid") or side.cell("Password"):
        options["user"] = _user(side, "the name that goes with the password")
    if side.cell("Password"):
        options["password"] = _password(side, "the password, as ${file:PATH}")
    return options


# For each type: its server cell's pattern, that pattern in words, and the maker of its options.
_TYPES = {
    "sftp": (rf"(?:s?ftp://)?{_HOST}/?", "a host's name, or host:port", _sftp),
    "s3": (r"(?:s3://)?(?P<bucket>[a-z0-9_.-]+)/?", "a bucket's name", _s3),
    "drive": (_GOOGLE_ID, "the id of a Drive folder", _google),
    "sheet": (_GOOGLE_ID, "the id of a Sheets book", _google),
    "http": (_URL, "a domain or a URL", _http),
}
