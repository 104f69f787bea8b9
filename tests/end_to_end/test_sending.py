"""Rules that deliver to a web server or by mail."""

import os
from collections import Counter
from contextlib import ExitStack
from itertools import count, product

import pytest

from filemover.config.loader import load
from filemover.config.problems import RulesError
from tests.harness import Project
from tests.promises import fault_injection
from tests.promises.test_secrets import MARK, READERS, Planter
from tests.servers.mail import MailServer
from tests.servers.oauth import TokenServer
from tests.servers.web import TAKES_PUTS, Answer, Nginx, ScriptedWeb

ANN, BOB, EVE = (f"{name}@example.com" for name in ("ann", "bob", "eve"))
THOROUGH = "FILEMOVER_TEST_THOROUGH" in os.environ


@pytest.fixture
def start(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda kind, *arguments, **options: stack.enter_context(
            kind(tmp_path_factory.mktemp("far"), *arguments, **options)
        )


def write_rule(project, connections, email=None, **keys):
    rule = {"from": "in", "settle": "0s", "retries": 0, "remove_source": True} | keys
    settings = {"email": email} if email else {}
    project.write_rules({"settings": settings, "connections": connections, "rules": {"job": rule}})


def run(project, *arguments, status=0):
    result = fault_injection.run(project.folder, *arguments)
    assert result.status == status, result.log
    return result.log


def test_puts_to_nginx_follow_if_exists(project, start):
    server = start(Nginx, directives=TAKES_PUTS)
    site = server.site()
    site.put("drop/theirs", b"theirs")
    site.put("drop/same", b"same")
    for name, content in {"theirs": b"ours", "same": b"same", "sub/new": b"new"}.items():
        project.put(f"in/{name}", content)
    write_rule(project, {"web": site.options}, to="web:drop", recursive=True)
    assert "writing was not tried" in run(project, "check", "--connect")
    assert "PUT" not in server.access_log.read_text()
    assert "exists, with other content" in run(project, "once", status=1)
    delivered = {"drop/theirs": b"theirs", "drop/same": b"same", "drop/sub/new": b"new"}
    assert (site.files(), project.tree("in")) == (delivered, {"theirs": b"ours"})
    to = {"path": "web:drop", "if_exists": "replace", "marker": "{name}.ok"}
    write_rule(project, {"web": site.options}, to=to)
    run(project, "retry", "--rule", "job")
    assert site.files() == delivered | {"drop/theirs": b"ours", "drop/theirs.ok": b""}


def test_a_post_is_repeated_only_if_it_was_declined_or_an_operator_says_so(project, start):
    web = start(ScriptedWeb, Answer(status=503))
    project.put("in/a", b"x")
    keys = {"to": "api:reports", "remove_source": False}
    write_rule(project, {"api": web.options | {"method": "POST"}}, **keys)
    run(project, "once", status=1)
    web.answer = Answer(headers={"Location": "/thanks"}, status=302)
    assert "no delivery" in run(project, "retry", "1", status=1)
    assert "in_doubt" in run(project, "once", status=1)
    assert len(web.requests) == 2
    web.answer = None
    run(project, "retry", "1", status=1)
    assert "in_doubt" in run(project, "once", status=1)
    assert len(web.requests) == 3
    web.answer = Answer(status=202)
    run(project, "retry", "1")
    run(project, "resend", "1")
    assert {each[:2] for each in web.requests} == {("POST", "/reports")}
    keys = Counter(each.headers["Idempotency-Key"] for each in web.requests)
    assert list(keys.values()) == [4, 1]


def test_a_refused_recipient_is_tried_again_alone(project, start):
    mail = start(MailServer)
    mail.refusals = {BOB: "450 Mailbox busy", EVE: "550 No such user"}
    project.put("in/a.csv", b"1\n")
    people = {"type": "mail", "to": [ANN, BOB, EVE]}
    to = {"path": "people:", "marker": "{name}.ok"}
    write_rule(project, {"people": people}, mail.settings, to=to)
    assert f"refuses {EVE}: 550" in run(project, "check", "--connect", status=1)
    assert mail.messages == []
    assert f"{EVE} (550 No such user)" in run(project, "once", status=1)
    del mail.refusals[BOB]
    run(project, "skip", "1")
    run(project, "retry", "1", status=1)
    assert project.tree("in") == {"a.csv": b"1\n"}
    write_rule(project, {"people": people | {"to": [ANN, BOB]}}, mail.settings, to=to)
    run(project, "retry", "1")
    assert [each.recipients for each in mail.messages] == [[ANN], [BOB], [ANN, BOB]]
    assert [each["Subject"] for each in mail.messages] == ["a.csv", "a.csv", "a.csv.ok"]
    assert mail.attachments(BOB) == [("a.csv", b"1\n"), ("a.csv.ok", b"")]
    assert project.tree("in") == {}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"to": {"path": "put:", "keep_for": "1d"}}, "cannot be removed again"),
        ({"to": {"path": "people:", "keep_last": 1}}, "cannot be removed again"),
        ({"to": {"path": "post:", "clear": True}, "schedule": "manual"}, "cannot be removed again"),
        ({"to": {"path": "put:", "verify": "md5"}}, "no staged copy"),
        ({"to": {"path": "post:", "if_exists": "rename"}}, "no name is ever taken"),
        ({"to": {"path": "put:", "atomic": False}}, "always appear whole"),
        ({"to": {"path": "put:", "staging": "tmp"}}, "no temporary name"),
        ({"to": {"path": "people:", "preserve_mtime": True}}, "time cannot be set"),
        ({"to": "people:inbox"}, "mail has no folders"),
        ({"archive": {"path": "put:old"}}, "put the archive elsewhere"),
        ({"to": "out", "quarantine": "people:"}, "put the quarantine elsewhere"),
        ({"from": "people:", "to": "out", "remove_source": False}, "can only be sent"),
        ({"from": "post:a", "to": "out", "remove_source": False}, "can only be sent"),
        ({"to": "people:", "email": None}, "needs a mail server"),
    ],
)
def test_keys_that_cannot_work_are_refused(project, keys, message):
    web = {"type": "http", "url": "http://127.0.0.1:1"}
    connections = {"put": web, "post": web | {"method": "POST"}}
    connections["people"] = {"type": "mail", "to": ANN}
    write_rule(project, connections, **{"email": {"host": "127.0.0.1", "from": BOB}} | keys)
    with pytest.raises(RulesError, match=message):
        load(project.rules_file)


class Receiver:
    """One kind of destination, and how often each of its recipients has got the file."""

    def __init__(self, kind, start):
        self.kind, self.email = kind, None
        if kind == "mail":
            self.server = start(MailServer, tls="none", password=None)
            self.options, self.email = {"type": "mail", "to": [ANN, BOB]}, self.server.settings
        else:
            self.server = start(ScriptedWeb, lambda it: Answer(status=201 if it.body else 404))
            # A short ca_file spares each run the loading of this machine's authorities.
            ca_file = str(self.server.certificate.ca_file)
            self.options = self.server.options | {"method": kind, "ca_file": ca_file}

    def reset(self):
        if self.kind == "mail":
            self.server.messages, self.server.refusals = [], {BOB: "450 Mailbox busy"}
        else:
            self.server.requests = []

    def received(self):
        if self.kind == "mail":
            return [self.server.attachments(each).count(("a", b"whole")) for each in (ANN, BOB)]
        return [sum(each.body == b"whole" for each in self.server.requests)]


def fail_each_operation(receiver, way, new_project):
    """Fail the Nth operation of a run for every N, and recover as a truthful operator would."""
    for number in count(1):
        project = new_project()
        before = sum(receiver.received())
        runs = [fault_injection.run(project.folder, "once", way=way, at=number)]
        if not runs[0].had_fault:
            break
        has_arrived = sum(receiver.received()) > before
        receiver.server.refusals = {}
        while runs[-1].status:
            assert len(runs) < 5 and (project.tree("in") or min(receiver.received())), runs
            verdict = ["skip", "--delivered", "1"] if has_arrived else ["retry", "1"]
            command = verdict if "in_doubt id=1" in runs[-1].log else ["once"]
            runs.append(fault_injection.run(project.folder, *command))
        assert (set(receiver.received()), project.tree("in")) == ({1}, {}), runs
    assert number > 12, "the injector no longer sees the operations"


def cases(*usual):
    every = product(("mail", "mail again", "POST", "PUT"), fault_injection.WAYS)
    return list(every) if THOROUGH else usual


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("kind", "way"), cases(("mail", "death"), ("POST", "lost reply")))
def test_no_failure_loses_a_file_or_sends_it_twice(start, tmp_path_factory, kind, way):
    """Mail is at first refused for one of two recipients. "mail again" fails the second try."""
    receiver = Receiver(kind.split()[0], start)

    def new_project():
        project = Project(tmp_path_factory.mktemp("trial"))
        project.put("in/a", b"whole")
        write_rule(project, {"far": receiver.options}, receiver.email, to="far:")
        receiver.reset()
        if kind == "mail again":
            run(project, "once", status=1)
            receiver.server.refusals = {}
        return project

    fail_each_operation(receiver, way, new_project)


def test_no_secret_or_token_is_shown(project, start):
    plant = Planter(project, "env")
    tokens = start(TokenServer, secret=f"{MARK}-client", prefix=f"{MARK}-")
    mail = start(MailServer, tokens=tokens)
    mail.refusals[ANN] = "550 No such user"

    def echo(request):
        text = f"{request.headers['Authorization']} {request.target}".encode()
        return Answer(text, {"Content-Type": "text/plain"}, 400)

    post = start(ScriptedWeb, echo).options | {"method": "POST"}
    good = tokens.oauth | {"client_secret": plant("client")}
    connections = {
        "echo": post | {"oauth": good, "url": f"{post['url']}?key={MARK}"},
        "secret": post
        | {"oauth": good | {"client_secret": plant("wrong")}, "url": post["url"] + "/2"},
        "refresh": post
        | {"oauth": good | {"refresh_token": plant("old")}, "url": post["url"] + "/3"},
        "people": {"type": "mail", "to": ANN},
    }
    project.put("in/a", b"x")
    keys = {"to": [f"{name}:" for name in connections], "notify": {"failure": BOB}}
    write_rule(project, connections, mail.settings | {"oauth": good}, **keys)
    log = plant.run("once")
    assert all(word in log for word in ("Bearer ***", "invalid_client", "invalid_grant", "550"))
    for arguments in READERS:
        plant.run(*arguments)
    (notice,) = mail.messages
    plant.shown["mail"] = notice.get_content()
    assert plant.leaks() == ""


def test_a_renamed_or_removed_connection_does_not_mail_anyone_twice(project, start):
    mail = start(MailServer, tls="none", password=None)
    mail.refusals = {BOB: "450 Mailbox busy"}
    project.put("in/a", b"x")
    for name in ("old", "new"):
        people = {name: {"type": "mail", "to": [ANN, BOB]}}
        write_rule(project, people, mail.settings, to=[f"{name}:", "out"])
        assert "leftover" not in run(project, "once", status=1)
    assert [each.recipients for each in mail.messages] == [[ANN]]
    write_rule(project, {}, to="out")
    run(project, "once")
    assert (project.tree("in"), project.tree("out")) == ({}, {"a": b"x"})


def test_a_connections_name_without_its_colon_gets_a_warning(project):
    people, email = {"type": "mail", "to": ANN}, {"host": "127.0.0.1", "from": BOB}
    write_rule(project, {"people": people}, email, to="people")
    assert 'for the connection, write "people:"' in run(project, "check")
