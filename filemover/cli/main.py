"""The `filemover` command."""

import io
import sys
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Annotated

import typer

from filemover.app.arguments import Usage
from filemover.cli import usage_errors
from filemover.cli.terminal import complain
from filemover.config.problems import RulesError
from filemover.errors import ExplainedError

_COMMANDS = {
    "run": "run:run",
    "once": "once:once",
    "check": "check:check",
    "status": "status:status",
    "history": "history:history",
    "audit": "audit:audit",
    "retry": "actions:retry",
    "skip": "actions:skip",
    "resend": "actions:resend",
    "pause": "pausing:pause",
    "resume": "pausing:resume",
    "user": "accounts:user",
    "token": "accounts:token",
    "console": "accounts:console",
    "carry-journal": "setup:carry_journal",
    "keygen": "setup:keygen",
    "schema": "setup:schema",
    "import": "setup:import_table",
}


def application(wanted: str = "") -> typer.Typer:
    """Build the command line. If `wanted` names a command, import only that command."""
    app = typer.Typer(
        name="filemover",
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        command = resolve_name(f"filemover.cli.{_COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=usage_errors.Command)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"filemover {version('filemover')}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Moves files by rules, and never loses, duplicates or half-delivers one.

    Exit status: 0, all done; 1, some file or location failed or is held; 2, bad rules or usage.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    words = sys.argv[1:]
    try:
        usage_errors.refuse_options_first(words, _COMMANDS)
        application(*words[:1])()
    except RulesError as error:
        sys.stdout.flush()  # `status` and `history` print what they can before the errors.
        print(error, file=sys.stderr)
        sys.exit(2)
    except ExplainedError as error:
        complain(error)
        sys.exit(2 if isinstance(error, Usage) else 1)
