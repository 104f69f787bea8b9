"""Starts the real command line in the background, forked from a server that has imported it."""

import multiprocessing
import os
import resource
import sys
from pathlib import Path

from filemover.cli.main import main
from tests.servers.site import wait_until

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.promises.preload"])


class Forked:
    """A running command. `limits` has its resource limits, and the child first calls `prepare`."""

    def __init__(self, folder, *arguments, limits={}, variables={}, prepare=None):
        self._log_file = Path(folder, f"{arguments[0]}.log")
        self._log_file.write_bytes(b"")
        self.process = _context.Process(
            target=_child, args=(self._log_file, arguments, limits, variables, prepare), daemon=True
        )
        self.process.start()

    @property
    def log(self):
        """The command's standard output and standard error."""
        return self._log_file.read_text(errors="backslashreplace")

    def wait_for(self, text, times=1):
        def is_there():
            assert self.process.is_alive(), self.log
            return self.log.count(text) >= times

        wait_until(is_there, repr(text))

    def finish(self):
        """Wait for the command to end, and return its exit status."""
        self.process.join(120)
        self.kill()
        return self.process.exitcode

    def kill(self):
        self.process.kill()
        self.process.join()
        assert "Traceback" not in self.log and " unexpected" not in self.log, self.log[-5000:]


def _child(log_file, arguments, limits, variables, prepare):
    os.chdir(log_file.parent)
    os.environ.update(variables)
    with log_file.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    for kind, cap in limits.items():
        resource.setrlimit(kind, (cap, cap))
    if prepare:
        prepare()
    sys.argv = ["filemover", *map(str, arguments)]
    main()
