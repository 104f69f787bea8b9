"""`pause` and `resume`, for rules, groups and connections."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from filemover.app.arguments import Unknown, Usage, rules_named, without_host
from filemover.engine.engine import Engine
from filemover.engine.restrictions import log_pause, restriction_on_connection
from filemover.errors import suggest
from filemover.journal.events import NO_RULE, Actor
from filemover.journal.pauses import Pause, Pauses
from filemover.system.secrets import mask
from filemover.text.dates import parse_moment
from filemover.text.names import printable
from filemover.text.units import parse_duration

_LONGEST = parse_duration("100y")


@dataclass
class PauseResult:
    """What an action has done to one rule or connection. The fields are the keys of `--json`."""

    rule: str | None
    connection: str | None
    was_paused: bool
    paused: bool
    until: str | None
    """When the pause ends by itself."""
    waits_because: str
    """Why work may still not start after `resume`, if it may not."""
    deadline: str | None
    """The first deadline of `expect.by` that falls in the pause."""


def pause(
    engine: Engine,
    names: Sequence[str],
    connections: Sequence[str],
    actor: Actor,
    *,
    duration: str = "",
    until: str = "",
) -> list[PauseResult]:
    """Pause these rules, groups and connections, in place of any earlier pause. Raises Usage."""
    now, journal, zone = time.time(), engine.journal, engine.rulebook.settings.timezone
    end, table = _end(duration, until, zone, now), Pauses(journal.database)
    # Pages show the reason as it was typed, since a mask would confirm a guess at a secret.
    by, reason = printable(actor.name), printable(actor.reason)
    subjects = _subjects(engine, names, connections)
    pauses = [each._replace(since=now, until=end, actor=by, reason=reason) for each in subjects]
    ends = _iso_time(end, zone)
    with journal.commit():
        earlier = [_lift(table, each, now) for each in pauses]
        for each in pauses:
            table.add(each)
            detail = f"until {ends}" if ends else ""
            journal.events.add_action(
                actor, "pause", rule=each.rule, subject=each.connection, detail=detail
            )
    results = []
    for each, was_paused in zip(pauses, earlier, strict=True):
        log_pause("paused", each, by=by, until=ends, reason=mask(actor.reason))
        deadline = _iso_time(_first_deadline(engine, each), zone)
        results.append(PauseResult(*_names(each), was_paused, True, ends, "", deadline))
    return results


def resume(
    engine: Engine, names: Sequence[str], connections: Sequence[str], actor: Actor
) -> list[PauseResult]:
    """End the pauses of these rules, groups and connections. Raises Usage."""
    now, journal = time.time(), engine.journal
    subjects, table = _subjects(engine, names, connections), Pauses(journal.database)
    with journal.commit():
        lifted = [each for each in subjects if _lift(table, each, now)]
        for each in lifted:
            journal.events.add_action(actor, "resume", rule=each.rule, subject=each.connection)
    for each in lifted:
        log_pause("unpaused", each, by=printable(actor.name), reason=mask(actor.reason))
    return [
        PauseResult(*_names(it), it in lifted, False, None, _waits_because(engine, it, now), None)
        for it in subjects
    ]


def _subjects(engine: Engine, names: Sequence[str], connections: Sequence[str]) -> list[Pause]:
    """Return a blank pause for each rule and connection that is meant."""
    known = [name for name in engine.rulebook.connections if name]
    if not (names or connections):
        in_shell = "give a rule, a group or --connection NAME"
        raise Usage("nothing is named", "name a rule or a connection", in_shell=in_shell)
    for name in connections:
        if name not in known:
            raise Unknown(f"there is no connection '{name}'", suggest(name, known))
    groups = engine.rulebook.groups
    for name in set(names).intersection(known).difference(groups, groups.values()):
        cause = f"there is no rule or group '{name}'"
        raise Unknown(cause, in_shell=f"for the connection, write --connection {name}")
    rules = rules_named(groups, list(map(without_host, names))) if names else []
    return [
        *(Pause(engine.rule_ids[name], "", rule_name=name) for name in rules),
        *(Pause(NO_RULE, name) for name in dict.fromkeys(connections)),
    ]


def _end(duration: str, until: str, zone: tzinfo, now: float) -> float | None:
    if duration and until:
        raise Usage("a pause has either a length or an end", "leave out one of them")
    if not (duration or until):
        return None
    try:
        given = parse_duration(duration) if duration else parse_moment(until)
    except ValueError as error:
        raise Usage(str(error)) from None
    if isinstance(given, datetime):
        end = given.replace(tzinfo=given.tzinfo or zone).timestamp()
    else:
        end = now + given
    if end <= now:
        remedy = "give a length such as 2h, or an end such as '2027-01-04 06:00'"
        raise Usage("this pause would be over already", remedy)
    if end > now + _LONGEST:
        raise Usage("this pause ends over 100 years from now", "leave out its end")
    return end


def _lift(table: Pauses, subject: Pause, now: float) -> bool:
    """Remove the pauses of this rule or connection. Return True if there were any."""
    pauses = [
        each
        for each in table.that_may_concern(subject.rule, subject.rule_name, now)
        if each.connection == subject.connection
    ]
    for each in pauses:
        table.remove(each)
    return bool(pauses)


def _first_deadline(engine: Engine, pause: Pause) -> float | None:
    timings = {it.id: it.restrictions.timing for it in engine.contexts.values() if it.rule.enabled}
    deadlines = (
        timing.next_deadline(pause.since)
        for rule, timing in timings.items()
        if rule == pause.rule or pause.connection in timing.connections
    )
    deadline = min(filter(None, deadlines), default=None)
    return deadline if deadline and deadline <= (pause.until or deadline) else None


def _waits_because(engine: Engine, subject: Pause, now: float) -> str:
    if name := subject.connection:
        connection, zone = engine.rulebook.connections[name], engine.rulebook.settings.timezone
        restriction = restriction_on_connection(name, connection, (), zone, now)
    else:
        restriction = engine.contexts[subject.rule_name].restrictions.on_work(now)
    return restriction.cause if restriction else ""


def _names(pause: Pause) -> tuple[str | None, str | None]:
    return pause.rule_name or None, pause.connection or None


def _iso_time(at: float | None, zone: tzinfo) -> str | None:
    return datetime.fromtimestamp(at, zone).isoformat(timespec="seconds") if at else None
