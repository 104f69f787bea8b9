"""The `connections` section: one entry for each account, however many rows use it."""

import re
from collections.abc import Callable
from itertools import chain, count

from filemover.config.table.places import LOCAL, Place
from filemover.config.table.rows import Gap
from filemover.config.table.writing import Secrets, Written
from filemover.system.secrets import has_reference, is_shell_variable

_HOST = r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\]|(?:[0-9a-f]*:){2,}[0-9a-f.]*)(?::(?P<port>[0-9]{1,5}))?"
_GOOGLE_ID = r"(?:https://\S*?(?:/folders/|/d/|[?&]id=))?(?P<id>[a-z0-9_-]+)(?:[/?#&]\S*)?"
_SERVERS = {
    "sftp": (rf"(?:s?ftp://)?{_HOST}/?", "a host's name, or host:port"),
    "s3": (r"(?:s3://)?(?P<bucket>[a-z0-9_.-]+)/?", "a bucket's name"),
    "drive": (_GOOGLE_ID, "the id of a Drive folder"),
    "sheet": (_GOOGLE_ID, "the id of a Sheets book"),
    "http": (rf"(?P<url>(?P<scheme>https?://)?{_HOST}(?:/[^\s{{}}]*)?)", "a domain or a URL"),
}
_SAY_NOTHING = {"www", "ftp", "sftp", ""}

_Server = dict[str, str]
"""The parts of a server's cell, by the names in `_SERVERS`. It is empty if the cell is."""


class _Secret(str):
    """Goes to the secrets file."""


class Connections:
    def __init__(self) -> None:
        self.written: dict[str, Written] = {}
        self.secrets: Secrets = {}
        self._names: dict[tuple[object, ...], str] = {}

    def name_for(self, place: Place) -> str:
        """Adds the connection if it is new. A local place has the empty name."""
        if place.kind == LOCAL:
            _drop_login(place, "a local folder needs no login")
            return ""
        server = _server(place)
        options = {"type": place.kind, **_OPTIONS[place.kind](place, server)}
        key = tuple(options.items())
        if key not in self._names:
            self._names[key] = self._free_name(place, server)
            self._add(self._names[key], options)
        return self._names[key]

    def _free_name(self, place: Place, server: _Server) -> str:
        labels = server.get("host", "").lower().split(".")
        telling = (each for each in labels if each not in _SAY_NOTHING and each[0].isalpha())
        base = _slug(server.get("bucket") or next(telling, "")) or place.kind
        user = _slug(place.cell("Userid")) if place.kind == "sftp" else ""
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


def _server(place: Place) -> _Server:
    pattern, expected = _SERVERS[place.kind]
    found = re.fullmatch(pattern, place.cell("Server"), re.IGNORECASE)
    parts = {name: text for name, text in found.groupdict().items() if text} if found else {}
    if place.cell("Server") and not (parts and 0 < int(parts.get("port", 1)) < 65536):
        remedy = "write just that, as the login and the folder have their own columns"
        place.row.error(place.column("Server"), f"this is not {expected}; {remedy}")
    return parts


def _drop_login(place: Place, reason: str) -> None:
    for name in ("Userid", "Password"):
        place.row.drop(place.column(name), reason)


def _user(place: Place, missing: str) -> str:
    user = place.cell("Userid")
    # A rules file has no way to escape a reference, but what a secret holds is never expanded.
    return _Secret(user) if has_reference(user) or is_shell_variable(user) else user or Gap(missing)


def _password(place: Place, missing: str) -> str:
    password = place.cell("Password")
    if password and not re.search(r"[\r\n]", password):
        return _Secret(password)
    return place.row.gap(place.column("Password"), "an INI file cannot hold a line break", missing)


def _sftp(place: Place, server: _Server) -> Written:
    options: Written = {"host": server.get("host", "").strip("[]").lower() or Gap("the host")}
    if (port := int(server.get("port", 22))) != 22:
        options["port"] = port
    options["user"] = _user(place, "the account's name")
    if place.cell("Password"):
        options["password"] = _password(place, "the password, as ${file:PATH}")
    else:
        options["key_file"] = Gap("the file with the account's private key")
    return options | {"host_key": Gap("the server's fingerprint, from its operator")}


def _s3(place: Place, server: _Server) -> Written:
    options: Written = {"bucket": server.get("bucket") or Gap("the bucket's name")}
    if place.cell("Userid") or place.cell("Password"):
        options["access_key"] = _user(place, "the access key ID")
        options["secret_key"] = _password(place, "the access key's secret, as ${secret:…}")
    return options


def _google(place: Place, server: _Server) -> Written:
    _drop_login(place, "Google takes a credentials file, not a user and a password")
    key = "folder_id" if place.kind == "drive" else "sheet_id"
    return {
        key: server.get("id") or Gap(_SERVERS[place.kind][1]),
        "credentials_file": Gap("the JSON key of a Google service account"),
    }


def _http(place: Place, server: _Server) -> Written:
    scheme = "" if "scheme" in server else "https://"
    options: Written = {"url": scheme + server["url"] if server else Gap("the site's URL")}
    if place.cell("Userid") or place.cell("Password"):
        options["user"] = _user(place, "the name that goes with the password")
    if place.cell("Password"):
        options["password"] = _password(place, "the password, as ${file:PATH}")
    return options


_OPTIONS: dict[str, Callable[[Place, _Server], Written]] = {
    "sftp": _sftp,
    "s3": _s3,
    "drive": _google,
    "sheet": _google,
    "http": _http,
}
