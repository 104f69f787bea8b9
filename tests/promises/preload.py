"""Imported once by the fork server, so that its children start at once."""

import gc
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest  # noqa: F401  # multiprocessing runs the imports of the main script in each child.
import typer

import filemover.backends.azure.store
import filemover.backends.smb.store
import filemover.cli.dry_run
import filemover.journal.postgres  # noqa: F401
import tests.end_to_end.forked_commands  # noqa: F401
from filemover.backends.google import session
from filemover.backends.s3.login import open_bucket
from filemover.cli import main
from filemover.config.loader import load
from filemover.system import plugins, tuning

_RULES = """
connections:
  s3: {type: s3, bucket: warm, endpoint_url: "http://127.0.0.1:1", access_key: warm-access-key,
       secret_key: warm-secret-key}
rules: {warm: {from: in, to: "s3:out"}}
"""


@cache
def _parser(*wanted, application=main.application):
    """Return what typer would build anew in each child, in a tenth of the child's time."""
    return typer.main.get_command(application(*wanted))


with tuning.starting(), TemporaryDirectory() as folder:
    for name in main._COMMANDS:
        _parser(name).commands[name].make_context(name, [], resilient_parsing=True)
    main.application = _parser
    for kind in ("backends", "steps"):
        for point in plugins.available(kind).values():
            point.load().model_rebuild()
    rules = Path(folder, "rules.yaml")
    rules.write_text(_RULES)
    # These two send nothing. They read S3's descriptions and the trusted certificates.
    open_bucket(load(rules).connections["s3"])
    session._tls_context()
    gc.collect()
