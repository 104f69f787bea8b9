"""`filemover keygen`."""

from pathlib import Path
from typing import Annotated

import typer

from filemover.cli.context import RulesOption
from filemover.errors import from_os_error
from filemover.text.names import printable


def keygen(
    file: Annotated[Path, typer.Argument(help="Where to write the key.")],
    _rules: RulesOption = None,
) -> None:
    """Make a key for encrypt: {key_file: FILE}. An existing file is never replaced.

    Example: filemover keygen keys/backups.key
    """
    from filemover.steps.encryption import generate_key

    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise from_os_error(error, f"make the folder {file.parent}") from None
    generate_key(file)
    print(f"Wrote {printable(str(file))}. Keep a copy elsewhere: without it, nothing decrypts.")
