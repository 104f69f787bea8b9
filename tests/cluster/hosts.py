"""Several hosts on one machine: each a folder with its own state, all with one journal."""

import json
import signal
from contextlib import ExitStack

from tests.harness import Project


class Hosts(ExitStack):
    def __init__(self, folder, database, names="abc"):
        super().__init__()
        self.database = database
        self.projects = {}
        for name in names:
            state = folder / name / ".filemover"
            state.mkdir(parents=True)
            (state / "host").write_text(name + "\n")
            self.projects[name] = self.enter_context(Project(folder / name, database))
        self.services = {}

    def __getitem__(self, name):
        return self.projects[name]

    def write_rules(self, rules):
        for project in self.projects.values():
            project.write_rules(rules)

    def rule(self, *arguments, **keys):
        for project in self.projects.values():
            project.rule(*arguments, **keys)

    def start(self, names=None):
        started = {name: self[name].start("run") for name in names or self.projects}
        for service in started.values():
            service.wait_for("started")
        self.services |= started

    def stop(self):
        for service in self.services.values():
            if service.process.poll() is None:
                service.stop()

    def pause(self, name):
        self.services[name].process.send_signal(signal.SIGSTOP)

    def resume(self, name):
        self.services[name].process.send_signal(signal.SIGCONT)

    @property
    def log(self):
        return "".join(f"== {name}\n{service.log}" for name, service in self.services.items())

    def count(self, condition):
        return self.database.run(f"SELECT COUNT(*) FROM transfers WHERE {condition}")[0][0]

    def status(self, name, status=0):
        return json.loads(self[name].run("status", "--json", status=status).stdout)
