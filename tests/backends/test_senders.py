"""The clients for web APIs and mailboxes: the contract as far as it goes, and their refusals."""

import email
import email.policy
import random
import socket
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack, closing, nullcontext
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
from pydantic import ValidationError

from filemover.backends.base import Envelope, Upload
from filemover.backends.http import client
from filemover.backends.mail import MailConnection
from filemover.backends.smtp.session import session
from filemover.backends.smtp.settings import Email
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    NameTaken,
    NeedsOperator,
    ReplyLost,
    TryLater,
    Unreachable,
)
from filemover.options import Scope
from filemover.system.secrets import Vault
from filemover.testing.contract import AWKWARD_NAMES, StoreContract
from filemover.text.templates import Values
from tests.backends.client_calls import connect
from tests.servers.mail import MailServer
from tests.servers.oauth import TokenServer
from tests.servers.site import free_port
from tests.servers.web import TAKES_PUTS, Answer, Nginx, ScriptedWeb

ANN, BOB = "ann@example.com", "bob@example.com"
AWKWARD_CONTENT = b"a\nb\r\n.\r\n.dot\rFrom x\0\xff"
NOW = datetime(2027, 1, 29, tzinfo=UTC)
UNENCRYPTED = {"token_url": "http://a.test", "client_id": "a", "client_secret": "secret"}
VAULT = Vault(Path.cwd(), Path("secrets.ini"))


@pytest.fixture
def upload_to(tmp_path):
    numbers = count()

    def upload_to(path, **options):
        envelope = Envelope("0123abcd", "in", Values(NOW, path, extra={"rule": "job"}))
        scratch = lambda: tmp_path / f"scratch{next(numbers)}"  # noqa: E731
        return Upload(path, "token", scratch, envelope=envelope, **options)

    return upload_to


@pytest.fixture
def send(upload_to):
    def send(store, path="in/a.csv", content=b"1,2\n", **options):
        upload = upload_to(path, **options)
        store.stage(upload, iter([content]))
        store.publish(upload)

    return send


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def web(tmp_path, stack, monkeypatch):
    monkeypatch.setattr(client, "_not_before", {})
    return stack.enter_context(ScriptedWeb(tmp_path / "web", Answer(status=201)))


@pytest.fixture
def tokens(tmp_path, stack):
    return stack.enter_context(TokenServer(tmp_path / "tokens"))


@pytest.fixture
def mail(tmp_path, stack):
    return stack.enter_context(MailServer(tmp_path / "mail"))


def mail_settings(server, **changes):
    return Email.model_validate(server.settings | changes, context=Scope(VAULT))


def mailer(server, **options):
    scope = Scope(VAULT, email=mail_settings(server))
    return closing(MailConnection.model_validate({"to": ANN} | options, context=scope).connect())


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("nginx"), directives=TAKES_PUTS) as server:
        yield server


class TestPutContract:
    """The tests of the contract that need no listing, no removal and no lasting staged copy."""

    @pytest.fixture
    def site(self, nginx, tmp_path):
        return nginx.site(tmp_path.name)

    @pytest.fixture
    def store(self, site):
        with connect(site) as store:
            yield store

    @pytest.fixture
    def upload_to(self, site, upload_to):
        return lambda path, **options: upload_to(site.path(path), **options)

    test_taken_name = StoreContract.test_a_name_taken_meanwhile_is_not_overwritten
    test_discarding = StoreContract.test_discarding_never_touches_the_final_name
    test_cut_upload = StoreContract.test_an_upload_cut_short_is_found_by_what_was_remembered

    def test_files_arrive_whole_under_their_names_and_only_when_published(
        self, site, store, upload_to
    ):
        files = {name: name.encode() for name in (*AWKWARD_NAMES, "a#b", "new/folder/a")}
        files |= {"empty": b"", "big": random.Random(1).randbytes(3_000_000)}
        for name, content in files.items():
            upload = upload_to(name)
            store.stage(upload, iter([content]))
            assert name not in site.files()
            store.publish(upload)
            assert store.staged(upload) is None
        assert site.files() == files

    def test_replacing(self, site, store, send):
        site.put("a", b"old")
        send(store, "a", b"new", replace=True)
        assert site.files() == {"a": b"new"}


def form_of(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
    return {
        part.get_param("name", header="Content-Disposition"): (
            part.get_filename(),
            part.get_payload(decode=True),
        )
        for part in parts
    }


class TestWebApi:
    def test_a_post_goes_to_the_path_with_its_length_type_and_name(self, web, send):
        with connect(web.site(), method="post", url=web.url + "/v1?key=1") as store:
            send(store, "in/sub/é.csv", AWKWARD_CONTENT)
            send(store, "in/empty", b"")
        first, second = web.requests
        assert first[:2] == ("POST", "/v1/in?key=1")
        assert first.body == AWKWARD_CONTENT
        assert first.headers["Content-Type"] == "text/csv"
        assert first.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9.csv"
        assert first.headers["Idempotency-Key"] == "0123abcd"
        assert (second.headers["Content-Length"], second.headers["Transfer-Encoding"]) == (
            "0",
            None,
        )

    def test_a_form_has_the_file_and_the_other_fields(self, web, send):
        with connect(web.site(), form_field="file", form={"day": "{now:%F} {rule}"}) as store:
            send(store, "in/a b.csv", AWKWARD_CONTENT)
            send(store, 'in/"\r\nX: y', b"")
        first, second = map(form_of, web.requests)
        assert first == {"day": (None, b"2027-01-29 job"), "file": ("a b.csv", AWKWARD_CONTENT)}
        assert second["file"] == ("%22\\r\\nX: y", b"")

    @pytest.mark.parametrize(
        ("status", "error"),
        [
            (301, NeedsOperator),
            (302, AmbiguousReply),
            (303, AmbiguousReply),
            (307, NeedsOperator),
            (400, NeedsOperator),
            (401, LoginRefused),
            (404, NeedsOperator),
            (413, NeedsOperator),
            (429, TryLater),
            (500, AmbiguousReply),
            (503, TryLater),
            (504, AmbiguousReply),
            (None, ReplyLost),
        ],
    )
    def test_what_each_answer_means(self, web, send, status, error):
        headers = {"Location": "/login?next=1", "Content-Type": "application/json"}
        web.answer = status and Answer(b'{"error":\n"no good"}', headers, status)
        with connect(web.site(), method="POST") as store, pytest.raises(error) as caught:
            send(store)
        assert type(caught.value) is error
        assert len(web.requests) == 1
        if status == 400:
            assert caught.value.cause.endswith('400 Bad Request: {"error": "no good"}')

    def test_a_request_that_was_never_sent_is_no_doubt(self, web, send):
        url = f"http://127.0.0.1:{free_port()}"
        with connect(web.site(), method="POST", url=url) as store:
            with pytest.raises(Unreachable) as caught:
                send(store, content=b"")
            assert not isinstance(caught.value, ReplyLost)

    @pytest.mark.parametrize(("size", "error"), [(1, ReplyLost), (30_000_000, Unreachable)])
    def test_a_frozen_server_ends_the_attempt(self, web, send, stack, size, error):
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with connect(web.site(), method="POST", url=url, timeout="500ms") as store:
            with pytest.raises(Unreachable, match="no answer for") as caught:
                send(store, content=bytes(size))
            assert type(caught.value) is error

    def test_a_server_that_shows_nothing_takes_puts_and_may_refuse_a_name(self, web, send):
        statuses = iter((201, 412))
        web.answer = lambda it: Answer(status=next(statuses) if it.method == "PUT" else 405)
        with connect(web.site()) as store:
            send(store)
            with pytest.raises(NameTaken):
                send(store)

    @pytest.mark.parametrize(("others", "puts"), [(404, 0), (403, 1)])
    def test_a_name_that_alone_is_forbidden_is_taken(self, web, send, others, puts):
        web.answer = lambda it: Answer(
            status=201 if it.method == "PUT" else 403 if it.target == "/in/a.csv" else others
        )
        with connect(web.site()) as store, nullcontext() if puts else pytest.raises(NameTaken):
            send(store)
        assert [each.method for each in web.requests].count("PUT") == puts

    @pytest.mark.parametrize(
        ("method", "location", "warnings"),
        [("POST", "/in/", 1), ("PUT", "/in/", 0), ("PUT", "/login", 1)],
    )
    def test_a_check_warns_of_a_redirect(self, web, method, location, warnings):
        web.answer = Answer(headers={"Location": location}, status=302)
        with connect(web.site(), method=method) as store:
            findings = store.diagnose("in", writes=True, removes=False)
        assert [(location in it.message, it.is_error) for it in findings] == [
            (True, False)
        ] * warnings

    def test_the_whole_file_is_sent_again_after_a_pause(self, web, send):
        answers = iter((Answer(headers={"Retry-After": "1"}, status=429), Answer()))
        web.answer = lambda _: next(answers)
        with connect(web.site(), form_field="file") as store:
            send(store)
        assert web.requests[0].body == web.requests[1].body

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"method": "PATCH"}, "method"),
            ({"form": {"a": "b"}}, "needs form_field"),
            ({"form_field": "f", "form": {"a": "{seq}"}}, "seq"),
            ({"headers": {"content-length": "1"}}, "its own length"),
            ({"oauth": {"token_url": "x/token", "client_id": "a"}}, "not a web address"),
            ({"oauth": {"token_url": "https://a.test", "client_id": "a"}}, "client_secret"),
            ({"url": "https://a.test", "oauth": UNENCRYPTED}, "secret unencrypted"),
        ],
    )
    def test_options_that_cannot_work(self, web, options, message):
        with pytest.raises(ValidationError, match=message):
            web.site().connection(**options)


class TestOAuth:
    @pytest.fixture(autouse=True)
    def needs_a_token(self, web, tokens):
        web.answer = lambda it: Answer(
            b"x", status=200 if tokens.accepts(it.headers["Authorization"]) else 401
        )

    @pytest.mark.parametrize("basic_auth", [False, True])
    def test_a_token_is_kept_until_it_is_revoked(self, web, tokens, send, basic_auth):
        options = {"method": "POST", "oauth": tokens.oauth | {"basic_auth": basic_auth}}
        for _ in range(2):
            with connect(web.site(), **options) as store:
                send(store)
        assert len(tokens.requests) == 1
        assert (b"client_secret" in tokens.requests[0].body) != basic_auth
        tokens.valid.clear()
        with connect(web.site(), **options) as store:
            send(store)
        assert [each.body for each in web.requests] == [b"1,2\n"] * 4

    def test_an_expired_token_is_renewed_with_the_latest_refresh_token(self, web, tokens):
        tokens.lifetime = 0
        oauth = tokens.oauth | {"refresh_token": tokens.refresh_token}
        with connect(web.site(), oauth=oauth) as source:
            assert source.stat("a") and source.stat("b")
        assert len(tokens.requests) == len(web.requests) > 1

    @pytest.mark.parametrize(
        ("mistake", "error", "remedy"),
        [
            ({"client_secret": "not-the-secret"}, LoginRefused, "client_secret"),
            ({"scope": "other"}, LoginRefused, "scope"),
            ({"refresh_token": "old-token"}, LoginRefused, "refresh_token"),
            ({"token_url": "{}/elsewhere"}, NeedsOperator, "token_url"),
        ],
    )
    def test_a_mistake_is_named_and_nothing_is_sent(
        self, web, tokens, send, mistake, error, remedy
    ):
        oauth = tokens.oauth | {key: value.format(tokens.url) for key, value in mistake.items()}
        with connect(web.site(), method="POST", oauth=oauth) as store:
            with pytest.raises(error) as caught:
                send(store, content=b"")
            assert remedy in caught.value.remedy
            assert "not-the-secret" not in caught.value.cause
        assert web.requests == []

    def test_a_provider_that_hangs_up_puts_no_file_in_doubt(self, web, tokens, send):
        tokens.answer = None
        with connect(web.site(), method="POST", oauth=tokens.oauth) as store:
            with pytest.raises(Unreachable, match="cannot get a token") as caught:
                send(store, content=b"")
            assert not isinstance(caught.value, ReplyLost)

    def test_the_mail_server_takes_a_token_and_a_refused_one_is_not_kept(self, tokens, tmp_path):
        with MailServer(tmp_path / "mail", tokens=tokens) as server:
            with session(mail_settings(server)):
                tokens.valid.clear()
            with pytest.raises(LoginRefused) as caught, session(mail_settings(server)):
                pass
            assert "oauth.scope" in caught.value.remedy
            with session(mail_settings(server)):
                assert server.logins == [True, False, True]
            with pytest.raises(ValidationError, match="takes the place of password"):
                mail_settings(server, password="x")


class TestMail:
    def test_a_wrong_password_is_tried_once(self, mail):
        with pytest.raises(LoginRefused), session(mail_settings(mail, password="wrong")):
            pass
        assert mail.logins == [False]

    def test_a_login_that_is_missing_or_cannot_work_is_explained(self, mail, send, tmp_path):
        with pytest.raises(ValidationError, match="secret unencrypted"):
            mail_settings(mail, password=None, oauth=UNENCRYPTED)
        mail.refusals[ANN] = "554 5.7.1 Relay access denied"
        with mailer(mail) as store, pytest.raises(NeedsOperator) as caught:
            send(store)
        assert "has a login that may send there" in caught.value.remedy

    def test_names_stay_text_and_content_stays_bytes(self, mail, send):
        names = [*AWKWARD_NAMES, "a.txt", "a.eml", "attachment", "é" * 120]
        files = [(name, AWKWARD_CONTENT * number) for number, name in enumerate(names)]
        with mailer(mail, to=[ANN, BOB, ANN.upper()], subject="{rule}: {name}") as store:
            for name, content in files:
                send(store, name, content)
            assert mail.attachments(BOB) == files
            assert [each["Subject"] for each in mail.messages] == [f"job: {it}" for it in names]
            assert len(mail.messages[0].recipients) == 2
            for name in ("a\r\nBcc: eve@example.com", "=?utf-8?q?a=0D=0ABcc:_eve?=", "caf\udce9"):
                send(store, name)
                assert mail.messages[-1].keys() == mail.messages[0].keys()

    def test_a_file_over_either_limit_is_refused_before_it_is_sent(self, tmp_path, send):
        with (
            MailServer(tmp_path / "mail", size_limit=10_000) as server,
            mailer(server, max_size="9kB") as store,
        ):
            for options in ({"size": 9001}, {}):
                with pytest.raises(NeedsOperator, match=r"max_size, 9\.0kB"):
                    send(store, content=bytes(9001), **options)
            with pytest.raises(NeedsOperator, match=r"the mail server takes 10\.0kB"):
                send(store, content=bytes(9000))
            send(store, content=bytes(6000))
            assert len(server.messages) == 1

    def test_a_large_file_is_not_held_in_memory(self, mail, upload_to, monkeypatch):
        with mailer(mail) as store:
            upload, sent = upload_to("a"), []
            store.stage(upload, iter([bytes(1_000_000)] * 20))
            plain = store._smtp.send
            monkeypatch.setattr(
                store._smtp,
                "send",
                lambda piece: sent.append(len(piece)) if len(piece) > 9999 else plain(piece),
            )
            tracemalloc.start()
            store.publish(upload)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert sum(sent) > 27_000_000
        assert peak < 2_000_000

    @pytest.mark.parametrize(
        ("habit", "value", "error"),
        [
            ("hangs_up", True, ReplyLost),
            ("stalls", True, ReplyLost),
            ("banned_word", "attached", NeedsOperator),
            ("refusals", {ANN: "450 Later"}, TryLater),
            ("refusals", {ANN: "550 Unknown"}, NeedsOperator),
        ],
    )
    def test_only_a_message_without_an_answer_is_in_doubt(self, mail, send, habit, value, error):
        setattr(mail, habit, value)
        with mailer(mail, timeout="2s" if habit == "stalls" else "30s") as store:
            with pytest.raises(error) as caught:
                send(store)
            assert isinstance(caught.value, ReplyLost) == (error is ReplyLost)
        mail.stalls = False


def test_the_libraries_are_loaded_only_to_send(tmp_path):
    (tmp_path / "rules.yaml").write_text("""
        settings:
          email:
            {host: a.test, from: a@a.test,
             oauth: {token_url: "https://a.test", client_id: a, client_secret: b}}
        connections: {people: {type: mail, to: b@a.test}}
        rules: {job: {from: in, to: "people:"}}
    """)
    code = (
        "import sys, pathlib, filemover.cli.main, filemover.config.loader as loader;"
        "loader.load(pathlib.Path('rules.yaml'));"
        "print({'smtplib', 'httpx', 'email.mime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"set()\n"
