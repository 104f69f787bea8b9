"""Recipients, mail servers and webhooks, working and not."""

import socket
import time

import pytest

from filemover.config.loader import load
from filemover.config.problems import RulesError
from tests.servers.mail import MailServer
from tests.servers.webhook import Webhook

OPS = "ops@example.com"
EMAIL = {"host": "127.0.0.1", "from": "filemover@example.com"}


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


def prepare(project, email, recipients=OPS):
    project.rule(settings={"email": email} if email else {}, notify={"success": recipients})
    project.put("in/a.csv", b"1")


@pytest.mark.parametrize(
    ("email", "recipient", "message"),
    [
        (None, OPS, "give settings.email a host and a from"),
        (EMAIL, "ops", "neither an email address nor an Apprise URL"),
        (EMAIL, "ops@example..com", "is not an email address"),
        (EMAIL, "a@example.com, b@example.com", "several addresses"),
        (EMAIL, "json:/me:t0ken@127.0.0.1", "neither an email address nor an Apprise URL"),
        (None, "slak://t0ken", "did you mean 'slack'?"),
        (None, "https://127.0.0.1/t0ken", "a plain webhook is jsons://"),
        (None, "tgram://t0ken", "cannot use this tgram:// URL"),
        (None, "${env:NO_SUCH_PAGER}", "NO_SUCH_PAGER is not set"),
        (EMAIL | {"from": "filemover"}, [], "is not an email address"),
        (EMAIL | {"host": "127.0.0.1:25"}, [], "without the port"),
        (EMAIL | {"user": "me"}, [], "needs both user and password"),
    ],
)
def test_mistakes_are_errors_at_load(project, email, recipient, message):
    prepare(project, email, recipient)
    with pytest.raises(RulesError) as caught:
        load(project.rules_file)
    assert message in str(caught.value) and "t0ken" not in str(caught.value)


def test_reading_the_journal_needs_no_recipients_secrets(project):
    prepare(project, EMAIL | {"host": "${file:absent}"}, [OPS, "${secret:pager.url}"])
    assert len(load(project.rules_file, needs_secrets=False).rules["job"].notify.success) == 2


@pytest.mark.parametrize("tls", ["explicit", "implicit", "none"])
def test_each_kind_of_tls_works_without_apprise(project, tmp_path, monkeypatch, tls):
    with MailServer(tmp_path / "mail", tls=tls) as mail:
        prepare(project, mail.settings | {"from": "Zoë <fm@example.com>"})
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        log = project.once()
    assert [each["From"] for each in mail.messages] == ["Zoë <fm@example.com>"]
    assert "smtplib" in log and "apprise" not in log


@pytest.mark.parametrize(
    ("tls", "changes", "status", "message"),
    [
        ("explicit", {}, 0, "ok      email: 127.0.0.1"),
        ("explicit", {"password": "wr0ng-one"}, 1, "refused the login"),
        ("explicit", {"ca_file": None}, 1, "is not trusted"),
        ("implicit", {"ca_file": None}, 1, "is not trusted"),
        ("none", {"tls": "explicit"}, 1, "does not offer TLS"),
    ],
)
def test_check_tries_the_login_and_sends_nothing(project, tmp_path, tls, changes, status, message):
    with MailServer(tmp_path / "mail", tls=tls) as mail:
        prepare(project, {key: value for key, value in (mail.settings | changes).items() if value})
        output = project.run("check", "--connect", status=status).stdout
    assert message in output and "wr0ng-one" not in output
    assert not mail.messages and any(mail.logins) == (status == 0)


def test_a_bad_recipient_holds_no_other_and_is_tried_again(project, mail):
    everyone = [f"{name}@example.com" for name in "abc"]
    mail.refusals = dict.fromkeys(everyone[:2], "550 no such user")
    prepare(project, mail.settings, everyone)
    assert "550 no such user" in project.once()
    assert [each["To"] for each in mail.messages] == everyone[2:]
    mail.refusals = {}
    project.once()
    assert sorted(each["To"] for each in mail.messages) == everyone
    assert mail.logins == [True, True]


def test_a_refused_login_is_not_soon_tried_again(project, mail):
    prepare(project, mail.settings | {"password": "wr0ng-one"})
    before = time.time()
    assert "refused the login" in project.once()
    [(due,)] = project.journal("SELECT due FROM outbox")
    assert (mail.logins, due >= before + 900) == ([False], True)


def test_the_service_tries_a_dead_server_again(project, mail):
    mail.stop()
    prepare(project, mail.settings)
    service = project.start()
    service.wait_for("notice_failed")
    mail.start()
    service.wait_for("notified")
    service.stop()
    assert len(mail.messages) == 1 and "Connection refused" in service.log


def test_a_server_that_never_greets_holds_neither_files_nor_webhooks(project, webhook):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        email = EMAIL | {"port": silent.getsockname()[1], "timeout": "1h"}
        prepare(project, email, [OPS, webhook.url])
        service = project.start()
        webhook.wait_for(1)
        project.put("in/b.csv", b"2")
        service.wait_for(" delivered id=", 2)
        service.kill()

        prepare(project, email | {"timeout": "200ms"})
        assert "timed out" in project.once()


def test_a_webhook_that_never_answers_does_not_hold_the_exit(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        prepare(project, None, f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=3600")
        service = project.start()
        silent.settimeout(30)
        with silent.accept()[0]:
            service.stop()


def write_eight_failing_rules(project, mail):
    rules = {f"r{number}": {"from": f"absent{number}", "to": "out"} for number in range(8)}
    defaults = {"notify": {"failure": OPS}, "retries": 0}
    settings = {"email": mail.settings}
    project.write_rules({"settings": settings, "defaults": defaults, "rules": rules})


def test_many_rules_make_one_message(project, mail):
    write_eight_failing_rules(project, mail)
    project.once(status=1)
    (message,) = mail.messages
    assert message["Subject"] == "filemover: 8 notices, 8 of failures"
    assert all(f"filemover r{number}: scan failed" in message.get_content() for number in range(8))


def test_a_url_is_secret_and_may_be_rotated(project, webhook):
    project.put("url", f"{webhook.url}/0ld-t0ken".encode())
    prepare(project, None, "${file:url}")
    webhook.status = 500
    service = project.start()
    service.wait_for("answered with status 500")
    project.put("url", f"{webhook.url}/new-t0ken".encode())
    webhook.status = 200
    service.wait_for("notified to=json://***")
    service.stop()
    assert webhook.posts[-1]["path"] == "/hook/new-t0ken"
    assert webhook.posts[-1]["title"] == "filemover job: 1 file delivered"
    assert "t0ken" not in service.log
    assert b"t0ken" not in b"".join(project.tree(".filemover").values())


def test_names_stay_text_in_chat(project, webhook):
    prepare(project, None, [f"{webhook.url}/{each}?format={each}" for each in ("text", "html")])
    project.put("in/<b>@everyone <!channel> [a](b).csv", b"1")
    project.once()
    bodies = {post["path"].rpartition("/")[2]: post["message"] for post in webhook.posts}
    assert "<b>@everyone <!channel> [a](b).csv" in bodies["text"].replace("\u200b", "")
    assert not any(each in bodies["text"] for each in ("@everyone", "<!channel>", "]("))
    assert "&lt;b&gt;" in bodies["html"]


def put_long_names(project):
    for number in range(10):
        project.put(f"in/{number}{'n' * 100}", b"1")


def test_a_notice_that_a_webhook_finds_too_long_is_cut(project, webhook):
    webhook.longest = 2000
    prepare(project, None, webhook.url)
    put_long_names(project)
    assert "notice_failed" not in project.once()
    (post,) = webhook.posts
    assert post["message"].startswith("11 files delivered") and "[cut; see" in post["message"]
    assert len(post["message"]) > 1500


def test_a_notice_is_split_for_a_service_whose_limit_is_known(project, webhook):
    prepare(project, None, f"mmost://127.0.0.1:{webhook.server_port}/t0ken")
    webhook.longest = 4000
    for number in range(10):
        project.put(f"in/{number}{'n' * 240}", b"1")
    assert "notice_failed" not in project.once()
    text = "".join(post["text"] for post in webhook.posts)
    assert len(webhook.posts) == 2 and "[cut" not in text and "From filemover job on" in text


@pytest.mark.parametrize(("status", "runs"), [(400, 1), (500, 2)])
def test_a_message_that_a_service_refuses_blocks_no_other(project, webhook, status, runs):
    webhook.refusals = {"a.csv": status}
    prepare(project, None, webhook.url)
    assert f"status {status}" in project.once()
    project.put("in/b.csv", b"2")
    for _ in range(runs):
        project.once()
    assert ["b.csv" in post["message"] for post in webhook.posts] == [True]
    webhook.refusals = {}
    project.once()
    assert ["a.csv" in post["message"] for post in webhook.posts] == [False, True]


def test_a_refused_mail_takes_no_other_with_it(project, mail):
    mail.banned_word = "Rule:    r0"
    write_eight_failing_rules(project, mail)
    assert "554 5.7.1" in project.once(status=1)
    subjects = sorted(each["Subject"] for each in mail.messages)
    assert subjects == [f"filemover r{number}: scan failed" for number in range(1, 8)]


def test_what_waits_for_a_corrected_recipient_reaches_the_new_one_alone(project, mail):
    def notify(success, failure):
        lists = {"success": success, "failure": failure}
        project.rule(settings={"email": mail.settings}, notify=lists, empty="fail")

    typos = ["bos@example.com", "opz@example.com", "opx@example.com"]
    mail.refusals = dict.fromkeys(typos, "550 no such user")
    notify([typos[0], "clerk@example.com"], typos[1:])
    project.put("in/a.csv", b"1")
    project.put("in/empty.csv", b"")
    project.once(status=1)
    notify(["boss@example.com", "clerk@example.com"], OPS)
    project.once(status=1)
    assert sorted((each["To"], each["Subject"]) for each in mail.messages) == [
        ("boss@example.com", "filemover job: 1 file delivered"),
        ("clerk@example.com", "filemover job: 1 file delivered"),
        (OPS, "filemover job: 1 file failed"),
    ]
    assert not project.journal("SELECT 1 FROM outbox")
