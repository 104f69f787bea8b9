"""The machine that filemover runs on: its rules file, its state folder and its processes."""

import hashlib
import json
import os
import shutil
import signal
from functools import cache
from pathlib import Path

import typer

from filemover.app.arguments import Usage
from filemover.cli.main import application
from filemover.cli.terminal import complain
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.errors import ExplainedError
from tests.simulator import database
from tests.simulator.clients import LocalClient
from tests.simulator.groups import TIDY, deleting_rule
from tests.simulator.kernel import kernel
from tests.simulator.programs import Programs
from tests.simulator.remedies import with_remedies
from tests.simulator.timing import add_times

_SETTINGS = {
    "timezone": "UTC",
    "log_format": "json",
    "email": {"host": "mail.invalid", "from": "filemover@example.com"},
}
CONNECTIONS = {"near": "near", "alias": "near", "far": "far"}
"""The name of each connection's server."""
LOCAL_FOLDERS = ("disk", "link")
"""Two spellings of the folder that the server `disk` holds."""


def prepare_folder(folder):
    """Make what the rules name on the real disk, once for any number of histories."""
    (folder / "disk" / "in").mkdir(parents=True)
    (folder / "disk" / "idle").mkdir()
    (folder / "link").symlink_to("disk")


@cache
def _command(name):
    return typer.main.get_command(application(name)).commands[name]


@cache
def _parsed(name, *words):
    return _command(name).make_context(name, list(words))


def _run_command(*words):
    try:
        context = _parsed(*words)
        context.command.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    except ExplainedError as error:
        complain(error)
        return 2 if isinstance(error, Usage) else 1
    except typer.TyperException:
        return 2
    return 0


class Host:
    def __init__(self, folder, disk, ledger, sessions, features):
        self._folder = folder
        self._disk = disk
        self._ledger = ledger
        self._sessions = sessions
        self._features = features
        self._roots = [f"{folder}/{name}/" for name in LOCAL_FOLDERS]
        self._state = folder / ".filemover"
        self._last_notice = 0
        self._tidied = None
        self.rules_file = folder / "rules.yaml"
        self.rulebook = None
        self.programs = Programs(self._read_local_file, ledger.note_command)
        for path in self.state_files():
            path.unlink()
        self._empty_spool()
        database.empty_journal()

    def save_rules(self, rules):
        """Have the real loader read these rules. Return its objections, which undo the edit."""
        rules = with_remedies(rules)
        text = json.dumps(rules)
        connections = {
            name: {"type": "memory", "server": server, "max_connections": self._sessions}
            for name, server in CONNECTIONS.items()
            if f'"{name}:' in text or (self.rulebook and name in self.rulebook.connections)
        }
        if "alias" in connections:
            connections["alias"]["host"] = "::ffff:127.0.0.1"
        document = {"settings": _SETTINGS, "connections": connections, "rules": rules}
        if "deleting" in self._features:
            first = next((it for it in rules.values() if it["description"] == "first"), None)
            self._tidied = first["from"] if first else self._tidied
            document["rules"] = rules | {TIDY: deleting_rule(self._tidied)}
        if "keep_history" in self._features:
            document["settings"] = _SETTINGS | {"keep_history": "1h"}
        add_times(document, self._features)
        self.rules_file.write_text(json.dumps(document))
        try:
            self.rulebook = load(self.rules_file)
        except RulesError as error:
            return self.without_folder(str(error))
        self._ledger.note_rules(rules)
        return None

    def local_client(self, real):
        return LocalClient(self._disk, self._roots, real)

    def _read_local_file(self, path, md5):
        if not path.startswith(tuple(self._roots)):
            return Path(path).read_bytes()
        # The producer may replace a local source at any time, so the digest says what was meant.
        states = (data for offer in self._ledger.offers.values() for data in offer.states)
        return next((data for data in states if hashlib.md5(data).hexdigest() == md5), b"")

    def start(self, *words):
        """Start a command line, such as `retry 12`."""
        words = [*map(str, words), "--rules", str(self.rules_file)]
        return kernel.start_process(words[0], lambda: _run_command(*words))

    def without_folder(self, text):
        """Take the temporary folder out of paths, since it differs from run to run."""
        return text.replace(f"{self._folder}/", "")

    def living(self):
        return [process for process in kernel.processes if process.is_alive]

    def is_busy(self):
        """Return True while a command other than the service is running."""
        return any(each.is_alive and each.name != "run" for each in kernel.processes)

    def terminate(self, process):
        if handler := process.signal_handlers.pop(signal.SIGTERM, None):
            handler(signal.SIGTERM, None)

    def kill(self, process):
        self._ledger.note_kill(kernel.busy_threads(process))
        kernel.kill(process)

    def lose_power(self, random):
        for process in self.living():
            self.kill(process)
        self._ledger.note_power_cut()
        self._disk.lose_power(random)
        if random.random() < 0.7:
            database.drop_unflushed_commits()
            self._empty_spool()

    def _empty_spool(self):
        for path in self.spooled():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def spooled(self):
        return self._files_in("spool") + self._files_in("bundles")

    def state_files(self):
        """Return the copies of sources that the state folder holds."""
        return self._files_in("rescued")

    def _files_in(self, name):
        folder = self._state / name
        return [folder / each for each in sorted(os.listdir(folder))] if folder.exists() else []

    def new_notices(self):
        sql = "SELECT id, subject, body FROM outbox WHERE id > ? ORDER BY id"
        rows = database.connection.execute(sql, [self._last_notice]).fetchall()
        self._last_notice = rows[-1][0] if rows else self._last_notice
        return [f"{subject}\n{body}" for _, subject, body in rows]

    def write(self, text):
        """Record what a process prints on its standard output and standard error."""
        if text.startswith('{"time"'):
            for line in self.without_folder(text).splitlines():
                self._ledger.note_log_line(json.loads(line))
        elif kernel.task:
            kernel.task.process.output.append(text)

    def flush(self):
        pass

    def isatty(self):
        return False
