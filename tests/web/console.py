"""A project whose service has a console, and HTTP clients that are logged in to it."""

import html
import re
from contextlib import ExitStack, closing, contextmanager

import httpx

from filemover.app.accounts import Accounts, new_account
from filemover.app.logins import make_link
from filemover.config.loader import load
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from tests.harness import Project
from tests.servers.site import free_port, wait_until

PASSWORD = "correct horse battery"
ADMIN = Actor("admin", "shell")


class ConsoleProject(Project):
    """Accounts are made in this process, which saves a start of the command for each."""

    def __init__(self, folder, database=None):
        super().__init__(folder, database)
        self.port = free_port()
        self.listen = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.listen}"
        self._clients = ExitStack()

    def __exit__(self, *error):
        self._clients.close()
        super().__exit__(*error)

    def add_user(self, name, role, *groups, password=PASSWORD):
        with self._journal() as (rulebook, journal):
            Accounts(journal, ADMIN).add_user(new_account(rulebook, name, role, groups), password)

    def link(self):
        with self._journal() as (_, journal):
            return make_link(journal, self.url, ADMIN)

    def client(self, source="127.0.0.1", verify=True, **options):
        """Return a client that connects from the loopback address `source`."""
        transport = httpx.HTTPTransport(local_address=source, verify=verify)
        options = {"base_url": self.url, "timeout": 60, "trust_env": False} | options
        return self._clients.enter_context(httpx.Client(transport=transport, **options))

    def api(self, name, role, *groups):
        """Add a token, and return a client that sends it."""
        with self._journal() as (rulebook, journal):
            token = Accounts(journal, ADMIN).add_token(new_account(rulebook, name, role, groups))
        headers = {"Authorization": f"Bearer {token}"}
        return self.client(base_url=f"{self.url}/api/v1", headers=headers)

    def logged_in(self, name, password=PASSWORD):
        client = self.client()
        assert log_in(client, name, password).status_code == 303
        return client

    @contextmanager
    def _journal(self):
        rulebook = load(self.rules_file, needs_secrets=False)
        with closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal:
            yield rulebook, journal


def hidden_fields(page):
    fields = {}
    for name, value in re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields


def log_in(client, name, password=PASSWORD, **fields):
    form = hidden_fields(client.get("/login")) | {"name": name, "password": password} | fields
    return client.post("/login", data=form)


def confirm(client, address, **fields):
    """Open an action's page and send its form. Return the page that shows the outcome."""
    page = client.get(address).raise_for_status()
    return client.post(address, data=hidden_fields(page) | fields, follow_redirects=True)


def file_named(api, name, state=None):
    """Return the newest transfer of a file, once it is in `state` and no worker has it."""
    found = []

    def is_there():
        found[:] = api.get("/history", params={"glob": name}).raise_for_status().json()
        return found and state in (None, found[0]["state"]) and found[0]["actions"]

    wait_until(is_there, f"{name} to be {state}")
    return found[0]
