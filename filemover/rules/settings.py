"""The `settings` map."""

import warnings
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import Field
from tzlocal import get_localzone

from filemover.backends.smtp.settings import Email
from filemover.errors import suggest
from filemover.options import LocalPath, OneOrMore, Options, PositiveDuration, SecretText, from_text
from filemover.rules.console import Address, Console

SECRETS_FILE = ".secrets.ini"
"""The default name of the secrets file, which lies beside the rules file."""


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() in known:
            return ZoneInfo(known[name.lower()])
        advice = suggest(name, known.values())
        if not advice.startswith("did"):
            advice = "write it like America/Denver"
        raise ValueError(f"'{name}' is not a time zone; {advice}") from None


def _host_zone() -> tzinfo:
    # tzlocal warns if the host has no time zone, and then takes UTC as every other program does.
    with warnings.catch_warnings(action="ignore"):
        return get_localzone()


def default_state_dir(rules_file: Path) -> Path:
    if rules_file.is_relative_to("/etc"):
        return Path("/var/lib/filemover")
    return rules_file.parent / ".filemover"


class Settings(Options):
    """Settings that apply to all rules."""

    state_dir: LocalPath | None = None
    """The folder for the journal and temporary files. By default it is `.filemover` beside the
    rules file, or `/var/lib/filemover` for rules under `/etc`."""
    log_file: LocalPath | None = None
    """The job log goes here as well as to standard error."""
    log_format: Literal["text", "json"] = "text"
    """The form of the job log's lines."""
    timezone: Annotated[tzinfo, from_text(lambda text, _: _zone(text))] = Field(
        default_factory=_host_zone
    )
    """The time zone of schedules, templates and the log. By default, the host's."""
    email: Email | None = None
    """The mail server for notices and `mail` connections."""
    listen: Address | None = None
    """`host:port` on which the service answers `/metrics` and `/healthz`."""
    console: Console | None = None
    """`host:port` on which the service serves the console and the API, or a map."""
    keep_history: PositiveDuration = 400 * 86400.0
    """How long a finished transfer stays in the journal, once nothing depends on it."""
    keep_audit: PositiveDuration = 7 * 365 * 86400.0
    """How long an entry of the audit stays in the journal."""
    database: SecretText | None = None
    """A PostgreSQL URL, for several hosts. By default the journal is a file in `state_dir`."""
    shared_folders: OneOrMore[LocalPath] = ()
    """With `database`: the local folders that are the same on all hosts, such as NFS mounts."""
    secrets_file: LocalPath | None = None
    """The INI file for `${secret:section.key}`. By default, `.secrets.ini` beside the rules."""
