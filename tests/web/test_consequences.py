"""An action does no more than its page has said, and its answer is true."""

import re

import pytest

from filemover.app.view import View
from filemover.config.loader import load
from filemover.engine.error_kinds import for_any_file
from filemover.errors import LoginRefused
from filemover.system.secrets import hide
from filemover.web.file_actions import _outcome
from filemover.web.operations import FileResult
from tests.servers.site import free_port, wait_until
from tests.web.console import ConsoleProject, confirm, file_named, hidden_fields

_FAILS = "sh -c 'test -e fixed || exit 1'"


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    rules = {
        "held": {"duplicates": "hold", "before": _FAILS},
        "plain": {"archive": True},
        "staff": {"group": "people", "to": "dead:/staff"},
        "books": {"group": "finance", "to": "dead:/books"},
        "audit": {"group": "auditors", "order": "name"},
        "filed": {"to": "filed:"},
        "hooked": {"to": "hook:", "vars": {"key": "var-s3cret"}, "after": "true {var.key}"},
    }
    with ConsoleProject(tmp_path_factory.mktemp("consequences")) as project:
        for name, rule in rules.items():
            rules[name] = {"from": f"in/{name}", "to": f"out/{name}"} | rule
            (project.folder / "in" / name).mkdir()
        dead = f"http://127.0.0.1:{free_port()}"
        # A request spells this URL differently.
        hook = dead.replace("http", "HTTP") + "/bot1:a+b=/ä/url-s3cret?v=1"
        project.put("secrets.ini", f"[web]\nhook = {hook}\nto = json://127.0.0.1:1".encode())
        project.put("token", b"file-s3cret\n")
        rules["hooked"]["notify"] = {"success": "${secret:web.to}/topic-s3cret"}
        project.write_rules(
            {
                "settings": {"console": project.listen, "secrets_file": "secrets.ini"},
                "connections": {
                    "dead": {"type": "http", "url": dead},
                    "hook": {"type": "http", "url": "${secret:web.hook}", "method": "POST"},
                    "filed": {"type": "http", "url": dead + "/hook/${file:token}"},
                },
                "defaults": {"settle": "0s", "retries": 0},
                "rules": rules,
            }
        )
        project.service = project.start()
        project.robot, project.browser = project.api("robot", "operator"), project.client()
        project.browser.get(project.link())
        yield project
        project.service.stop()


def send(console, page):
    return console.browser.post(page.url.path, data=hidden_fields(page), follow_redirects=True).text


def test_only_a_page_that_has_shown_a_duplicate_sends_it(console):
    robot, browser = console.robot, console.browser
    console.put("in/held/first", b"pay")
    number = file_named(robot, "first", "failed")["id"]
    robot.post(f"/transfers/{number}/skip")
    console.put("fixed", b"")
    console.put("in/held/second", b"pay")
    file_named(robot, "second", "delivered")
    before = hidden_fields(browser.get(f"/act/files/retry?id={number}"))
    assert "has not succeeded" in confirm(browser, f"/act/files/retry?id={number}").text
    assert file_named(robot, "first", "failed")["step"] == "duplicate"

    # This form is as a page would have had it while the file failed for another cause.
    console.put("in/held/third", b"pay")
    third = file_named(robot, "third", "failed")["id"]
    form = before | {"ids": third, "state": "failed"}
    answer = browser.post("/act/files/retry", data=form, follow_redirects=True)
    assert "third has turned out to be a duplicate" in answer.text
    assert robot.post(f"/transfers/{third}/retry", json={"if_state": "failed"}).status_code == 409
    assert list(console.tree("out/held")) == ["second"]

    page = browser.get(f"/act/files/retry?id={third}")
    assert "This sends 1 duplicate" in page.text and "Tried 1 file again" in send(console, page)
    assert sorted(console.tree("out/held")) == ["second", "third"]


def test_two_open_pages_resend_once_and_a_paused_rule_does_not_claim_to(console):
    console.put("in/plain/a", b"a")
    number = file_named(console.robot, "a", "delivered")["id"]
    address = f"/act/files/resend?id={number}"
    one, other = console.browser.get(address), console.browser.get(address)
    console.take("out/plain/a")
    assert "Resent 1 file" in send(console, one)
    console.take("out/plain/a")
    assert "a has been acted on by admin meanwhile" in send(console, other)

    console.robot.post("/rules/plain/pause")
    assert "Queued 1 file, but the rule is paused by" in confirm(console.browser, address).text
    answer = console.robot.post(f"/transfers/{number}/resend").json()
    assert (answer["is_done"], answer["waits_because"]) == (False, "the rule is paused by robot")
    assert console.tree("out/plain") == {}
    odd = {"content": rb'{"to": "\ud800"}', "headers": {"Content-Type": "application/json"}}
    assert console.robot.post(f"/transfers/{number}/resend", **odd).status_code == 400


def test_a_shared_connections_error_names_no_file_of_another_group(console):
    finance = console.api("finance", "viewer", "finance")
    for name in ("dismissal1", "dismissal2"):
        console.put(f"in/staff/{name}", b"x")
        file_named(console.robot, name, "failed")
    console.put("in/books/ledger", b"x")
    assert "Connection refused" in file_named(console.robot, "ledger", "failed")["cause"]
    wait_until(lambda: finance.get("/connections").json()[0]["last_error"])
    for path in ("/status", "/history", "/connections"):
        assert not re.search("staff|dismissal", finance.get(path).text), path


def test_a_group_reads_the_words_about_its_own_rule_unchanged(console):
    api = console.api("auditor", "operator", "auditors")
    console.put("out/audit/first", b"other")
    for name in ("first", "second"):
        console.put(f"in/audit/{name}", b"x")
        file_named(api, name)
    file_named(api, "first", "failed")
    api.post("/rules/audit/pause", json={"reason": "year end"})
    status = api.get("/status").text
    assert "another rule" not in status and "since the rule has an order" in status


def test_a_group_reads_no_other_rules_name_however_often_a_cause_has_it(console):
    view = View(console.rules_file, load(console.rules_file, needs_secrets=False), None)
    # A missed deadline lists the cause of each file that has come.
    cause = "a: the rule {0} is to take it over; b: the rule books is late; c: the rule {0} is too"
    wanted = cause.replace("the rule {0}", "another rule")
    assert view.limited_to(["finance"]).text(cause.format("staff")) == wanted


def test_no_page_shows_a_secret_from_a_variable_or_a_url(console):
    console.put("in/hooked/hooked", b"x")
    number = file_named(console.robot, "hooked", "failed")["id"]
    pages = ("/rules/hooked", "/connections", "/attention", f"/files/{number}")
    console.put("in/filed/filed", b"x")
    pages += (f"/files/{file_named(console.robot, 'filed', 'failed')['id']}",)
    shown = "".join(console.browser.get(page).raise_for_status().text for page in pages)
    for name in ("hook", "filed"):
        shown += console.robot.post(f"/connections/{name}/test").text + console.service.log
    assert set(re.findall(r"\w+-s3cret", shown)) == set()


def test_an_error_does_not_tell_whether_a_guess_is_a_secret(console):
    answer = console.api("guesser", "viewer").get("/history?rule=json://127.0.0.1:1")
    assert answer.json()["cause"] == "there is no rule or group 'json://127.0.0.1:1'"


def test_an_action_does_not_tell_whether_a_guess_is_a_secret(console):
    api, guess = console.api("prober", "operator", "finance"), "json://127.0.0.1:1"
    console.put("in/books/guessed", b"x")
    number = file_named(api, "guessed", "failed")["id"]
    api.post("/rules/books/pause", json={"reason": guess})
    file_named(api, "guessed", "failed")
    refusal = api.post(f"/transfers/{number}/skip", json={"delivered": True, "to": guess})
    status = api.get("/status").text
    api.post("/rules/books/resume")
    assert refusal.status_code == 409
    assert ("***" in refusal.text, "***" in status) == (False, False)
    assert guess not in console.service.log


def test_a_refusal_shows_no_secret_that_a_server_has_quoted():
    refusal = LoginRefused(f"530 {hide('quoted-s3cret')} is wrong")
    outcome = _outcome("resend", FileResult([], True, False, ""), [refusal])
    assert outcome.details == ["530 *** is wrong"]


def test_a_group_that_has_lost_its_rules_does_not_look_healthy(console):
    api = console.api("orphan", "viewer", "people")
    console.journal("UPDATE tokens SET rule_groups = ? WHERE name = 'orphan'", '["renamed"]')
    status = api.get("/status").json()
    assert (status["ok"], status["headline"]) == (False, "No rule is in your groups")
    assert api.get("/history").json() == api.get("/audit").json() == []


@pytest.mark.parametrize(
    ("cause", "shared"),
    [
        ("cannot write my file.csv: timed out", "timed out"),
        ("cannot write pay: bonus.csv: timed out", "timed out"),
        ("https://host:8443/in/a%20b.csv answers 401", "https://host:8443 answers 401"),
        ("cannot connect to ftp://host: refused", "cannot connect to ftp://host: refused"),
    ],
)
def test_a_connections_error_keeps_all_but_the_file(cause, shared):
    error = for_any_file(LoginRefused(cause, "remedy"), "bank")
    assert (type(error), error.remedy) == (LoginRefused, "remedy")
    assert error.cause == f"cannot use bank: {shared}"


def test_a_stop_waits_for_a_command_that_a_retry_has_started(tmp_path):
    script = "test -e fixed || exit 1; touch began; until test -e go; do sleep 0.1; done; sleep 1"
    with ConsoleProject(tmp_path) as project:
        project.rule(
            settings={"console": project.listen}, schedule="manual", after=["sh", "-c", script]
        )
        project.put("in/a", b"a")
        project.once("--rule", "job", status=1)
        service, robot = project.start(), project.api("robot", "operator")
        project.put("fixed", b"")
        assert not robot.post("/transfers/1/retry").json()["is_done"]
        wait_until((tmp_path / "began").exists)
        project.put("go", b"")
        service.stop()
        assert project.journal("SELECT state, outcome FROM transfers") == [("done", "delivered")]
