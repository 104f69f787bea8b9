"""Runs histories, one after another, in one process."""

import gc
import os
import tempfile
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from tests.simulator.host import prepare_folder
from tests.simulator.kernel import Endless, kernel
from tests.simulator.substitutes import substituted
from tests.simulator.world import Refused, World

_MEMORY_DISK = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Result(NamedTuple):
    violations: list
    story: list
    """Sentences, and lines of the job log as maps."""
    refusal: str = ""
    """Why the loader did not accept the first rules, if it did not."""

    @property
    def kind(self):
        """Return the first violation's kind, as the later ones may only follow from it."""
        return self.violations[0].kind if self.violations else None


class Simulation:
    def __init__(self, folder):
        self._folder = folder
        self.world = None

    def run(self, history):
        kernel.reset(history.seed)
        try:
            world = self.world = World(history, self._folder)
        except Refused as refusal:
            return Result([], [], str(refusal))
        with redirect_stdout(world.host), redirect_stderr(world.host), _without_collector():
            try:
                _play(world, history)
                return Result(list(world.ledger.violations), list(world.ledger.story))
            finally:
                kernel.close()


def _play(world, history):
    ledger = world.ledger
    try:
        for step in history.steps:
            world.take_step(step)
            if ledger.violations or kernel.tracebacks:
                break
        else:
            world.come_to_rest()
    except Endless as error:
        ledger.violate("endless", str(error))
    if kernel.tracebacks:
        ledger.violations.clear()
        ledger.violate("traceback", kernel.tracebacks[0])


@contextmanager
def _without_collector():
    """Turn off the garbage collector, which would close generators at unseeded moments."""
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        gc.enable()


@contextmanager
def simulation():
    """Yield a `Simulation`. While it lasts, filemover's modules use its clock and threads."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_MEMORY_DISK))).resolve()
        prepare_folder(folder)
        running = Simulation(folder)
        stack.enter_context(substituted(lambda: running.world.host))
        yield running
