"""What the commands share: their common options, the rules, and an engine to work with."""

import json
import os
import pwd
import resource
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated

import typer

from filemover.config.loader import find_rules_file, load
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.engine import Engine
from filemover.errors import ExplainedError, MoverError, suggest, with_remedy
from filemover.journal.journal import Journal
from filemover.rules.rule import parse_moment
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog
from filemover.system.secrets import mask
from filemover.text.names import printable

RulesOption = Annotated[
    Path | None,
    typer.Option(
        "--rules",
        "-r",
        metavar="PATH",
        help="The rules file. Else $FILEMOVER_RULES, ./rules.yaml or /etc/filemover/rules.yaml.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

_OPEN_FILES = 65536


class Usage(MoverError):
    """The command line is wrong."""


def complain(error: ExplainedError) -> None:
    text = with_remedy(error.cause, error.remedy)
    print(f"filemover: {printable(mask(text))}", file=sys.stderr)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def print_json_array(items: Iterable[object]) -> int:
    """A line at a time, since there may be a million. Gives their number."""
    count = 0
    print("[", end="")
    for count, item in enumerate(items, 1):
        print("," * (count > 1), json.dumps(item), sep="\n", end="")
    print("\n]" if count else "]")
    return count


def read_rules(
    path: Path | None, variables: Mapping[str, str] = {}, *, needs_secrets: bool = True
) -> Rulebook:
    return load(find_rules_file(path), variables=variables, needs_secrets=needs_secrets)


def is_rules_file(word: str) -> bool:
    return word.lower().endswith((".yaml", ".yml"))


def rules_named(groups: Mapping[str, str], wanted: Sequence[str]) -> list[str]:
    """The rules that have one of these names or groups; with none given, all."""
    known = names_and_groups(groups)
    for name in wanted:
        if name not in known:
            as_file = is_rules_file(name) and f"for a file, write --rules {name}"
            raise Usage(f"there is no rule or group '{name}'", as_file or suggest(name, known))
    return [
        name
        for name, group in groups.items()
        if not wanted or {name, without_host(name), group} & {*wanted}
    ]


def names_and_groups(groups: Mapping[str, str]) -> set[str]:
    return {*groups, *filter(None, groups.values())}


def without_host(name: str) -> str:
    """A rule that another host runs on a folder of its own goes by `name@host`."""
    return name.partition("@")[0]


def moment(text: str, option: str, zone: tzinfo | None) -> datetime:
    """A date in the rules' time zone, or a duration ago."""
    try:
        given = parse_moment(text)
        if isinstance(given, datetime):
            return given.replace(tzinfo=given.tzinfo or zone).astimezone(zone)
    except (ValueError, OverflowError) as error:
        raise Usage(f"{option}: {error}") from None
    return datetime.fromtimestamp(time.time() - given, zone)


@contextmanager
def open_pools(rulebook: Rulebook) -> Iterator[dict[str, ConnectionPool]]:
    """For a look at the locations that needs no journal."""
    pools = {
        name: ConnectionPool(name, connection) for name, connection in rulebook.connections.items()
    }
    try:
        yield pools
    finally:
        for pool in pools.values():
            pool.close_idle(0)


@contextmanager
def working_engine(rulebook: Rulebook, fixed_now: datetime | None = None) -> Iterator[Engine]:
    user = become_owner(rulebook.state_dir)
    settings = rulebook.settings
    joblog.configure(settings.log_file, settings.log_format, settings.timezone)
    if user:
        joblog.Log().info("running_as", user=user, cause="it owns the state folder")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    with (
        closing(Journal(rulebook.state_dir, settings.database, settings.shared_folders)) as journal,
        closing(Engine(rulebook, journal, fixed_now=fixed_now)) as engine,
    ):
        yield engine


def become_owner(state_dir: Path) -> str | None:
    """Under sudo, or root would make files and folders that the service cannot use afterwards."""
    if os.geteuid() != 0 or not state_dir.exists() or (status := state_dir.stat()).st_uid == 0:
        return None
    try:
        account = pwd.getpwuid(status.st_uid)
    except KeyError:
        name, group = str(status.st_uid), status.st_gid
        os.setgroups([])
    else:
        name, group = account.pw_name, account.pw_gid
        os.initgroups(name, group)
        os.environ.update(HOME=account.pw_dir, USER=name, LOGNAME=name)
    os.setgid(group)
    os.setuid(status.st_uid)
    return name
