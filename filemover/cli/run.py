"""`filemover run`."""

import typer

from filemover.cli.context import RulesOption, read_rules, working_engine


def run(rules: RulesOption = None) -> None:
    """Run the service until SIGTERM or Ctrl-C.

    It reloads when the rules file is saved and on SIGHUP. After a bad edit the old rules go on.

    Example: filemover run --rules /etc/filemover/rules.yaml
    """
    # Only the service needs the scheduler and the watcher, which are slow to import.
    from filemover.service.service import Service

    with working_engine(read_rules(rules)) as engine:
        raise typer.Exit(Service(engine).run())
