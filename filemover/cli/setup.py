"""The commands for setting up: `import`, `keygen`, `schema` and `carry-journal`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from filemover.app.arguments import Usage
from filemover.cli.options import JsonOption, RulesOption, read_rules
from filemover.cli.terminal import print_json, say
from filemover.errors import from_os_error, os_errors
from filemover.rules.settings import SECRETS_FILE
from filemover.text.names import printable
from filemover.text.words import counted


def import_table(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV file with one rule a row.")],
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

    # The folder of the new rules file is unknown, so a relative path would not work.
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


def keygen(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write the key.")],
    _rules: RulesOption = None,
) -> None:
    """Make a key for encrypt: {key_file: FILE}. An existing file is never replaced.

    Example: filemover keygen keys/backups.key
    """
    from filemover.steps.encryption.key_file import generate_key

    with os_errors(f"make the folder {file.parent}"):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
    generate_key(file)
    print(f"Wrote {printable(str(file))}. Keep a copy elsewhere: without it, nothing decrypts.")


def schema(_rules: RulesOption = None, _as_json: JsonOption = False) -> None:
    """Print the JSON Schema of a rules file, for editors.

    Example: filemover schema > rules.schema.json
    """
    from filemover.config.schema import json_schema

    print_json(json_schema())


def carry_journal(rules: RulesOption = None) -> None:
    """Move this host's history into settings.database.

    Do it once, with the service stopped, before other hosts start. Then nothing is sent again.

    Example: filemover carry-journal --rules /etc/filemover/rules.yaml
    """
    from filemover.app.carry_journal import move_to_postgres
    from filemover.cli.context import become_owner

    rulebook = read_rules(rules)
    become_owner(rulebook.state_dir)
    files, backup = move_to_postgres(rulebook)
    say(f"Carried the history of {counted(files, 'file')}. The old journal is kept as {backup}.")
