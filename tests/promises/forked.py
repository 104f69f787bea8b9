"""Runs the real command line, forked from a server that has imported it."""

import atexit
import multiprocessing
import os
import resource
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from filemover.cli.main import main
from tests.servers.site import wait_until

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.promises.preload"])
# The loader, the interpreter or the server's imports read these, so a fork would miss a change.
_READ_AT_START = ("LD_PRELOAD", "PYTHON", "LANG", "LC_", "TZ", "TMPDIR", "HOME", "SSL_")


def _start_variables():
    return {name: os.environ[name] for name in os.environ if name.startswith(_READ_AT_START)}


_USUAL_START = _start_variables()


def can_run(options):
    """Return True if `run` does what `subprocess.run` would do with these options."""
    return options.keys() <= {"input", "timeout", "umask"} and _start_variables() == _USUAL_START


def run(command, folder, input="", timeout=None, umask=None):
    """Run a command to its end, with this process's present environment and umask."""
    if umask is None:
        os.umask(umask := os.umask(0o022))
    with TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(input)
        child = _context.Process(
            target=_as_new_process, args=(command, folder, dict(os.environ), umask, streams)
        )
        child.start()
        try:
            child.join(timeout)
            is_late = child.is_alive()
        finally:
            child.kill()
            child.join()
        printed = [each.read_text(errors="backslashreplace") for each in streams[1:]]
    if is_late:
        raise subprocess.TimeoutExpired(command, timeout, *printed)
    return subprocess.CompletedProcess(command, child.exitcode, *printed)


def _as_new_process(command, folder, environment, umask, streams):
    for number, (path, mode) in enumerate(zip(streams, ("rb", "ab", "ab"), strict=True)):
        with path.open(mode) as stream:
            os.dup2(stream.fileno(), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = command
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    try:
        main()
    finally:
        # An interpreter ends in this order, but multiprocessing leaves out the exit handlers.
        threading._shutdown()
        atexit._run_exitfuncs()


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
