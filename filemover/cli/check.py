"""`filemover check`."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import Annotated, NamedTuple

import typer

from filemover.cli.context import JsonOption, RulesOption, Usage, open_pools, print_json, read_rules
from filemover.cli.terminal import counted, say
from filemover.config.problems import RulesError
from filemover.config.warnings import warnings
from filemover.engine.places import Places
from filemover.engine.probe import probe
from filemover.engine.repeats import Repeats
from filemover.engine.selection import selections
from filemover.errors import MoverError, with_remedy
from filemover.journal.database import JournalError
from filemover.journal.journal import open_for_reading
from filemover.model import Finding
from filemover.rules.email import Email
from filemover.rules.rulebook import Rulebook
from filemover.steps.base import Step
from filemover.steps.command import Command
from filemover.system.secrets import mask
from filemover.text.names import printable


class Remark(NamedTuple):
    level: str
    message: str


def check(
    rules: RulesOption = None,
    connect: Annotated[
        bool,
        typer.Option("--connect", help="Also try every location and login. Leaves no trace."),
    ] = False,
    no_secrets: Annotated[
        bool, typer.Option("--no-secrets", help="Check only the text: read no secret or key.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Validate the rules, with their keys and programs.

    Example: filemover check --connect
    """
    if connect and no_secrets:
        raise Usage("--connect needs the secrets", "leave out --no-secrets")
    try:
        rulebook = read_rules(rules, needs_secrets=not no_secrets)
    except RulesError as error:
        if not as_json:
            raise
        print_json([Remark("error", str(problem))._asdict() for problem in error.problems])
        raise typer.Exit(2) from None
    of_rules = _show(_inspect(rulebook, keys=not no_secrets), quietly=as_json)
    of_places = _show(_connect(rulebook), quietly=as_json) if connect else []
    status = 2 if _has_error(of_rules) else 1 if _has_error(of_places) else 0
    if as_json:
        print_json([remark._asdict() for remark in of_rules + of_places])
    elif status == 0:
        say(f"{rulebook.path}: {counted(len(rulebook.rules), 'rule')}, no errors")
    raise typer.Exit(status)


def _has_error(remarks: list[Remark]) -> bool:
    return any(remark.level == "error" for remark in remarks)


def _show(remarks: Iterator[Remark], *, quietly: bool) -> list[Remark]:
    shown = []
    for level, message in remarks:
        shown.append(Remark(level, printable(mask(message))))
        if not quietly:
            print(f"{level:<7} {shown[-1].message}", flush=True)
    return shown


def _remark(subject: str, finding: Finding) -> Remark:
    return Remark("error" if finding.is_error else "warning", f"{subject}: {finding.message}")


def _inspect(rulebook: Rulebook, *, keys: bool) -> Iterator[Remark]:
    yield from (Remark("warning", warning) for warning in warnings(rulebook))
    secrets_file = rulebook.secrets_file
    if os.path.exists(secrets_file) and secrets_file.stat().st_mode & stat.S_IROTH:
        yield Remark("warning", f"every user may read {secrets_file}; chmod o-r it")
    if keys or not rulebook.settings.database:
        yield from _repeats(rulebook)
    for name, rule in rulebook.rules.items():
        if keys and rule.enabled:
            parts: list[Step | Command] = [*rule.steps]
            parts += [*(step for each in rule.to for step in each.steps), *rule.commands]
            yield from (_remark(name, finding) for part in parts for finding in part.check())


def _repeats(rulebook: Rulebook) -> Iterator[Remark]:
    """Warn of files that these rules would send again. `--connect` reports an unusable journal."""
    settings, places = rulebook.settings, Places(rulebook)
    with suppress(JournalError):
        if tables := open_for_reading(
            rulebook.state_dir, settings.database, settings.shared_folders
        ):
            with closing(tables):
                for each in Repeats(rulebook, places, selections(rulebook, places), tables).find():
                    yield Remark("warning", f"{each.rule}: {with_remedy(each.cause, each.remedy)}")


def _connect(rulebook: Rulebook) -> Iterator[Remark]:
    now = datetime.now(rulebook.settings.timezone)
    with open_pools(rulebook) as pools:
        for name, rule in rulebook.rules.items():
            for location, findings in probe(rule, pools, now) if rule.enabled else ():
                yield from (_remark(f"{name}: {location}", finding) for finding in findings)
                if not findings:
                    yield Remark("ok", f"{name}: {location}")
    nearest = next(filter(os.path.exists, (rulebook.state_dir, *rulebook.state_dir.parents)))
    if not os.access(nearest, os.W_OK):
        yield Remark("error", f"the journal cannot be kept in {nearest}; set settings.state_dir")
    if rulebook.settings.email:
        yield _try_mail(rulebook.settings.email)
    if rulebook.settings.database:
        yield _try_database(rulebook)


def _try_database(rulebook: Rulebook) -> Remark:
    try:
        if tables := open_for_reading(rulebook.state_dir, rulebook.settings.database):
            tables.close()
    except JournalError as error:
        return Remark("error", with_remedy(error.cause, error.remedy))
    return Remark("ok", "database")


def _try_mail(settings: Email) -> Remark:
    from filemover.channels import mail

    try:
        with mail.session(settings):
            return Remark("ok", "email: {}:{}".format(*settings.endpoint))
    except MoverError as error:
        return Remark("error", f"email: {with_remedy(error.cause, error.remedy)}")
