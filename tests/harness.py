"""Runs the real command line on a rules file in a folder of its own."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import yaml

from tests.promises import forked
from tests.servers import postgres
from tests.servers.site import FolderSite, tree, wait_until

FILEMOVER = str(Path(sys.executable).with_name("filemover"))
ON_POSTGRES = "FILEMOVER_TEST_POSTGRES" in os.environ
FORKS = "FILEMOVER_TEST_THOROUGH" not in os.environ
REPOSITORY = Path(__file__).parent.parent


def _forks():
    return FORKS and forked.is_like_a_new_process()


class Project(FolderSite):
    """A folder with `rules.yaml` and an empty `in`."""

    def __init__(self, folder, database=None):
        """Put the journal in PostgreSQL if given a schema, or FILEMOVER_TEST_POSTGRES=1."""
        super().__init__(folder)
        self.database = database or (postgres.new_schema() if ON_POSTGRES else None)
        self.rules_file = self.folder / "rules.yaml"
        self._services = []
        (self.folder / "in").mkdir(exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in self._services:
            service.kill()

    def write_rules(self, rules):
        """Write the rules file from YAML text, or from the data that it should load as."""
        text = (
            textwrap.dedent(rules)
            if isinstance(rules, str)
            else yaml.safe_dump(rules, sort_keys=False)
        )
        self.rules_file.write_text(self._with_database(text) if self.database else text)

    def _with_database(self, text):
        entry = f'database: "{self.database.url}"'
        if not re.search(r"^settings:", text, re.MULTILINE):
            return f"{text}\nsettings: {{{entry}}}\n"
        text = re.sub(r"^settings: \{", rf"\g<0>{entry}, ", text, flags=re.MULTILINE)
        return re.sub(r"^settings:\n( +)", rf"\g<0>{entry}\n\1", text, flags=re.MULTILINE)

    def rule(self, sites={}, settings=None, **keys):
        """Write one rule, `job`, that by default goes from `in` to `out` without settling."""
        rule = {"from": "in", "to": "out", "settle": "0s", "retries": 0} | keys
        rule["from"] = rule.pop("source", rule["from"])
        rules = {"job": {key: value for key, value in rule.items() if value is not None}}
        connections = {name: site.options for name, site in sites.items() if site.options}
        self.write_rules({"settings": settings or {}, "connections": connections, "rules": rules})

    def tree(self, folder):
        return tree(self.folder / folder)

    def journal(self, sql, *values):
        """Run SQL on the journal, to backdate rows or to see what no command shows."""
        if self.database:
            return self.database.run(sql, values)
        path = self.folder / ".filemover/journal.db"
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            return database.execute(sql, values).fetchall()

    def run(self, *arguments, status=0, **options):
        """Run a command to its end, and assert its exit status. It is forked where it can be."""
        command = [FILEMOVER, *map(str, arguments)]
        if _forks() and options.keys() <= {"input", "timeout", "umask"}:
            result = forked.run(command, self.folder, **options)
        else:
            text = {"capture_output": True, "text": True, "errors": "backslashreplace"}
            result = subprocess.run(command, cwd=self.folder, **text, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    def once(self, *arguments, **options):
        """Run `once`, and return its job log."""
        return self.run("once", *arguments, **options).stderr

    def start(self, *arguments, **options):
        """Start a command in the background. By default, start the service and wait for it."""
        service = Running(self.folder, arguments or ["run"], len(self._services), **options)
        self._services.append(service)
        if not arguments:
            service.wait_for("started")
        return service


class Running:
    """A command that runs in the background, with its standard error in a file."""

    def __init__(self, folder, arguments, number, **options):
        self._log_file = folder / f"stderr-{number}.log"
        command = [FILEMOVER, *map(str, arguments)]
        with self._log_file.open("wb") as log:
            if _forks() and not options:
                streams = (os.devnull, os.devnull, self._log_file)
                self.process = forked.Popen(command, folder, streams)
            else:
                self.process = subprocess.Popen(command, cwd=folder, stderr=log, **options)

    @property
    def log(self):
        return self._log_file.read_text(errors="backslashreplace")

    def wait_for(self, text, times=1, seconds=30):
        try:
            wait_until(lambda: self.log.count(text) >= times, repr(text), seconds)
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{self.log}") from None

    def stop(self):
        """Stop the process as systemd would, and assert a clean exit."""
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
