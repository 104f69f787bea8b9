"""What `app` gives a console: overview, problems, volume, progress, connections and rules."""

import json
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from filemover.app.actions import Request
from filemover.app.arguments import Unknown, Usage
from filemover.app.audit import AuditFilter, find_audit
from filemover.app.connections import find_connections, try_connection
from filemover.app.expiry import find_expiries
from filemover.app.history import HistoryFilter, find_transfers, one_transfer
from filemover.app.overview import overview
from filemover.app.problems import files_of_problem, find_problems
from filemover.app.progress import in_progress
from filemover.app.rule_details import describe_rule
from filemover.app.run_now import request_run
from filemover.app.status import StatusQuery
from filemover.app.view import View, open_view
from filemover.app.volume import days_by_rule, volume
from filemover.config.loader import load
from filemover.engine.engine import Engine
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from tests.end_to_end.forked_commands import (
    block,
    history,
    id_of,
    kill_once,
    numbered,
    once,
    put_all,
    run,
    service,
    started,
    unblock,
)
from tests.servers import postgres
from tests.servers.site import free_port, wait_until

ANN = Actor("ann", "console", "10.0.0.5", "asked")


@contextmanager
def opened(project):
    """Yield a view and an engine, as a console in a process of its own would have them."""
    rulebook = load(project.rules_file)
    with (
        closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal,
        closing(Engine(rulebook, journal)) as engine,
    ):
        yield View(rulebook.path, rulebook, journal), engine


def dead(kind):
    port = free_port()
    if kind == "s3":
        return {"type": "s3", "bucket": "lake", "endpoint_url": f"http://127.0.0.1:{port}"}
    return {"type": kind, "host": "127.0.0.1", "port": port, "user": "me", "password": "hunter2"}


@pytest.mark.parametrize("kind", ["sftp", "s3"])
def test_a_dead_server_is_one_problem_and_so_are_taken_names(project, kind):
    rules = {
        "push": {"from": "in", "to": "bank:in", "match": "*.pay"},
        "also": {"from": "in", "to": "bank:more", "match": "*.ach"},
        "pull": {"from": "bank:out", "to": "got"},
        "copy": {"from": "in", "to": "out", "match": "*.csv"},
    }
    defaults = {"settle": "0s", "retries": 0}
    project.write_rules({"connections": {"bank": dead(kind)}, "defaults": defaults, "rules": rules})
    for name in ("1.pay", "2.pay", "3.ach", "June report.csv", "july.csv"):
        project.put(f"in/{name}", b"new")
        project.put(f"out/{name}", b"old")
    once(project, status=1)

    with open_view(project.rules_file) as view:
        down, taken = find_problems(view, limit=2)
        assert (down.connection, down.files, down.size, len(down.first)) == ("bank", 3, 9, 2)
        effects = {(it.rule, it.files, it.whole_rule) for it in down.rules}
        assert effects == {("push", 2, False), ("also", 1, False), ("pull", 0, True)}
        assert down.remedy and down.since and (taken.connection, taken.files) == (None, 2)
        assert len(files_of_problem(view, down.key)) == 3
        assert len(files_of_problem(view, down.key, ["also"])) == 1
        assert overview(view).headline == "filemover is not running; 5 files failed, 1 rule failing"
    text = run(project, "status", status=1)
    assert text.count(down.remedy) == 1 and "3 rules: failed" in text
    assert "filemover retry --rule copy," in text


def test_status_says_what_to_ask_about_a_file_in_doubt_and_shows_a_pause(project):
    project.rule()
    project.put("in/a.csv", b"pay")
    kill_once(project, "after", "publish")
    project.take("out/a.csv")
    once(project, status=1)
    question = (
        f"Have you received {project.path('out/a.csv')} (3B, MD5 {history(project)[0]['md5']})"
    )
    assert question in run(project, "status", status=1) and question in run(project, "history")

    run(project, "pause", "job", "--reason", "maintenance")
    run(project, "retry", 1, status=None)
    (rule,) = json.loads(run(project, "status", "--json"))["rules"]
    assert (rule["state"], rule["unfinished"][0]["reason"]) == ("paused", "paused")
    assert "(maintenance); to end the pause: filemover resume job" in run(project, "status")


@pytest.fixture
def two_groups(project):
    """Transfer 1 is `ours`, and its removal waits for `theirs`, which has failed."""
    project.write_rules({
        "connections": {"secretbank": dead("ftp")},
        "defaults": {"settle": 0, "retries": 0, "from": "in", "match": "*", "remove_source": True},
        "rules": {
            "ours": {"to": ["out", "copy"], "group": "sales"},
            "theirs": {"to": "secretbank:in", "group": "payroll"},
        },
    })  # fmt: skip
    project.put("in/a", b"12345")
    once(project, "ours")
    run(project, "once", "theirs", "--reason", "theirs", status=1)
    return project


def test_a_group_sees_nothing_of_the_other_rules(two_groups):
    def everything(view):
        parts = [overview(view), StatusQuery(view, 5).run(), *find_problems(view), *volume(view)]
        parts += [*find_transfers(view, HistoryFilter()), *find_audit(view, AuditFilter())]
        return str([*map(asdict, [*parts, *find_connections(view)]), days_by_rule(view)])

    with opened(two_groups) as (whole, engine):
        view = whole.limited_to(["sales"])
        assert "the rule theirs" in everything(whole) and "secretbank" in everything(whole)
        assert "another rule" in (seen := everything(view))
        assert "theirs" not in seen and "secretbank" not in seen
        assert (overview(view).headline, overview(view).problems) == ("All is well", 0)
        assert overview(whole.limited_to([])).rules == []

        def skip(ids, names):
            Request(engine, ids, names, ANN, pytest.fail, groups=["sales"]).to_skip()

        for attempt in (
            lambda: one_transfer(view, 2),
            lambda: describe_rule(view, "their"),
            lambda: files_of_problem(view, find_problems(whole)[0].key),
            lambda: try_connection(view, engine.journal, "secretban", ANN),
            lambda: request_run(view, engine.journal, "their", ANN),
            lambda: skip([2], None),
            lambda: skip([3], None),
            lambda: skip(None, ["their"]),
        ):
            with pytest.raises(Unknown) as refusal:
                attempt()
            said = refusal.value.cause + refusal.value.remedy
            assert not any(word in said for word in ("theirs", "secretbank", "nearest", "--"))


def test_the_console_resends_only_to_a_destination_and_need_not_wait(two_groups):
    two_groups.take("out/a")
    two_groups.take("copy/a")
    with opened(two_groups) as (view, engine):
        request = Request(engine, [1], None, ANN, pytest.fail, wait=0)
        for place in (two_groups.path("other"), "nowhere:x"):
            with pytest.raises(Usage, match="not a destination") as refusal:
                request.resend(request.to_resend(None), place)
            assert "secretbank" not in refusal.value.remedy
        request.resend(request.to_resend(None), two_groups.path("copy"))
        wait_until(lambda: not engine.requested_work)
        assert request.ok and (two_groups.tree("out"), two_groups.tree("copy")) == (
            {},
            {"a": b"12345"},
        )
        assert one_transfer(view, *request.ids).resend_reason == "asked"

        refusals = []
        stale = Request(engine, [2], None, ANN, refusals.append, state="in_doubt")
        stale.skip(stale.to_skip())
        assert len(refusals) == 1 and one_transfer(view, 2).state == "failed"

        days = days_by_rule(view)
        totals = {
            rule: [
                sum(getattr(it, key) for it in days[rule]) for key in ("files", "size", "failures")
            ]
            for rule in days
        }
        assert totals == {"ours": [2, 10, 0], "theirs": [0, 0, 1]} and len(days["ours"]) == 30
        assert sum(each.size for each in volume(view, "hour", 2)) == 10


@pytest.mark.parametrize(
    ("schedule", "is_shared"), [("manual", False), ("0 0 29 2 *", False), ("0 0 29 2 *", True)]
)
def test_another_process_has_the_service_run_a_rule_now(project, schedule, is_shared):
    if is_shared:
        project.database = postgres.new_schema()
    project.rule(
        schedule=schedule, settings={"shared_folders": project.path()} if is_shared else {}
    )
    with service(project), opened(project) as (view, engine):
        for name in ("a", "b"):
            project.put(f"in/{name}", b"x")
            request_run(view, engine.journal, "job", ANN)
            wait_until((project.folder / "out" / name).exists)
        assert [(it.action, it.user) for it in find_audit(view, AuditFilter())] == [
            ("run", "ann")
        ] * 2


def test_a_run_is_refused_with_the_reason(project):
    project.rule()
    once(project)
    with open_view(project.rules_file) as view:
        with pytest.raises(Usage, match="not running"):
            request_run(view, view.tables, "job", ANN)
        run(project, "pause", "job")
        with pytest.raises(Usage, match="is paused by"):
            request_run(view, view.tables, "job", ANN)


def test_connections_show_their_last_success_and_error(project, site_of):
    site = site_of("sftp")
    site.put("in/.keep", b"")
    project.write_rules({
        "settings": {"console": f"127.0.0.1:{free_port()}"},
        "connections": {"up": site.options, "down": dead("sftp"), "spare": dead("ftp")},
        "rules": {
            "good": {"from": site.location("up", "in"), "to": "a"},
            "bad": {"from": "down:in", "to": "b"},
        },
    })  # fmt: skip
    with service(project), opened(project) as (view, engine):
        wait_until(
            lambda: [it.state for it in find_connections(view)] == ["ok", "failing", "unused"]
        )
        up, down, _ = find_connections(view)
        assert (up.type, up.rules, up.sessions, up.last_error) == ("sftp", ["good"], 1, None)
        assert up.last_success and "cannot connect" in down.last_error.cause
        for name, level in (("up", "ok"), ("down", "error")):
            assert {it.level for it in try_connection(view, engine.journal, name, ANN)} == {level}
        assert [it.subject for it in find_audit(view, AuditFilter(actions=["test"]))] == [
            "down",
            "up",
        ]


def test_a_large_file_shows_its_progress_until_its_worker_dies(project, site_of):
    site = site_of("sftp")
    project.write_rules({
        "connections": {"slow": site.options | {"bandwidth": "200kB"}},
        "rules": {"job": {"from": "in", "to": site.location("slow", "out"), "settle": "0s"}},
    })  # fmt: skip
    project.put("in/big", bytes(20 * 2**20))
    with opened(project) as (view, _), started(project, "once") as command:
        (it,) = wait_until(
            lambda: [each for each in in_progress(view) if "sending" in each.activity]
        )
        assert (it.file, it.size) == ("big", 20 * 2**20) and 0 < it.done < it.size
        assert in_progress(view.limited_to(["other"])) == []
        command.kill()
        wait_until(lambda: not in_progress(view))


def test_a_rules_text_has_no_secret(project, monkeypatch):
    monkeypatch.setenv("KEY", "from-the-environment")
    project.rule(
        schedule="0 6 * * *",
        steps=[{"zip": {"password": "hush-1"}}, {"pipe": "cat --key hush-2"}],
        to={"path": "out", "steps": [{"pipe": {"run": ["cat", "hush-3"], "env": {"A": "hush-4"}}}]},
        before=["true", "hush-5"],
        after={"run": "true hush-6", "env": {"B": "${env:KEY}"}},
        notify={"failure": ["json://user:hush-7@127.0.0.1:9/hush-8"]},
    )
    with open_view(project.rules_file) as view:
        details = describe_rule(view, "job")
    assert "hush" not in str(details) and "from-the-environment" not in str(details)
    for kept in ("schedule: 0 6 * * *", "${env:KEY}", "before: true ***", "json://***"):
        assert kept in details.text
    assert (details.steps, details.destinations[0].steps) == (["zip", "pipe"], ["pipe"])
    assert len(set(details.next_runs)) == 5


def test_a_certificate_that_ends_soon_is_reported(project):
    key, name, now = (
        Ed25519PrivateKey.generate(),
        x509.Name.from_rfc4514_string("CN=x"),
        datetime.now(UTC),
    )
    connections = {}
    for days in (-1, 10, 90):
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1))
        certificate = builder.not_valid_after(now + timedelta(days)).sign(key, None)
        project.put(f"{days}.pem", certificate.public_bytes(Encoding.PEM))
        connections[f"c{days}"] = dead("ftp") | {"ca_file": f"{days}.pem"}
    project.write_rules({"connections": connections, "rules": {"job": {"from": "in", "to": "out"}}})
    rulebook = load(project.rules_file)
    view = View(rulebook.path, rulebook, None)
    assert [(it.connection, it.is_error) for it in find_expiries(view)] == [
        ("c-1", True),
        ("c10", False),
    ]
    assert find_expiries(view.limited_to(["any"])) == []


def test_a_member_leads_to_its_bundle_and_the_bundle_to_its_members(project):
    project.rule(schedule="manual", archive=True, order="name", steps=[{"bundle": "all.zip"}])
    put_all(project, "in", numbered(12))
    block(project, "out")
    once(project, status=1)
    text = run(project, "status", status=1)
    assert "all.zip (with 12 files)" in text and "waiting to go with other files: 12 files" in text
    unblock(project, "out")
    once(project)
    project.take("out/all.zip")
    run(project, "resend", id_of(project, "003.csv"))

    with open_view(project.rules_file) as view:
        (member,) = find_transfers(view, HistoryFilter().text("003"))
        resent, bundle = find_transfers(view, HistoryFilter("all.zip"))
        assert (member.bundle.id, member.bundle.name) == (bundle.id, "all.zip")
        routes = [(it.role, it.through) for it in member.deliveries]
        assert routes == [("output", bundle.id), ("archive", None)]
        for each in (bundle, resent):
            assert (each.source, each.members, len(each.first_members)) == ("", 12, 10)
            assert len(list(find_transfers(view, HistoryFilter(bundle=each.id)))) == 12
        assert overview(view).rules[0].last_delivery.file.endswith(".csv")
    assert f"in bundle  {bundle.id} all.zip: delivered" in run(project, "history", "003.csv")
    assert project.path("out/all.zip") in run(project, "history", "003.csv", "--csv")
