"""The `filemover` command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from filemover.cli import (
    carrying,
    check,
    history,
    importing,
    interventions,
    keygen,
    once,
    run,
    schema,
    status,
)
from filemover.cli.context import Usage, complain
from filemover.config.problems import RulesError
from filemover.errors import MoverError
from filemover.journal.database import JournalError

app = typer.Typer(
    name="filemover",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    run.run,
    once.once,
    check.check,
    status.status,
    history.history,
    interventions.retry,
    interventions.skip,
    interventions.resend,
    carrying.carry_journal,
    keygen.keygen,
    schema.schema,
):
    app.command()(command)
app.command("import")(importing.import_table)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"filemover {version('filemover')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Moves files by rules, and never loses, doubles or half-delivers one.

    Exit status: 0, all done; 1, some file or location failed or is held; 2, bad rules or usage.
    """


def main() -> None:
    try:
        app()
    except RulesError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except (MoverError, JournalError) as error:
        complain(error)
        sys.exit(2 if isinstance(error, Usage) else 1)
