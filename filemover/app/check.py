"""Checks the rules' keys and programs, and tests their connections."""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple

from filemover.app.console_tls import tls_context
from filemover.app.other_files import clashes, contested_sources, other_files
from filemover.app.timetable import check_calendar, describe_times
from filemover.app.trial_upload import NotTried, try_upload
from filemover.app.view import open_pools, open_tables
from filemover.backends.smtp.settings import Email
from filemover.config.warnings import warnings
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.duplicates import DuplicateFinder
from filemover.engine.places import Places
from filemover.engine.selection import selections
from filemover.engine.targets import Target, all_targets
from filemover.errors import MoverError, NotFound, with_remedy
from filemover.journal.database import JournalError
from filemover.model import Finding
from filemover.rules.location import LOCAL
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.timing import Timing
from filemover.steps.base import Step
from filemover.steps.command import Command
from filemover.system.secrets import mask
from filemover.text.names import printable
from filemover.text.templates import Values
from filemover.text.windows import OutsideWindow

Level = Literal["ok", "warning", "error"]


class CheckResult(NamedTuple):
    level: Level
    message: str


def check_rules(rulebook: Rulebook, *, with_secrets: bool) -> Iterator[CheckResult]:
    """Yield the warnings and errors of rules that have loaded, without contacting any store."""
    yield from (_result("warning", warning) for warning in warnings(rulebook))
    secrets_file = rulebook.secrets_file
    if os.path.exists(secrets_file) and secrets_file.stat().st_mode & stat.S_IROTH:
        yield _result("warning", f"every user may read {secrets_file}; chmod o-r it")
    if with_secrets and (console := rulebook.settings.console) and console.tls:
        try:
            tls_context(console.tls)
        except MoverError as error:
            yield _result("error", f"console: {with_remedy(error.cause, error.remedy)}")
    if with_secrets and rulebook.settings.database:
        yield from _missing_extra()
    if with_secrets or not rulebook.settings.database:
        yield from _against_the_journal(rulebook)
    for name, rule in rulebook.rules.items():
        if rule.enabled:
            timing, now = Timing(rule, rulebook), time.time()
            yield from (_from_finding(name, each) for each in check_calendar(timing, now))
            yield from (_result("ok", f"{name}: {line}") for line in describe_times(timing, now))
        if with_secrets and rule.enabled:
            parts: list[Step | Command] = [*rule.steps]
            parts += [*(step for each in rule.to for step in each.steps), *rule.commands]
            yield from (_from_finding(name, finding) for part in parts for finding in part.check())
            yield from _staging_elsewhere(name, rule)


def check_connections(rulebook: Rulebook) -> Iterator[CheckResult]:
    """Test each location, the state folder, the mail server and the database. Leave no trace."""
    with open_pools(rulebook) as pools:
        yield from _try_locations(rulebook, rulebook.rules, pools)
    nearest = _nearest(rulebook.state_dir)
    if not os.access(nearest, os.W_OK):
        yield _result("error", f"the journal cannot be kept in {nearest}; set settings.state_dir")
    if rulebook.settings.email:
        yield _try_mail(rulebook.settings.email)
    if rulebook.settings.database:
        yield _try_database(rulebook)


def check_connection(
    rulebook: Rulebook, pool: ConnectionPool, rules: Iterable[str]
) -> list[CheckResult]:
    """Test these rules' locations on one connection or, if they have none, its login."""
    results = list(_try_locations(rulebook, rules, {pool.name: pool}))
    return results or _run_trial(pool.name, _try_login(pool))


def _try_locations(
    rulebook: Rulebook, rules: Iterable[str], pools: Mapping[str, ConnectionPool]
) -> Iterator[CheckResult]:
    """Test those of the rules' locations that are on these connections."""
    now = datetime.now(rulebook.settings.timezone)
    for name in rules:
        if not (rule := rulebook.rules[name]).enabled:
            continue
        if pool := pools.get(rule.source.connection):
            yield from _run_trial(f"{name}: {rule.source}", _try_source(rule, pool, now))
        for target in all_targets(rule):
            if pool := pools.get(target.connection):
                yield from _run_trial(f"{name}: {target.options.path}", _try_target(target, pool))


def _try_login(pool: ConnectionPool) -> Iterator[Finding]:
    with pool.source() as source:
        source.ping()
    if not pool.traits.file_system:
        yield Finding("no rule uses it, so there is no folder to try", is_error=False)


def _result(level: Level, message: str) -> CheckResult:
    return CheckResult(level, printable(mask(message)))


def _from_finding(subject: str, finding: Finding) -> CheckResult:
    return _result("error" if finding.is_error else "warning", f"{subject}: {finding.message}")


def _nearest(folder: Path) -> Path:
    return next(filter(os.path.exists, (folder, *folder.parents)))


def _staging_elsewhere(name: str, rule: Rule) -> Iterator[CheckResult]:
    """Yield an error for each local staging folder from which no rename can lead."""
    for each in rule.to:
        if each.path.connection == LOCAL and each.staging and (folder := each.staging.folder):
            devices = {_nearest(Path(it)).stat().st_dev for it in (folder, each.path.root)}
            if len(devices) > 1:
                cause = f"the staging folder {folder} is on another file system than {each.path}"
                yield _result("error", f"{name}: {cause}; choose a folder on the same one")


def _missing_extra() -> Iterator[CheckResult]:
    try:
        import_module("filemover.journal.jobs")
    except JournalError as error:
        yield _result("error", with_remedy(error.cause, error.remedy))


def _against_the_journal(rulebook: Rulebook) -> Iterator[CheckResult]:
    """Warn of other rules files, and of repeats. `--connect` reports an unusable journal."""
    places = Places(rulebook)
    with suppress(JournalError), open_tables(rulebook) as tables:
        if tables:
            others = other_files(rulebook, tables)
            # It is no error, since the file may be a draft that is to replace the other.
            for clash in clashes(rulebook, others, tables):
                cause = f"this file cannot run, since {clash.cause}"
                yield _result("warning", with_remedy(cause, clash.remedy))
            yield from (_result("warning", each) for each in contested_sources(rulebook, others))
            finder = DuplicateFinder(rulebook, places, selections(rulebook, places), tables)
            for each in finder.find():
                yield _result("warning", f"{each.rule}: {with_remedy(each.cause, each.remedy)}")


def _run_trial(subject: str, trial: Iterator[Finding]) -> list[CheckResult]:
    findings: list[Finding] = []
    untried = ""
    try:
        findings.extend(trial)
    except NotTried as reason:
        untried = f": writing was not tried, since {reason}"
    except OutsideWindow as error:
        findings.append(Finding(f"it was not tried, since {error.cause}", is_error=False))
    except MoverError as error:
        findings.append(Finding(with_remedy(error.cause, error.remedy)))
    results = [_from_finding(subject, each) for each in findings]
    is_ok = not findings or (untried and not any(each.is_error for each in findings))
    return [*results, _result("ok", subject + untried)] if is_ok else results


def _try_source(rule: Rule, pool: ConnectionPool, now: datetime) -> Iterator[Finding]:
    folder = rule.source.folder(Values(now))
    with pool.source() as source:
        yield from source.diagnose(folder, writes=False, removes=rule.removes_source)
        try:
            next(iter(source.list(folder, False)), None)
        except NotFound as error:
            if not rule.source.rest:
                raise NotFound(error.cause, error.remedy or "make it, or correct 'from'") from None
            yield Finding(f"{folder} is not there yet", is_error=False)
            return
    if pool.is_local and rule.removes_source and not os.access(folder, os.W_OK):
        yield Finding("files cannot be removed from it; give filemover's user write access")


def _try_target(target: Target, pool: ConnectionPool) -> Iterator[Finding]:
    options = target.options
    with pool.store() as store:
        removes = options.prunes or options.clear
        yield from store.diagnose(options.path.root, writes=True, removes=removes)
        if pool.traits.sends:
            raise NotTried("any write would be a delivery")
        yield from try_upload(store, target, renames=pool.traits.renames)


def _try_database(rulebook: Rulebook) -> CheckResult:
    try:
        with open_tables(rulebook):
            return _result("ok", "database")
    except JournalError as error:
        return _result("error", with_remedy(error.cause, error.remedy))


def _try_mail(settings: Email) -> CheckResult:
    from filemover.backends.smtp.session import session

    try:
        with session(settings):
            return _result("ok", "email: {}:{}".format(*settings.endpoint))
    except MoverError as error:
        return _result("error", f"email: {with_remedy(error.cause, error.remedy)}")
