"""Loads a rules file as a `Rulebook`, or reports all its errors."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfoNotFoundError

from filemover.config.calendars import read_calendars
from filemover.config.conflicts import conflicts, missing_settings
from filemover.config.connections import read_connections
from filemover.config.disabled import connections_in_use
from filemover.config.document import read_document
from filemover.config.gaps import report_gaps
from filemover.config.includes import add_files, find_files, read_includes
from filemover.config.problems import Position, Problem, Problems, RulesError
from filemover.config.references import Expansion
from filemover.config.rules import (
    check_unused_defaults,
    read_plain_rules,
    read_rules,
    used_variables,
    written_rules,
)
from filemover.config.sections import MAIN_KEYS, SECTIONS, read_sections
from filemover.config.shared_variables import unsafe_values
from filemover.config.tree import Map
from filemover.config.validation import validate
from filemover.options import Scope
from filemover.rules.location import LOCAL
from filemover.rules.rulebook import Rulebook
from filemover.rules.settings import SECRETS_FILE, Settings
from filemover.system.secrets import Vault

NAME = re.compile(r"\w[\w.-]{0,99}")
"""A rule's, group's or connection's name: safe in a log line, a location and a command line."""

_USUAL_FILES = (Path("rules.yaml"), Path("/etc/filemover/rules.yaml"))
_NEEDED_TO_READ_THE_JOURNAL = ("state_dir", "database", "shared_folders", "timezone")
_SAME_ON_ALL_HOSTS = ("shared_folders", "timezone")


def find_rules_file(given: Path | None) -> Path:
    """Return the file named by `--rules` or `$FILEMOVER_RULES`, or else the first usual file."""
    named = given or os.environ.get("FILEMOVER_RULES")
    candidates = [Path(named).expanduser()] if named else _USUAL_FILES
    for candidate in candidates:
        if _may_exist(candidate):
            return Path(os.path.abspath(candidate))
    if named:
        origin = "--rules" if given else "$FILEMOVER_RULES"
        cause, remedy = "there is no such rules file", f"correct {origin}"
    else:
        cause = f"there is no rules file at {' or '.join(map(os.path.abspath, candidates))}"
        remedy = "name one with --rules or $FILEMOVER_RULES"
    raise RulesError([Problem(candidates[0], 0, "", cause, remedy)])


def _may_exist(path: Path) -> bool:
    """Return False only if the file is surely absent, so that reading reports any other error."""
    try:
        path.lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def load(path: Path, *, variables: Mapping[str, str] = {}, needs_secrets: bool = True) -> Rulebook:
    """Load a rules file, or raise RulesError.

    `variables` override or add to every rule's `vars`. Without `needs_secrets` no secret is read,
    and a connection that depends on one is there but cannot connect.
    """
    problems = Problems(path)
    path = Path(os.path.abspath(path))
    document = read_document(path, problems)
    sections = read_sections(document, Position(1), MAIN_KEYS, problems)
    includes = read_includes(document, path.parent, problems)
    included = find_files(includes, path, problems)
    add_files(included, sections, problems)
    if not sections["rules"]:
        _report_no_rules(document, sections["rules"].position, problems)

    scope = Scope(Vault(path.parent, path.parent / SECRETS_FILE), needs_secrets=needs_secrets)
    scope = _with_secrets_file(sections["settings"], scope, problems)
    settings = _read_settings(sections["settings"], scope, problems)
    calendars = read_calendars(sections["calendars"], scope, problems)
    scope = replace(scope, zone=settings.timezone, calendars=calendars)
    for kind in ("connection", "calendar", "rule"):
        for name, position in sections[f"{kind}s"].positions.items():
            _check_name(kind, name, position, problems)
    written = written_rules(sections["rules"], sections["defaults"], problems)
    in_use = connections_in_use(written.values())
    if "email" in sections["settings"]:
        scope = replace(scope, email=settings.email or False)
    connections = read_connections(sections["connections"], in_use, scope, problems)

    normalizers = {name: each.normalize for name, each in connections.items() if name != LOCAL}
    scope = replace(scope, connections=normalizers)
    rules = read_rules(written, variables, scope, problems)
    check_unused_defaults(sections["defaults"], sections["rules"], scope, problems)
    for name, rule in rules.items():
        if rule.group:
            _check_name("group", rule.group, written[name].positions["group"], problems)

    fingerprint = _fingerprint(sections) if settings.database else ""
    tolerated = tuple(dict.fromkeys(map(str, problems.tolerated)))
    warnings = tuple(map(str, problems.warnings))
    used = {name: used_variables(written[name], variables) for name in rules}
    rulebook = Rulebook(
        path,
        settings,
        connections,
        rules,
        fingerprint,
        tolerated,
        warnings,
        tuple(includes),
        tuple(included),
        written,
        used,
        read_plain_rules(written, used, scope, path),
        sections["connections"],
    )
    for name, rule in rules.items():
        for keys, message in missing_settings(rule, sections["settings"]):
            problems.add(written[name].locate(keys), message, rule=name)
    for name, keys, message in (*conflicts(rulebook), *unsafe_values(rulebook, written)):
        problems.add(written[name].locate(keys), message, rule=name)
    if problems:
        raise problems.error()
    return rulebook


def _fingerprint(sections: dict[str, Map]) -> str:
    """Hash the rules, without the settings that may differ from host to host."""
    shared = [sections[name] for name in SECTIONS if name != "settings"]
    shared.append(sections["settings"].only(_SAME_ON_ALL_HOSTS))
    return hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()[:8]


def _report_no_rules(document: object, position: Position, problems: Problems) -> None:
    if not (isinstance(document, Map) and "include" in document):
        remedy = "the smallest is 'rules: {copy: {from: in, to: out}}'"
        problems.add(position, "this file has no rules", remedy)
    elif not problems:
        problems.add(position, "neither this file nor any included has rules", "check include")


def _with_secrets_file(settings: Map, scope: Scope, problems: Problems) -> Scope:
    if "secrets_file" not in settings:
        return scope
    alone = settings.only(["secrets_file"])
    alone.put("timezone", "UTC", settings.position)
    chosen = _read_settings(alone, scope, problems).secrets_file
    return replace(scope, vault=replace(scope.vault, secrets_file=chosen)) if chosen else scope


def _read_settings(written: Map, scope: Scope, problems: Problems) -> Settings:
    """Read the settings. After an error return the defaults, so that the rest can be checked."""
    report_gaps(written, problems)
    required = Expansion(Settings, scope.vault, problems)
    others = Expansion(Settings, scope.vault, problems, scope.needs_secrets, required.references)
    written = required.apply(written, *_NEEDED_TO_READ_THE_JOURNAL)
    written = others.apply(written, *written.without(*_NEEDED_TO_READ_THE_JOURNAL))
    if not scope.needs_secrets:
        written = written.without(*others.unresolved)
    settings = None
    try:
        settings = validate(Settings, written, scope, problems, references=required.references)
    except ZoneInfoNotFoundError:
        cause = "this host's time zone has no known name"
        problems.add(written.position, cause, "set timezone, as in America/Denver")
    return settings or Settings.model_construct(timezone=UTC)


def _check_name(kind: str, name: str, position: Position, problems: Problems) -> None:
    if not NAME.fullmatch(name):
        remedy = "use up to 100 letters, digits, _, - and ., and start with a letter or digit"
        problems.add(position, f"'{name}' cannot be the name of a {kind}", remedy)
