"""Imported once by the fork server, so that its children start at once."""

import gc
from pathlib import Path
from tempfile import TemporaryDirectory

import filemover.journal.postgres  # noqa: F401
import tests.promises.fault_injection  # noqa: F401
from filemover.cli.main import application
from filemover.config.loader import load
from filemover.system import plugins

application()
for kind in ("backends", "steps"):
    for point in plugins.available(kind).values():
        point.load().model_rebuild()

with TemporaryDirectory() as folder:
    rules = Path(folder, "rules.yaml")
    rules.write_text("rules: {warm: {from: in, to: out}}")
    load(rules)

gc.freeze()
