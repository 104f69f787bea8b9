"""Groups that share a connection learn nothing of each other's files, and cannot lock it."""

import time
from contextlib import closing

import pytest

from filemover.app import connections
from filemover.config.loader import load
from filemover.engine.connection_pool import LOGIN_PAUSE
from filemover.engine.engine import Engine
from filemover.errors import LoginRefused
from filemover.journal.journal import Journal
from filemover.web.server import ConsoleServer
from tests.servers.ftp import Pyftpdlib
from tests.servers.site import wait_until
from tests.web.console import ConsoleProject, file_named


@pytest.fixture
def bank(tmp_path_factory):
    with Pyftpdlib(tmp_path_factory.mktemp("bank")) as server:
        yield server


@pytest.fixture
def console(tmp_path, bank):
    with ConsoleProject(tmp_path) as project:
        books = {"group": "finance", "to": "bank:/books", "archive": "bank:/archive"}
        project.write_rules(
            {
                "settings": {"console": project.listen},
                "connections": {"bank": bank.site().options},
                "defaults": {"settle": "0s", "retries": 0},
                "rules": {
                    "staff": {"group": "people", "from": "in/staff", "to": "bank:/staff"},
                    "books": {"from": "in/books", **books},
                },
            }
        )
        for name in ("staff", "books"):
            (tmp_path / "in" / name).mkdir(parents=True)
        project.robot = project.api("robot", "operator")
        project.finance = project.api("finance", "operator", "finance")
        yield project


@pytest.fixture
def engine(console, bank):
    """An engine with a console. It has delivered `paid`, and has failed to deliver `unpaid`."""
    console.put("in/books/paid", b"paid")
    console.put("in/books/unpaid", b"unpaid")
    bank.site().put("books/unpaid", b"other")
    console.once(status=1)
    rulebook = load(console.rules_file)
    with (
        closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal,
        closing(Engine(rulebook, journal)) as engine,
        closing(ConsoleServer(lambda: engine)) as server,
    ):
        server.serve(rulebook.settings.console)
        yield engine


def test_a_group_does_not_read_what_the_server_said_of_anothers_file(console, bank):
    bank.script["RNTO"] = "421 No room for dismissal.pdf"
    console.put("in/staff/dismissal.pdf", b"x")
    service = console.start()
    wait_until(lambda: "No room for" in console.robot.get("/connections").text)
    (shown,) = console.finance.get("/connections").json()
    service.stop()
    assert shown["last_error"]["cause"] == "cannot use bank"


def test_nor_does_it_read_that_as_the_cause_of_its_own_file_or_action(console, engine):
    with pytest.raises(LoginRefused), engine.pools["bank"].store():
        raise LoginRefused("a plug-in may not store dismissal.pdf", "renew its key")
    paid, unpaid = (file_named(console.robot, name)["id"] for name in ("paid", "unpaid"))
    console.finance.post(f"/transfers/{unpaid}/retry")
    for api, is_told in ((console.finance, False), (console.robot, True)):
        answers = [api.get(path) for path in ("/status", "/history", "/history?format=csv")]
        for answer in (*answers, api.post(f"/transfers/{paid}/resend")):
            assert "cannot use bank" in answer.text, answer.url
            assert ("dismissal" in answer.text) == is_told, answer.url
    assert file_named(console.finance, "unpaid")["remedy"] == "renew its key"


def test_tests_do_not_repeat_a_refused_login_until_a_pause_or_a_reload(
    console, bank, engine, monkeypatch
):
    def logins_for(*testers):
        bank.commands.clear()
        assert not any(api.post("/connections/bank/test").json()["ok"] for api in testers)
        return sum(line.startswith("PASS ") for line in bank.commands)

    bank.script["PASS"] = "530 Wrong password."
    assert logins_for(console.finance, console.finance, console.robot) == 1
    assert "could lock the account" in console.robot.post("/connections/bank/test").text
    later = time.monotonic() + LOGIN_PAUSE
    monkeypatch.setattr(connections, "monotonic", lambda: later)
    assert logins_for(console.finance, console.robot) == 1

    def refuse_after_another_test(session, *_):
        bank.script["PASS"] = "530 Wrong password."
        meanwhile.append(console.finance.post("/connections/bank/test").text)
        session.respond(bank.script["PASS"])

    later, meanwhile = later + 2 * LOGIN_PAUSE, []
    bank.script["PASS"] = refuse_after_another_test
    assert logins_for(console.robot) == 1
    assert "another test of this connection is under way" in meanwhile[0]

    del bank.script["PASS"]
    monkeypatch.setattr(engine, "rulebook", load(console.rules_file))
    assert console.finance.post("/connections/bank/test").json()["ok"]
