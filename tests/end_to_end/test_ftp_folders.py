"""FTP servers that cut their listings, hide the login folder, or list links as files."""

import pytest

from filemover.errors import NeedsOperator
from tests.backends.client_calls import connect, deliver, fetch
from tests.end_to_end.passes import Pass, below, route, write_rules
from tests.servers.ftp import PureFtpd, Pyftpdlib, Vsftpd

MANY = {f"{number:02}.csv": b"%d" % number for number in range(30)}
NO_MLSD = ("MLSD", "MLST")


@pytest.fixture
def crowded(tmp_path_factory):
    """Yield a site whose folder `full` has more files than the server lists."""
    with PureFtpd(tmp_path_factory.mktemp("far"), "-L", "20:5") as server:
        for name, content in MANY.items():
            server.site("full").put(name, content)
        yield server.site()


def test_a_cut_listing_fails_the_rule_and_what_it_shows_still_goes(project, crowded):
    write_rules(project, {"far": crowded}, job=route("far:full", "out", remove_source=True))
    log = Pass(project, failing=["job"]).log
    assert "Output truncated to 20 matches" in log
    assert "LimitRecursion" in log
    assert len(project.tree("out")) >= 18
    Pass(project)
    assert (project.tree("out"), crowded.files()) == (MANY, {})


def test_a_folder_too_full_to_list_takes_new_files_and_keeps_its_own(project, crowded):
    for name in MANY:
        project.put(f"in/{name}", b"ours")
    project.put("in/new.csv", b"new")
    write_rules(project, {"far": crowded}, job=route("in", "far:full"))
    Pass(project, failing=["job"])
    assert below(crowded, "full") == MANY | {"new.csv": b"new"}


def test_a_name_that_a_cut_list_leaves_out_is_not_absent(tmp_path):
    def cut(session, _argument, _carry_on):
        respond = session.respond
        session.respond = lambda reply, **options: respond(
            "226 Output truncated to 1 matches" if reply.startswith("226") else reply, **options
        )
        session.push_dtp_data(b"-rw-r--r-- 1 0 0 1 Jan 04 06:00 a\r\n")

    with Pyftpdlib(tmp_path, without=(*NO_MLSD, "SIZE")) as server, connect(server.site()) as store:
        server.site().put("b", b"theirs")
        server.script["LIST"] = cut
        assert store.stat("a").size == 1
        with pytest.raises(NeedsOperator, match="only a part of /"):
            deliver(store, "b", b"ours")
        assert server.site().files()["b"] == b"theirs"


def test_a_folder_called_truncated_is_listed(tmp_path):
    def naming_the_folder(session, _argument, carry_on):
        respond, done = session.respond, '226 Successfully transferred "/output truncated"'
        session.respond = lambda reply, **_: respond(done if reply.startswith("226") else reply)
        carry_on()

    with Pyftpdlib(tmp_path) as server, connect(server.site()) as store:
        server.site().put("output truncated/a", b"x")
        server.script["MLSD"] = naming_the_folder
        assert fetch(store, "output truncated") == {"output truncated/a": b"x"}


def start_at_home(session, _username):
    session.fs.cwd = "/home"


def name_like_z_os(session, _argument, _carry_on):
    session.respond(f"257 \"'{session.fs.cwd[1:].replace('/', '.')}.'\" is working directory.")


def enter_like_z_os(session, argument, carry_on):
    if argument == "'home.'":
        session.fs.cwd = "/home"
        session.respond("250 Done.")
    else:
        carry_on()


HABITS = {
    "denied": {"PWD": "550 Permission denied."},
    "library": {"PWD": '257 "QGPL" is current library.'},
    "dot": {"PWD": '257 "." is the current directory.'},
    "data set": {"PWD": name_like_z_os, "CWD": enter_like_z_os},
}


@pytest.mark.parametrize(
    ("habit", "without"), [*((each, NO_MLSD) for each in HABITS), ("denied", ())]
)
def test_a_relative_folder_is_below_a_login_folder_without_a_path(
    project, tmp_path_factory, habit, without
):
    folder = tmp_path_factory.mktemp("far")
    with Pyftpdlib(folder, without=without, on_login=start_at_home) as server:
        server.script |= HABITS[habit]
        site = server.site()
        files = {"a": b"1", "-b": b"2", "sub/~c": b"3"}
        for name, content in files.items():
            site.put(f"home/outbound/{name}", content)
        site.put("outbound/decoy", b"not ours")
        site.options |= {"max_connections": "1"}
        archive = {"path": "done", "name": "{name}"}
        job = route(
            "far:outbound", ["far:inbound/new", "far:/top"], recursive=True, archive=archive
        )
        write_rules(project, {"far": site}, job=job)
        Pass(project)
    assert site.files() == {"outbound/decoy": b"not ours"} | {
        f"{place}/{name}": content
        for place in ("home/inbound/new", "home/outbound/done", "top")
        for name, content in files.items()
    }
    logins = sum(line.startswith("PASS") for line in server.commands)
    assert logins == 1 or habit != "data set"


def test_vsftpd_without_pwd_delivers_many_files_in_few_logins(project, tmp_path_factory):
    log = project.folder / "vsftpd.log"
    settings = {"cmds_denied": "PWD,XPWD", "xferlog_enable": True, "vsftpd_log_file": log}
    with Vsftpd(tmp_path_factory.mktemp("far"), tls="none", **settings) as server:
        for name, content in MANY.items():
            project.put(f"in/{name}", content)
        site = server.site()
        site.options |= {"max_connections": "1"}
        # If the path were taken as absolute, it would still lie in this test's own folder.
        inbound = str(project.folder / "inbound")[1:]
        write_rules(project, {"far": site}, job=route("in", f"far:{inbound}"))
        Pass(project)
    assert below(site, inbound) == MANY
    assert 0 < log.read_text().count("OK LOGIN") < len(MANY)


@pytest.mark.parametrize("server_class", [Pyftpdlib, PureFtpd])
def test_links_are_left_alone(project, tmp_path_factory, server_class):
    with server_class(tmp_path_factory.mktemp("far")) as server:
        site = server.site()
        site.put("in/a", b"ours")
        site.put("private/key", b"secret")
        (site.folder / "in/link").symlink_to(site.folder / "private/key")
        (site.folder / "in/folder").symlink_to(site.folder / "private")
        job = route("far:in", "out", recursive=True, remove_source=True)
        write_rules(project, {"far": site}, job=job)
        Pass(project)
    assert project.tree("out") == {"a": b"ours"}
    assert below(site, "private") == {"key": b"secret"}
