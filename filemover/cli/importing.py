"""`filemover import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from filemover.cli.context import RulesOption, Usage
from filemover.errors import from_os_error
from filemover.rules.settings import SECRETS_FILE
from filemover.text.names import printable


def import_table(
    table: Annotated[Path, typer.Argument(help="A CSV file with one rule a row.")],
    secrets: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the passwords to this new INI file, mode 0600."),
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The table's encoding, such as cp1252 or utf-16.")
    ] = "utf-8",
    _rules: RulesOption = None,
) -> None:
    """Print the rules file for a table of rules. What the table lacks is marked TODO.

    Example: filemover import rules.csv --secrets .secrets.ini > rules.yaml
    """
    from filemover.config.table import TableError, convert, write_secrets

    # Where the rules will be saved is not known, so any other file needs its whole path.
    unusual = secrets.absolute() if secrets and secrets != Path(SECRETS_FILE) else None
    try:
        imported = convert(table, encoding, unusual)
    except TableError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(2) from None
    if secrets:
        try:
            write_secrets(imported.secrets, secrets)
        except FileExistsError:
            raise Usage(f"{secrets} exists, and is never replaced", "name a new file") from None
        except OSError as error:
            raise from_os_error(error, f"write {secrets}") from None

    sys.stdout.buffer.write(imported.rules.encode())
    sys.stdout.flush()
    notes = list(map(str, imported.notes))
    if imported.secrets and not secrets:
        notes.append("the passwords were not saved; to save them, add --secrets .secrets.ini")
    for note in notes:
        print(f"{printable(str(table))}: {note}", file=sys.stderr)
