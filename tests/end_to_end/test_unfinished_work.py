"""What an unfinished file has gained, such as a download or a command's run, is not thrown away."""

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    events,
    kill_once,
    once,
    put_all,
    put_dated,
    run,
    states,
    unblock,
)
from tests.end_to_end.passes import CONTENT
from tests.servers.mail import MailServer

ANN, BOB = "ann@example.com", "bob@example.com"
DAY = 86400
LARGE = CONTENT * 17
STREAMED = CONTENT * 68


@pytest.fixture
def mailbox(project, serve):
    """Return a site that serves each file once, and a function that writes a rule from it."""
    _, site = serve(quirks=("removes_on_open", "no_extensions"))
    return site, lambda **keys: project.rule({"far": site}, source=site.location("far"), **keys)


def rescue(project):
    """Have the download succeed and the delivery fail."""
    project.put("out/a.csv", b"theirs")
    assert events(once(project, status=None), "rescued")
    project.take("out/a.csv")


@pytest.mark.parametrize("verify", ["md5", "size"])
def test_a_streamed_only_copy_that_was_read_whole_outlasts_a_crash(project, mailbox, verify):
    site, write_rule = mailbox
    site.put("big", STREAMED)
    write_rule(to={"path": "out", "verify": verify})
    kill_once(project, "before", "sync")
    once(project)
    assert project.tree("out") == {"big": STREAMED}
    assert [*project.folder.glob(".filemover/rescued/*")] == []
    assert [*project.folder.glob(".filemover/downloads/*")] == []


def test_an_only_copy_stays_if_its_rescue_fails(project, mailbox):
    site, write_rule = mailbox
    site.put("a.csv", b"monday")
    write_rule()
    kill_once(project, "before", "sync")
    (in_the_way := project.folder / ".filemover/rescued/1").mkdir()
    assert "cannot keep the only copy" in once(project, status=1)
    in_the_way.rmdir()
    once(project)
    assert project.tree("out") == {"a.csv": b"monday"}


def test_the_history_keeps_a_file_whose_only_copy_it_has(project, mailbox):
    site, write_rule = mailbox
    site.put("a.csv", b"monday")
    write_rule(to={"path": "out", "if_exists": "leave"}, settings={"keep_history": "1d"})
    rescue(project)
    clock = Clock()
    clock.advance(3 * DAY)
    once(project, clock=clock)
    run(project, "retry", 1, clock=clock)
    assert project.tree("out") == {"a.csv": b"monday"}


def test_a_rescued_files_marker_does_not_release_the_next_file(project, mailbox):
    site, write_rule = mailbox
    site.put("a.csv", b"monday")
    put_dated(site, "a.csv.done", b"", 1_500_000_000)
    write_rule(wait_for="{name}.done", remove_source=True)
    rescue(project)
    once(project)
    assert consume(project) == {"a.csv": b"monday"}
    site.put("a.csv", b"tue")
    assert "came with the version before" in once(project, status=None)
    assert project.tree("out") == {}
    site.put("a.csv", b"tuesday")
    site.put("a.csv.done", b"")
    once(project)
    assert project.tree("out") == {"a.csv": b"tuesday"}


@pytest.mark.parametrize("is_by_hand", [False, True])
def test_new_limits_do_not_make_a_rule_forget_its_work(project, is_by_hand):
    command = {"to": None, "after": ["sh", "-c", 'cat "$FILEMOVER_PATH" >> loaded']}
    keys = {"archive": {"path": str(project.folder / "kept")}} | ({} if is_by_hand else command)
    project.put("in/a.csv", b"monday")
    project.rule(**keys)
    block(project, "kept")
    block(project, "out")
    once(project, status=1)
    if is_by_hand:
        run(project, "skip", "--delivered", 1, status=1)
    unblock(project, "kept")
    unblock(project, "out")
    for limits in ({"older_than": "1d"}, {}):
        project.rule(**keys, **limits)
        once(project)
    assert (project.tree("in"), project.tree("out")) == ({}, {})
    assert is_by_hand or (project.folder / "loaded").read_bytes() == b"monday"


def test_a_command_that_changes_a_download_does_not_change_the_archive(project, site_of):
    site = site_of("sftp")
    site.put("in/big", LARGE)
    after = ["sh", "-c", 'echo ran >> runs; echo loaded > "$FILEMOVER_PATH"']
    archive = {"path": str(project.folder / "kept"), "name": "{name}"}
    source = site.location("far", "in")
    project.rule({"far": site}, source=source, to=None, after=after, archive=archive)
    once(project)
    assert project.tree("kept") == {"big": LARGE}
    assert (project.folder / "runs").read_text() == "ran\n"


def test_a_large_copy_that_a_later_file_has_overtaken_is_removed(project, site_of):
    site = site_of("sftp")
    to = {"path": site.location("far", "out"), "if_exists": "replace", "steps": {"rename": "last"}}
    project.rule({"far": site}, to=to)
    put_dated(project, "in/a", LARGE, 1_500_000_000)
    project.put("in/b", b"later")
    kill_once(project, "before", "publish")
    run(project, "retry", 2)
    once(project, status=None)
    assert states(project) == {"a": "left", "b": "delivered"}
    assert [*site.files()] == ["out/last"]


@pytest.fixture
def mail(tmp_path_factory):
    """Return a server that has yet to take mail for Bob."""
    with MailServer(tmp_path_factory.mktemp("mail"), tls="none", password=None) as server:
        server.refusals = {BOB: "450 Mailbox busy"}
        yield server


def write_mail_rules(project, mail, **rules):
    usual = {"from": "in", "to": "people:", "settle": "0s", "retries": 0}
    project.write_rules(
        {
            "settings": {"email": mail.settings},
            "connections": {"people": {"type": "mail", "to": [ANN, BOB]}},
            "rules": {name: usual | keys for name, keys in rules.items()},
        }
    )


@pytest.mark.parametrize(
    "edited",
    [
        {"job": {"to": "out"}, "mailer": {}},
        {
            "job": {
                "to": [
                    {"path": "people:", "match": "a*"},
                    {"path": "people:", "publish_last": True},
                ]
            }
        },
    ],
    ids=["split", "second-destination"],
)
def test_an_edit_sends_no_mail_again_to_those_who_have_it(project, mail, edited):
    project.put("in/a.csv", b"pay")
    write_mail_rules(project, mail, job={"to": ["people:", "out"]})
    once(project, status=1)
    mail.refusals = {}
    write_mail_rules(project, mail, **edited)
    once(project)
    assert [each.recipients for each in mail.messages] == [[ANN], [BOB]]


def test_content_that_some_have_had_by_mail_is_a_duplicate(project, mail):
    project.put("in/a.csv", b"pay")
    write_mail_rules(project, mail, job={"duplicates": "hold"})
    once(project, status=1)
    mail.refusals = {}
    run(project, "skip", 1)
    project.put("in/b.csv", b"pay")
    assert "the same content as a.csv" in once(project, status=1)
    assert mail.attachments(ANN) == [("a.csv", b"pay")]


def test_an_upload_that_is_resumed_under_a_new_connection_name_stays_ours(project, site_of):
    site = site_of("sftp")
    project.put("in/a", LARGE)
    project.rule({"old": site}, to=site.location("old", "out"))
    kill_once(project, "before", "sync")
    project.rule({"new": site}, to=site.location("new", "out"))
    assert events(once(project), "resumed")
    project.put("in/a", b"second")
    once(project)
    assert site.files() == {"out/a": b"second"}


def test_a_command_does_not_get_a_version_that_came_while_it_waited_its_turn(project, site_of):
    site = site_of("sftp")
    script = """
        cat "$FILEMOVER_PATH" >> loaded
        if mkdir has-run; then sleep 0.5; for each in in/*; do echo new > "$each"; done; fi
    """
    project.rule({"far": site}, to=site.location("far", "out"), after=["sh", "-c", script])
    put_all(project, "in", {"a": b"old\n", "b": b"old\n"})
    for _ in range(2):
        once(project, status=None)
    assert (project.folder / "loaded").read_text().count("new") == 2
