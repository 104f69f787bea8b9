"""Runs the real command line, forked from a server that has imported it."""

import atexit
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partialmethod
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


def is_like_a_new_process():
    """Return True unless a test has changed a variable that a fork would not heed."""
    return _start_variables() == _USUAL_START


class Popen:
    """Starts a command as `subprocess.Popen` does. `streams` are the paths of its three streams."""

    def __init__(self, command, folder, streams, umask=None):
        if umask is None:
            os.umask(umask := os.umask(0o022))
        self.args = command
        arguments = (command, folder, dict(os.environ), umask, streams)
        self._child = _context.Process(target=_as_new_process, args=arguments, daemon=True)
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        return self._child.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._child.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    terminate = partialmethod(send_signal, signal.SIGTERM)
    kill = partialmethod(send_signal, signal.SIGKILL)


def run(command, folder, input="", timeout=None, umask=None):
    """Run a command to its end as `subprocess.run` does, with its output captured as text."""
    with TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(input)
        process = Popen(command, folder, streams, umask)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        printed = [each.read_text(errors="backslashreplace") for each in streams[1:]]
    return subprocess.CompletedProcess(command, status, *printed)


def _as_new_process(command, folder, environment, umask, streams):
    for number, (path, mode) in enumerate(zip(streams, ("rb", "ab", "ab"), strict=True)):
        with open(path, mode) as stream:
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
