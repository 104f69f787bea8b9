"""Checks the rules' keys and programs, and tests their connections."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from filemover.app.probe import probe
from filemover.app.view import open_pools, open_tables
from filemover.config.warnings import warnings
from filemover.engine.places import Places
from filemover.engine.repeats import Repeats
from filemover.engine.selection import selections
from filemover.errors import MoverError, with_remedy
from filemover.journal.database import JournalError
from filemover.model import Finding
from filemover.rules.email import Email
from filemover.rules.rulebook import Rulebook
from filemover.steps.base import Step
from filemover.steps.command import Command
from filemover.system.secrets import mask
from filemover.text.names import printable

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
    if with_secrets or not rulebook.settings.database:
        yield from _duplicates(rulebook)
    for name, rule in rulebook.rules.items():
        if with_secrets and rule.enabled:
            parts: list[Step | Command] = [*rule.steps]
            parts += [*(step for each in rule.to for step in each.steps), *rule.commands]
            yield from (_from_finding(name, finding) for part in parts for finding in part.check())


def check_connections(rulebook: Rulebook) -> Iterator[CheckResult]:
    """Test each location, the state folder, the mail server and the database."""
    now = datetime.now(rulebook.settings.timezone)
    with open_pools(rulebook) as pools:
        for name, rule in rulebook.rules.items():
            for location, findings in probe(rule, pools, now) if rule.enabled else ():
                yield from (_from_finding(f"{name}: {location}", each) for each in findings)
                if not findings:
                    yield _result("ok", f"{name}: {location}")
    nearest = next(filter(os.path.exists, (rulebook.state_dir, *rulebook.state_dir.parents)))
    if not os.access(nearest, os.W_OK):
        yield _result("error", f"the journal cannot be kept in {nearest}; set settings.state_dir")
    if rulebook.settings.email:
        yield _try_mail(rulebook.settings.email)
    if rulebook.settings.database:
        yield _try_database(rulebook)


def _result(level: Level, message: str) -> CheckResult:
    return CheckResult(level, printable(mask(message)))


def _from_finding(subject: str, finding: Finding) -> CheckResult:
    return _result("error" if finding.is_error else "warning", f"{subject}: {finding.message}")


def _duplicates(rulebook: Rulebook) -> Iterator[CheckResult]:
    """Warn of files that these rules would send again. `--connect` reports an unusable journal."""
    places = Places(rulebook)
    with suppress(JournalError), open_tables(rulebook) as tables:
        if tables:
            for each in Repeats(rulebook, places, selections(rulebook, places), tables).find():
                yield _result("warning", f"{each.rule}: {with_remedy(each.cause, each.remedy)}")


def _try_database(rulebook: Rulebook) -> CheckResult:
    try:
        with open_tables(rulebook):
            return _result("ok", "database")
    except JournalError as error:
        return _result("error", with_remedy(error.cause, error.remedy))


def _try_mail(settings: Email) -> CheckResult:
    from filemover.channels import mail

    try:
        with mail.session(settings):
            return _result("ok", "email: {}:{}".format(*settings.endpoint))
    except MoverError as error:
        return _result("error", f"email: {with_remedy(error.cause, error.remedy)}")
