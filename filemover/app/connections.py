"""How each connection fares, over all hosts, and a test of one."""

import math
import threading
from collections import defaultdict
from dataclasses import dataclass
from time import monotonic
from typing import Literal

from filemover.app.arguments import Unknown, without_host
from filemover.app.check import CheckResult, check_connection
from filemover.app.survey import Hold, Survey
from filemover.app.view import View, open_pools
from filemover.backends.base import Connection
from filemover.engine.connection_pool import LOGIN_PAUSE
from filemover.engine.restrictions import restriction_on_connection
from filemover.errors import LoginRefused, suggest, with_remedy
from filemover.journal.connections import ConnectionRecord, Connections
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from filemover.rules.rulebook import Rulebook
from filemover.system import plugins
from filemover.system.secrets import mask
from filemover.text.words import counted

ConnectionState = Literal["failing", "paused", "ok", "unused"]

_MOST_RULES_TRIED = 10
# After a refused login, a connection is not tested until this time, or under other rules.
_refusals: dict[str, tuple[Rulebook, float]] = {}
_tests: dict[str, threading.Lock] = {}


@dataclass
class ConnectionFailure:
    at: str | None
    cause: str
    remedy: str


@dataclass
class ConnectionStatus:
    name: str
    type: str
    address: str
    state: ConnectionState
    """`unused` until a service has tried it."""
    rules: list[str]
    last_success: str | None
    last_error: ConnectionFailure | None
    sessions: int
    """Those that are open now, on all hosts together."""
    max_sessions: int
    """The limit for each host."""
    pause: Hold | None
    window: Hold | None


def find_connections(view: View) -> list[ConnectionStatus]:
    if not (rulebook := view.rulebook):
        return []
    survey, users = Survey(view), _users(view)
    records: dict[str, list[ConnectionRecord]] = defaultdict(list)
    for record in Connections(view.tables.database).all() if view.tables else ():
        records[record.name].append(record)
    return [
        _status(survey, rulebook, name, users[name], records[name]) for name in view.connections
    ]


def _users(view: View) -> dict[str, list[str]]:
    users = defaultdict(list)
    for rule in view.rules:
        for connection in view.timing(rule).connections if rule == without_host(rule) else ():
            users[connection].append(rule)
    return users


def _status(
    survey: Survey, rulebook: Rulebook, name: str, rules: list[str], records: list[ConnectionRecord]
) -> ConnectionStatus:
    view, connection, zone = survey.view, rulebook.connections[name], rulebook.settings.timezone
    restriction = restriction_on_connection(name, connection, survey.pauses, zone, survey.now)
    pause, window = survey.holds(restriction)
    # What a host that has stopped last saw is history, and no longer the connection's state.
    stopped = {each.name for each in survey.hosts if each.state != "running"}
    live = [each for each in records if each.host not in stopped]
    state: ConnectionState = "ok" if any(each.succeeded_at for each in records) else "unused"
    if any(each.is_failing for each in live):
        state = "failing"
    return ConnectionStatus(
        name=name,
        type=_type_of(connection),
        address=mask(connection.address()),
        state="paused" if pause else state,
        rules=rules,
        last_success=view.iso_time(
            max((it.succeeded_at or 0 for it in records), default=0) or None
        ),
        last_error=_last_error(view, records),
        sessions=sum(each.sessions for each in live) if survey.presence.anyone else 0,
        max_sessions=connection.max_connections,
        pause=pause,
        window=window,
    )


def _type_of(connection: Connection) -> str:
    backends = plugins.available("backends").items()
    return next((name for name, it in backends if it.attr == type(connection).__name__), "")


def _last_error(view: View, records: list[ConnectionRecord]) -> ConnectionFailure | None:
    last = max(records, key=lambda each: each.failed_at or 0, default=None)
    if not (last and last.failed_at):
        return None
    return ConnectionFailure(view.iso_time(last.failed_at), view.text(last.cause), last.remedy)


def try_connection(view: View, journal: Journal, name: str, actor: Actor) -> list[CheckResult]:
    """Test the places that the view's rules have on this connection, as `check` does."""
    if not (view.rulebook and name in view.connections):
        raise Unknown(f"there is no connection '{name}'", suggest(name, view.connections))
    with journal.commit():
        journal.events.add_action(actor, "test", subject=name)
    # Tests at the same moment would each try a bad password.
    if not (lock := _tests.setdefault(name, threading.Lock())).acquire(blocking=False):
        cause = "not tried: another test of this connection is under way"
        return [CheckResult("error", with_remedy(cause, "try again in a moment"))]
    try:
        return _try_unless_refused(view, view.rulebook, name)
    finally:
        lock.release()


def _try_unless_refused(view: View, rulebook: Rulebook, name: str) -> list[CheckResult]:
    refused_under, until = _refusals.get(name, (None, 0.0))
    if refused_under is rulebook and (left := until - monotonic()) > 0:
        cause = "not tried: the last test's login was refused, and more could lock the account"
        remedy = f"wait {counted(math.ceil(left / 60), 'minute')}, or reload the service"
        return [CheckResult("error", with_remedy(cause, remedy))]
    rules = [each for each in _users(view)[name] if view.rules[each].enabled]
    with open_pools(rulebook) as pools:
        results = check_connection(rulebook, pools[name], rules[:_MOST_RULES_TRIED])
    if isinstance(pools[name].last_error, LoginRefused):
        _refusals[name] = rulebook, monotonic() + LOGIN_PAUSE
    if untried := rules[_MOST_RULES_TRIED:]:
        results.append(CheckResult("warning", f"not tried: {counted(len(untried), 'more rule')}"))
    return results
