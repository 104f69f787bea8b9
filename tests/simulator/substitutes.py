"""Replaces the clock, threads, tokens and other ways out of the process, in all of filemover."""

import concurrent.futures
import datetime
import os
import pkgutil
import secrets
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint
from types import SimpleNamespace
from unittest.mock import patch

import filemover
from filemover.backends.local import LocalConnection
from filemover.config import loader
from filemover.engine import mounts
from filemover.engine.pipeline.deliver import staging
from filemover.journal import owners, sqlite
from filemover.service.notices.sender import Sender
from filemover.steps.zip import ciphers
from filemover.system import plugins
from filemover.system.processes import Program
from tests.simulator import database, threads
from tests.simulator.kernel import START, kernel

# No history reaches these modules, which are slow to import or have side effects.
_NOT_IMPORTED = ("__main__", ".backends.", ".cluster", ".postgres", ".testing", ".web")


class _Module:
    """A module with some of its names replaced."""

    def __init__(self, module, **replaced):
        vars(self).update(vars(module), **replaced)


class _AnyDatetime(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, datetime.datetime)


class _Datetime(datetime.datetime, metaclass=_AnyDatetime):
    fromtimestamp = datetime.datetime.fromtimestamp
    fromisoformat = datetime.datetime.fromisoformat

    @staticmethod
    def now(tz=None):
        return datetime.datetime.fromtimestamp(kernel.time(), tz)


class _IdleSender:
    """Leaves the notices in the outbox, where the operator reads them."""

    def __init__(self, *_):
        pass

    def __getattr__(self, method):
        return lambda *_: True


def _token_hex(size):
    return kernel.random.randbytes(size).hex()


def _set_handler(number, handler):
    kernel.task.process.signal_handlers[number] = handler


def _replacements(host):
    real_load = loader.load
    return [
        (time, _Module(time, time=kernel.time, monotonic=_uptime, sleep=kernel.sleep)),
        (datetime.datetime, _Datetime),
        (threading, threads),
        (concurrent.futures.ThreadPoolExecutor, threads.ThreadPoolExecutor),
        (secrets, SimpleNamespace(token_hex=_token_hex)),
        (signal, _Module(signal, signal=_set_handler)),
        (sqlite.SqliteDatabase, database.MemoryDatabase),
        (owners.FileLocks, database.ProcessLocks),
        (owners.is_locked, database.is_locked),
        (Sender, _IdleSender),
        (real_load, lambda *_, **__: host().rulebook),
    ]


def _uptime():
    return kernel.time() + kernel.set_back - START + 1000


def _modules():
    for module in pkgutil.walk_packages(filemover.__path__, "filemover."):
        if not any(part in module.name for part in _NOT_IMPORTED):
            import_module(module.name)
    return [module for name, module in sys.modules.items() if name.startswith("filemover.")]


@contextmanager
def substituted(host):
    """Make the replacements for the length of the block. `host()` returns the present `Host`."""
    modules = _modules()
    replacements = {id(real): stand_in for real, stand_in in _replacements(host)}
    memory = EntryPoint("memory", "tests.simulator.clients:MemoryConnection", "filemover.backends")
    connect = LocalConnection.connect
    patches = [
        # No link or mount changes during a history, and looking at them took much of the time.
        patch.object(os.path, "realpath", cache(os.path.realpath)),
        patch.object(mounts, "require", lambda *_: None),
        patch.object(staging, "WORTH_SPARING", 1),  # A history has no large files.
        patch.object(ciphers, "os", _Module(os, urandom=lambda it: kernel.random.randbytes(it))),
        patch.dict(plugins.available("backends"), memory=memory),
        patch.object(LocalConnection, "connect", lambda self: host().local_client(connect(self))),
        patch.object(Program, "run", lambda self, _log: host().programs.run(self)),
        patch.object(Program, "stream", lambda self, data, _: host().programs.stream(self, data)),
    ]
    for module in modules:
        for name, value in vars(module).items():
            if id(value) in replacements:
                patches.append(patch.object(module, name, replacements[id(value)]))
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        yield
