"""`filemover run`."""

import sys
from functools import partial
from typing import Annotated

import typer

from filemover.app.arguments import Usage
from filemover.cli.actor import shell_actor
from filemover.cli.context import working_engine
from filemover.cli.options import RulesOption
from filemover.cli.usage_errors import extra_argument
from filemover.config.loader import find_rules_file, load
from filemover.engine.engine import Engine
from filemover.journal.events import Actor
from filemover.journal.owners import serving
from filemover.service.rules_file import RulesFile


def run(
    rules: RulesOption = None,
    rule: Annotated[str | None, typer.Option("--rule", hidden=True)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", hidden=True)] = False,
) -> None:
    """Run the service until SIGTERM or Ctrl-C.

    For one pass, or for some rules only, use once.

    It reloads when the rules file is saved and on SIGHUP. After a bad edit the old rules go on.

    Example: filemover run --rules /etc/filemover/rules.yaml
    """
    if rule:
        raise extra_argument("run", rule)
    if dry_run:
        raise Usage("run is the service, and has no dry run", "write filemover once --dry-run")
    # Only the service needs the scheduler and the watcher, which are slow to import.
    from filemover.service.service import Service

    path = find_rules_file(rules)
    rules_file = RulesFile(path)  # An edit during the load must not be missed.
    actor = shell_actor()
    with working_engine(load(path)) as engine, serving(engine.rulebook.state_dir, str(path)):
        raise typer.Exit(Service(engine, rules_file).run(partial(_offer_link, engine, actor)))


def _offer_link(engine: Engine, actor: Actor) -> None:
    """Print a link to the console on a terminal, and so never into a log."""
    if (console := engine.rulebook.settings.console) and sys.stdout.isatty():
        from filemover.cli.accounts import show_link

        show_link(engine.journal, console, actor)
