"""Runs the real command line without its start-up time, and reads what it reports.

A test can hold the command at a chosen call to a backend, and can set the command's clock.
"""

import json
import multiprocessing
import os
import re
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.promises.fault_injection import FaultInjector
from tests.promises.forked import Forked
from tests.servers.site import wait_until

_HELD = "HELD BY THE TEST"
_RELEASE = "release"


class Clock:
    """Shifts `time.time` in the commands that are given it, also while they run."""

    def __init__(self):
        self._offset = multiprocessing.RawValue("d", 0)

    def advance(self, seconds):
        self._offset.value += seconds

    def install(self):
        real = time.time
        time.time = lambda: real() + self._offset.value


def run(project, *arguments, status=0, clock=None):
    """Run a command to its end, assert its exit status, and return all that it printed."""
    command = Forked(project.folder, *arguments, prepare=clock and clock.install)
    actual = command.finish()
    assert status in (None, actual), f"exit status {actual}:\n{command.log}"
    return command.log


def once(project, *arguments, **options):
    return run(project, "once", *arguments, **options)


@contextmanager
def started(project, *arguments, prepare=None):
    command = Forked(project.folder, *arguments, prepare=prepare)
    try:
        yield command
    finally:
        command.kill()


@contextmanager
def service(project, clock=None):
    """Run the service for the length of the block, and then stop it as systemd would."""
    with started(project, "run", prepare=clock and clock.install) as command:
        command.wait_for("started")
        yield command
        command.process.terminate()
        assert command.finish() == 0, command.log


@contextmanager
def held(project, moment, operation, number=1, arguments=("once",)):
    """Hold a command "before" or "after" its Nth such operation for the length of the block."""
    release = project.folder / _RELEASE
    release.unlink(missing_ok=True)
    with started(project, *arguments, prepare=partial(_hold, moment, operation, number)) as command:
        command.wait_for(_HELD)
        yield command
        release.touch()
        command.finish()


def kill_once(project, moment, operation, number=1):
    with held(project, moment, operation, number) as command:
        command.kill()


def _hold(moment, operation, number):
    _Holder((moment, operation, number)).install()


class _Holder(FaultInjector):
    def __init__(self, point):
        self._point = point
        self._calls = Counter()

    @contextmanager
    def operation(self, name, *_):
        self._calls[name] += 1
        number = self._calls[name]
        self._wait_at("before", name, number)
        yield
        self._wait_at("after", name, number)

    def _wait_at(self, *point):
        if point == self._point:
            os.write(2, f"{_HELD}\n".encode())
            wait_until(Path(_RELEASE).exists, "the test", 120)


def history(project, *arguments):
    """Return the transfers as `history --json` gives them, oldest first."""
    transfers = json.loads(run(project, "history", "--json", "--limit", 0, *arguments))
    return sorted(transfers, key=lambda each: each["id"])


def states(project, *arguments):
    """Return the state of each file's last transfer."""
    return {each["file"]: each["state"] for each in history(project, *arguments)}


def id_of(project, file, *arguments):
    return history(project, file, *arguments)[-1]["id"]


def events(log, event):
    """Return the job log's lines for one event."""
    return re.findall(rf"^\S+ +[A-Z]+ +\S+ {event}\b.*", log, re.MULTILINE)


def put_all(site, folder, files):
    for name, content in files.items():
        site.put(f"{folder}/{name}", content)


def put_dated(site, path, content, mtime):
    site.put(path, content)
    os.utime(site.folder / path, (mtime, mtime))


def numbered(count):
    return {f"{number:03}.csv": b"row %d" % number for number in range(count)}


def consume(site, folder="out"):
    """Take the visible files out of a folder, so that a second delivery shows."""
    taken = {}
    for path in (site.folder / folder).glob("[!.]*"):
        taken[path.name] = path.read_bytes()
        path.unlink()
    return taken


def block(project, folder):
    """Make a local destination fail, by putting a file where its folder belongs."""
    project.put(folder, b"in the way")


def unblock(project, folder):
    project.take(folder)
