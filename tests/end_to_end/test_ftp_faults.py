"""FTP servers that deny, drop, hang or are not there."""

import os

import pytest

from tests.end_to_end.passes import CONTENT, Pass, below, collect, route, write_rules
from tests.servers.ftp import Pyftpdlib, Vsftpd

FILE = {"a.bin": CONTENT}


@pytest.fixture
def far(tmp_path_factory):
    return tmp_path_factory.mktemp("far")


@pytest.fixture
def server(far):
    with Pyftpdlib(far) as server:
        server.options["timeout"] = "2s"
        yield server


def withholding(code):
    """Return a script action that does the work, but never sends the reply with `code`."""

    def action(session, _argument, carry_on):
        def respond(reply, **options):
            if not reply.startswith(code):
                type(session).respond(session, reply, **options)

        session.respond = respond
        carry_on()

    return action


def push(project, site, destination={}, **keys):
    to = {"path": site.location("far"), **destination}
    write_rules(project, {"far": site}, job=route("in", to, remove_source=True, **keys))


def sent(server, command):
    return sum(line.startswith(command) for line in server.commands)


def test_vsftpd_with_spaces_and_a_missing_folder(project, site_of):
    site = site_of("vsftpd")
    files = {"two  spaces.txt": b"1", " leading.txt": b"2", "sub folder/a b.txt": CONTENT}
    for name, content in files.items():
        site.put(f"my files/{name}", content)
    to = ["out", site.location("far", "their files")]
    write_rules(
        project,
        {"far": site},
        job=route(site.location("far", "my files"), to, recursive=True, remove_source=True),
        missing=route(site.location("far", "no such folder"), "elsewhere"),
    )
    assert "no such folder" in Pass(project, failing=["missing"]).of("missing")
    assert project.tree("out") == below(site, "their files") == files
    assert below(site, "my files") == {}


def test_a_name_with_a_line_break_fails_alone_and_is_no_command(project, server):
    site = server.site()
    site.put("victim", b"theirs")
    names = ["caf\udce9", 'it\'s "so"', "$(touch x)", "100%s", "{x}", "-rf", "n" * 255]
    files = {name: os.fsencode(name) for name in names}
    unsendable = {"a\r\nDELE victim": b"x"}
    for name, content in (files | unsendable).items():
        project.put(f"in/{name}", content)
    push(project, site)
    assert "line break" in Pass(project, failing=["job"]).log
    assert (site.files(), project.tree("in")) == (files | {"victim": b"theirs"}, unsendable)


def test_a_session_dropped_during_a_command_costs_no_second_delivery(project, far):
    with Vsftpd(far, idle_session_timeout=1) as server:
        site = server.site()
        site.put("a.bin", CONTENT)
        after = ["sh", "-c", "echo ran >> runs; sleep 1.6"]
        rule = route(site.location("far"), "out", after=after, remove_source=True, retries=1)
        write_rules(project, {"far": site}, job=rule)
        assert Pass(project).count("job", "delivered") == 1
    assert (project.tree("out"), site.files()) == (FILE, {})
    assert (project.folder / "runs").read_text() == "ran\n"


def test_after_a_denied_removal_only_the_removal_is_tried_again(project, server):
    site = server.site()
    site.put("a.bin", CONTENT)
    server.script["DELE"] = "550 Permission denied."
    write_rules(project, {"far": site}, job=route(site.location("far"), "out", remove_source=True))
    assert "Permission denied" in Pass(project, failing=["job"]).log
    assert collect(project, "out") == site.files() == FILE
    server.script.clear()
    Pass(project)
    assert (project.tree("out"), site.files()) == ({}, {})


def test_a_server_that_denies_renames_needs_atomic_false(project, far):
    project.put("in/a.bin", CONTENT)
    with Vsftpd(far, cmds_denied="RNFR,RNTO,SITE") as server:
        push(project, server.site())
        assert "atomic: false" in Pass(project, failing=["job"]).log
        push(project, server.site(), {"atomic": False, "mode": "0600"})
        Pass(project)
    assert (server.site().files(), project.tree("in")) == (FILE, {})


def test_an_unconfirmed_hidden_upload_is_made_again_and_published_once(project, server):
    project.put("in/a.bin", CONTENT)
    server.script["STOR"] = withholding("226")
    push(project, server.site())
    Pass(project, failing=["job"])
    assert "a.bin" not in server.site().files()
    assert project.tree("in") == FILE
    server.script.clear()
    Pass(project)
    assert (server.site().files(), project.tree("in")) == (FILE, {})


def test_an_unconfirmed_write_only_upload_is_in_doubt_and_not_repeated(project, server):
    project.put("in/a.bin", CONTENT)
    server.script["STOR"] = withholding("226")
    push(project, server.site(), {"atomic": False, "verify": "none", "if_exists": "replace"})
    Pass(project, failing=None)
    assert server.site().files() == FILE
    server.site().take("a.bin")
    server.script.clear()
    done = Pass(project, failing=None)
    assert sent(server, "STOR") == 1
    # The doubt is also resolved if filemover finds the whole file there.
    assert bool(done.failed) == (project.tree("in") == FILE), done.log


def test_an_unconfirmed_rename_is_one_delivery(project, server):
    project.put("in/a.bin", CONTENT)
    server.script["RNTO"] = withholding("250")
    push(project, server.site(), {"if_exists": "rename"}, retries=2)
    Pass(project)
    assert (server.site().files(), project.tree("in")) == (FILE, {})
    assert sent(server, "STOR") == 1


def test_an_unconfirmed_download_is_not_delivered(project, server):
    site = server.site()
    site.put("a.bin", CONTENT)
    server.script["RETR"] = withholding("226")
    write_rules(project, {"far": site}, job=route(site.location("far"), "out", remove_source=True))
    Pass(project, failing=["job"])
    assert (project.tree("out"), site.files()) == ({}, FILE)


def test_a_dead_host_and_a_refused_login_hold_no_other_destination(project, server, far):
    project.put("in/a.bin", CONTENT)
    site = server.site("locked")
    site.options = site.options | {"password": "not-the-password"}
    with Vsftpd(far / "dead") as dead:
        sites = {"locked": site, "dead": dead.site()}
        to = [site.location("locked"), "dead:", "out"]
        write_rules(project, sites, job=route("in", to, remove_source=True, retries=2))
        dead.stop()
        log = Pass(project, failing=["job"]).log
        assert "530" in log and "refused" in log and "not-the-password" not in log
        assert sent(server, "PASS") == 1
        assert project.tree("in") == collect(project, "out") == FILE
        dead.start()
        site.options["password"] = server.password
        write_rules(project, sites, job=route("in", to, remove_source=True))
        Pass(project)
    assert site.files() == dead.site().files() == FILE
    assert project.tree("in") == project.tree("out") == {}


@pytest.mark.parametrize("atomic", [True, False])
def test_an_upload_that_filled_the_disk_is_made_again(project, server, atomic):
    def fill_the_disk(session, argument, carry_on):
        def respond(reply, **options):
            if reply.startswith("226"):
                os.truncate(server.folder / argument.lstrip("/"), 1000)
                reply = "452 Disk full."
            type(session).respond(session, reply, **options)

        session.respond = respond
        del server.script["STOR"]
        carry_on()

    project.put("in/a.bin", CONTENT)
    server.script["STOR"] = fill_the_disk
    push(project, server.site(), {"atomic": atomic, "verify": "size"})
    assert "Disk full" in Pass(project, failing=["job"]).log
    assert (list(server.site().files()), project.tree("in")) == ([], FILE)
    Pass(project)
    assert (server.site().files(), project.tree("in")) == (FILE, {})
