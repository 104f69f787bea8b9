"""Stands in for the programs that `before`, `after` and `pipe` start, and records their runs."""

from filemover.errors import InDoubt, NeedsOperator
from filemover.system.processes import Exit
from tests.simulator.contents import PIPED
from tests.simulator.kernel import kernel


class Programs:
    def __init__(self, read_local_file, on_work):
        self._read = read_local_file
        self._on_work = on_work
        self.mishaps = []
        """How the next commands end: `fails`, `hangs`, or `hangs after its work`."""

    def run(self, program):
        """Run a `before` or `after` command, which the rules name for its key."""
        variables = program.variables
        data = self._read(variables["FILEMOVER_PATH"], variables["FILEMOVER_MD5"])
        kernel.checkpoint("command")
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap == "fails":
            raise NeedsOperator(f"{program.name} exited with status 1")
        if mishap != "hangs":
            self._on_work(
                variables["FILEMOVER_RULE"], program.name, variables["FILEMOVER_NAME"], data
            )
        kernel.checkpoint("after command")
        if mishap:
            raise InDoubt(f"{program.name} was ended after 10m")

    def stream(self, program, chunks):
        yield PIPED
        yield from chunks
        return Exit(program.name, 0, "")
