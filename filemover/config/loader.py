"""From a rules file to a `Rulebook`, or to all that is wrong with it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfoNotFoundError

from filemover.config.conflicts import conflicts, lacking_settings
from filemover.config.connections import read_connections
from filemover.config.disabled import connections_in_use
from filemover.config.document import read_document
from filemover.config.gaps import report_gaps
from filemover.config.problems import Place, Problem, Problems, RulesError
from filemover.config.references import Expansion
from filemover.config.rules import check_idle_defaults, read_rules, written_rules
from filemover.config.tree import Items, Map
from filemover.config.validation import EXPECTED_MAP, unknown_key, validate
from filemover.options import Scope
from filemover.rules.location import LOCAL
from filemover.rules.rulebook import Rulebook
from filemover.rules.settings import SECRETS_FILE, Settings
from filemover.system.secrets import Vault

SECTIONS = ("settings", "connections", "defaults", "rules")
NAME = re.compile(r"\w[\w.-]{0,99}")
"""Of a rule, group or connection: safe in a log line, a location and a command line."""

_USUAL_FILES = (Path("rules.yaml"), Path("/etc/filemover/rules.yaml"))
_NEEDED_TO_READ_THE_JOURNAL = ("state_dir", "database", "shared_folders", "timezone")
_ALIKE = ("shared_folders", "timezone")


def find_rules_file(given: Path | None) -> Path:
    """The file named by `--rules` or `$FILEMOVER_RULES`, or else the first of the usual ones."""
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
    """A file that cannot be looked at counts, so that reading it tells why."""
    try:
        path.lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def load(path: Path, *, variables: Mapping[str, str] = {}, needs_secrets: bool = True) -> Rulebook:
    """Raises RulesError.

    `variables` override or add to every rule's `vars`. Without `needs_secrets` no secret is read,
    and a connection that depends on one is there but cannot connect.
    """
    problems = Problems(path)
    path = Path(os.path.abspath(path))
    sections = _sections(read_document(path, problems), problems)

    scope = Scope(Vault(path.parent, path.parent / SECRETS_FILE), needs_secrets=needs_secrets)
    scope = _with_secrets_file(sections["settings"], scope, problems)
    settings = _read_settings(sections["settings"], scope, problems)
    for kind in ("connection", "rule"):
        for name, place in sections[f"{kind}s"].places.items():
            _check_name(kind, name, place, problems)
    written = written_rules(sections["rules"], sections["defaults"], problems)
    in_use = connections_in_use(written.values())
    connections = read_connections(sections["connections"], in_use, scope, problems)

    spellers = {name: each.normalize for name, each in connections.items() if name != LOCAL}
    scope = replace(scope, connections=spellers)
    rules = read_rules(written, variables, scope, problems)
    check_idle_defaults(sections["defaults"], sections["rules"], scope, problems)
    for name, rule in rules.items():
        if rule.group:
            _check_name("group", rule.group, written[name].places["group"], problems)

    fingerprint = _fingerprint(sections) if settings.database else ""
    excused = tuple(dict.fromkeys(map(str, problems.excused)))
    rulebook = Rulebook(path, settings, connections, rules, fingerprint, excused)
    for name, rule in rules.items():
        for keys, message in lacking_settings(rule, sections["settings"]):
            problems.add(written[name].locate(keys), message, rule=name)
    for name, keys, message in conflicts(rulebook):
        problems.add(written[name].locate(keys), message, rule=name)
    if problems:
        raise problems.error()
    return rulebook


def _fingerprint(sections: dict[str, Map]) -> str:
    """Without most settings, which may rightly differ from host to host."""
    shared = [sections[name] for name in SECTIONS if name != "settings"]
    shared.append(sections["settings"].only(_ALIKE))
    return hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()[:8]


def _sections(document: object, problems: Problems) -> dict[str, Map]:
    top = document if isinstance(document, Map) else Map(Place(1))
    sections = {name: Map(top.places.get(name, Place(1))) for name in SECTIONS}
    for key, value in top.items():
        if key not in SECTIONS:
            if not key.startswith("x-"):
                problems.add(top.places[key], unknown_key(key, list(SECTIONS)))
        elif isinstance(value, Map):
            sections[key] = value.at(top.places[key])
        elif isinstance(value, Items) and key in ("rules", "connections"):
            remedy = "in place of each '-', write 'NAME:' with its keys indented below it"
            problems.explain(top.places[key], f"{key} go by name, not in a list", remedy)
        elif value is not None:
            problems.explain(top.places[key], EXPECTED_MAP)
    if not sections["rules"]:
        remedy = "the smallest is 'rules: {copy: {from: in, to: out}}'"
        problems.add(top.places.get("rules", Place(1)), "this file has no rules", remedy)
    return sections


def _with_secrets_file(settings: Map, scope: Scope, problems: Problems) -> Scope:
    if "secrets_file" not in settings:
        return scope
    alone = settings.only(["secrets_file"])
    alone.put("timezone", "UTC", settings.place)
    chosen = _read_settings(alone, scope, problems).secrets_file
    return replace(scope, vault=replace(scope.vault, secrets_file=chosen)) if chosen else scope


def _read_settings(written: Map, scope: Scope, problems: Problems) -> Settings:
    """If they have problems, the defaults stand in, so that the rest can be checked."""
    report_gaps(written, problems)
    vital = Expansion(Settings, scope.vault, problems)
    others = Expansion(Settings, scope.vault, problems, scope.needs_secrets, vital.references)
    written = vital.apply(written, *_NEEDED_TO_READ_THE_JOURNAL)
    written = others.apply(written, *written.without(*_NEEDED_TO_READ_THE_JOURNAL))
    if not scope.needs_secrets:
        written = written.without(*others.unresolved)
    settings = None
    try:
        settings = validate(Settings, written, scope, problems, references=vital.references)
    except ZoneInfoNotFoundError:
        cause = "this host's time zone has no known name"
        problems.add(written.place, cause, "set timezone, as in America/Denver")
    return settings or Settings.model_construct(timezone=UTC)


def _check_name(kind: str, name: str, place: Place, problems: Problems) -> None:
    if not NAME.fullmatch(name):
        remedy = "use up to 100 letters, digits, _, - and ., and start with a letter or digit"
        problems.add(place, f"'{name}' cannot be the name of a {kind}", remedy)
