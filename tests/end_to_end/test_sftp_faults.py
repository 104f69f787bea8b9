"""SFTP servers that deny, lose, hang or are not there."""

import os
import re

import pytest

from tests.end_to_end.passes import CONTENT, Pass, below, collect, route, write_rules
from tests.servers import debian
from tests.servers.site import tree, wait_until

FILE = {"a.bin": CONTENT}
SERVES_ONCE = ("removes_on_open", "no_extensions")
WRITE_ONLY = {"atomic": False, "verify": "none", "if_exists": "replace"}


def remove_faults(server):
    server.stop()
    server.arguments = server.quirks = ()
    server.start()


def push(project, site, destination={}, **keys):
    to = {"path": site.location("far", "out"), **destination}
    write_rules(project, {"far": site}, job=route("in", to, remove_source=True, **keys))


@pytest.mark.parametrize("destination", [{}, {"atomic": False}], ids=["atomic", "in-place"])
def test_their_file_survives_a_server_that_denies_stat(project, serve, destination):
    _, site = serve("-P", "stat,lstat,fstat")
    site.put("out/a.bin", b"theirs")
    project.put("in/a.bin", CONTENT)
    push(project, site, destination)
    Pass(project, failing=["job"])
    assert (site.files(), project.tree("in")) == ({"out/a.bin": b"theirs"}, FILE)


def test_after_a_denied_removal_only_the_removal_is_tried_again(project, serve):
    server, site = serve("-P", "remove")
    site.put("a.bin", CONTENT)
    rule = route(site.location("far"), "out", remove_source=True, retries=1)
    write_rules(project, {"far": site}, job=rule)
    denied = Pass(project, failing=["job"])
    assert "denied" in denied.log
    assert denied.count("job", "delivered") == 1
    assert (collect(project, "out"), site.files()) == (FILE, FILE)
    remove_faults(server)
    Pass(project)
    assert (project.tree("out"), site.files()) == ({}, {})


def test_a_server_that_denies_renames_needs_atomic_false(project, serve):
    _, site = serve("-P", "rename,posix-rename")
    project.put("in/a.bin", CONTENT)
    push(project, site)
    assert "atomic: false" in Pass(project, failing=["job"]).log
    assert project.tree("in") == FILE
    push(project, site, {"atomic": False})
    Pass(project)
    assert (site.files(), project.tree("in")) == ({"out/a.bin": CONTENT}, {})


def test_a_server_that_takes_uploads_away_needs_verify_none(project, serve):
    server, site = serve(quirks=["takes_uploads_away"])
    project.put("in/a.bin", CONTENT)
    push(project, site)
    log = Pass(project, failing=["job"]).log
    assert "atomic: false" in log and "verify: none" in log
    assert project.tree("in") == FILE
    push(project, site, {"atomic": False, "verify": "none"})
    assert Pass(project).count("job", "delivered") == 1
    assert (tree(server.home)["a.bin"], project.tree("in")) == (CONTENT, {})


def test_an_upload_taken_away_under_its_final_name_is_not_sent_again(project, serve):
    server, site = serve(quirks=["takes_uploads_away"])
    project.put("in/a.bin", CONTENT)
    push(project, site, {"atomic": False})
    assert "verify: none" in Pass(project, failing=["job"]).log
    (server.home / "a.bin").unlink()
    Pass(project, failing=["job"])
    assert (tree(server.home), project.tree("in")) == ({}, FILE)


def test_a_write_only_upload_needs_nothing_else_of_the_server(project, serve):
    _, site = serve("-p", "open,write,close,realpath")
    (site.folder / "out").mkdir()
    project.put("in/a.bin", CONTENT)
    push(project, site, WRITE_ONLY)
    Pass(project)
    assert (below(site, "out"), project.tree("in")) == (FILE, {})


def test_denied_attributes_do_not_fail_a_delivery(project, serve):
    _, site = serve("-P", "setstat,fsetstat", quirks=["denies_opening_with_attributes"])
    project.put("in/a.bin", CONTENT)
    push(project, site, {"mode": "0600"})
    Pass(project)
    assert site.files() == {"out/a.bin": CONTENT}


@pytest.mark.parametrize("others", [[], ["copy"]], ids=["one-destination", "two"])
def test_a_file_that_vanishes_once_opened_waits_for_its_destination(project, serve, others):
    _, mailbox = serve(quirks=SERVES_ONCE)
    server, site = serve()
    mailbox.put("a.bin", CONTENT)
    rule = route(mailbox.location("mailbox"), [*others, site.location("far")], remove_source=True)
    write_rules(project, {"mailbox": mailbox, "far": site}, job=rule)
    server.stop()
    Pass(project, failing=["job"])
    assert mailbox.files() == FILE or others
    server.start()
    done = Pass(project)
    assert (site.files(), mailbox.files()) == (FILE, {}), done.log
    assert [project.tree(folder) for folder in others] == [FILE] * len(others)


def test_a_file_that_vanishes_once_opened_is_archived_too(project, serve):
    _, mailbox = serve(quirks=SERVES_ONCE)
    mailbox.put("a.bin", CONTENT)
    archive = {"path": str(project.folder / "kept"), "name": "{name}"}
    write_rules(
        project, {"far": mailbox}, job=route(mailbox.location("far"), "out", archive=archive)
    )
    Pass(project)
    assert project.tree("out") == project.tree("kept") == FILE


def test_a_large_copy_is_hashed_by_a_server_that_can_and_else_read_back(project, serve):
    name, content = "-$(touch x) 'a\\b ", os.urandom(12 * 2**20)
    offers = {
        "shell": serve("-P", "read", md5sum="true"),
        "not-wanted": serve(),
        "confined": serve(config=["ForceCommand internal-sftp"], md5sum="true"),
        "one-channel": serve(config=["MaxSessions 1"], md5sum="true"),
        "garbles": serve(quirks=["garbles_writes"], md5sum="true"),
    }
    sites = {kind: site for kind, (_, site) in offers.items()}
    for kind in sites:
        project.put(f"{kind}/{name}/a.bin", content)
    rules = {kind: route(kind, it.location(kind), recursive=True) for kind, it in sites.items()}
    write_rules(project, sites, **rules)
    done = Pass(project, failing=["garbles"])
    assert "its MD5 differs" in done.log
    assert dict(re.findall(r"(\S+) delivered .* verified=(\S+)", done.log)) == {
        "shell": "server-md5",
        **dict.fromkeys(["not-wanted", "confined", "one-channel"], "read-back"),
    }
    assert sites.pop("garbles").files() == {}
    assert all(site.files() == {f"{name}/a.bin": content} for site in sites.values())
    assert "Starting session: command" in offers["shell"][0].log
    assert "Starting session: command" not in offers["not-wanted"][0].log


def test_a_forced_script_that_collects_uploads_never_runs_during_one(project, serve, tmp_path):
    server = next(debian.unpack("openssh-sftp-server").glob("usr/lib/openssh/sftp-server"))
    inbound, collected = tmp_path / "inbound", tmp_path / "collected"
    collected.mkdir()
    collect = f"find {inbound} -type f -exec mv -t {collected} {{}} +"
    _, site = serve(config=[f"ForceCommand {server}; {collect}"], max_connections="1")
    project.put("in/a.bin", content := os.urandom(30 * 2**20))
    write_rules(project, {"far": site}, job=route("in", f"far:{inbound}"))
    Pass(project)
    wait_until(lambda: not os.listdir(inbound), "the script")
    assert project.tree("collected") == {"a.bin": content}


def test_a_small_copy_that_reads_back_wrong_is_not_published(project, serve):
    _, site = serve(quirks=["garbles_writes"])
    project.put("in/a.bin", b"small")
    push(project, site)
    assert "its MD5 differs" in Pass(project, failing=["job"]).log
    assert site.files() == {}


def test_a_short_or_garbled_write_is_a_failure(project, serve):
    checks = {
        "disk_full": "size",
        "rejects_one_write": "size",
        "fails_on_close": "none",
        "garbles_writes": "md5",
    }
    servers, sites = {}, {}
    for quirk in checks:
        servers[quirk], sites[quirk] = serve(quirks=[quirk])
    rules = {}
    for quirk, site in sites.items():
        project.put(f"{quirk}/a.bin", CONTENT)
        to = [
            {"path": site.location(quirk, folder), "verify": checks[quirk], "atomic": atomic}
            for folder, atomic in (("atomic", True), ("in-place", False))
        ]
        rules[quirk] = route(quirk, to, remove_source=True, quarantine="bad")
    write_rules(project, sites, **rules)
    done = Pass(project, failing=rules)
    assert "full" in done.of("disk_full").replace("disk_full", "")
    for quirk, site in sites.items():
        assert project.tree(quirk) == FILE
        assert list(below(site, "atomic")) == [], done.of(quirk)
        remove_faults(servers[quirk])
    # What was left under a final name is our own, and must not block the next attempt.
    Pass(project)
    for site in sites.values():
        assert site.files() == {"atomic/a.bin": CONTENT, "in-place/a.bin": CONTENT}


def test_short_reads_give_the_whole_file(project, serve):
    _, site = serve(quirks=["short_reads"])
    site.put("in/a.bin", CONTENT)
    rule = route(site.location("far", "in"), ["out", site.location("far", "out")])
    write_rules(project, {"far": site}, job=rule)
    Pass(project)
    assert project.tree("out") == below(site, "out") == FILE


def test_a_rename_whose_reply_is_lost_is_one_delivery(project, serve):
    _, site = serve(quirks=["hangs_up_after_rename"])
    project.put("in/a.bin", CONTENT)
    push(project, site, {"if_exists": "rename"}, retries=2)
    Pass(project)
    assert (site.files(), project.tree("in")) == ({"out/a.bin": CONTENT}, {})


def test_a_server_that_freezes_midway_holds_no_other_rule(project, serve):
    server, site = serve(timeout="2s")
    project.put("in/a.bin", CONTENT * 3)
    project.put("other/b.txt", b"b")
    gate = "head -c 2000000; until [ -e frozen ]; do sleep 0.05; done; cat"
    write_rules(
        project,
        {"far": site},
        job=route("in", site.location("far"), steps={"pipe": ["sh", "-c", gate]}, archive=True),
        other=route(
            "other", "out", before=["sh", "-c", "until [ -e frozen ]; do sleep 0.05; done"]
        ),
    )
    running = project.start("once")
    wait_until(lambda: os.listdir(site.folder), "the upload")
    server.pause()
    project.put("frozen", b"")
    assert running.process.wait(60) == 1, running.log
    assert running.log.index("other delivered") < running.log.index("job failed")
    assert project.tree("in")["a.bin"] == CONTENT * 3
    assert "a.bin" not in site.files()
    server.resume()
    Pass(project)
    assert site.files() == {"a.bin": CONTENT * 3}
    assert list(project.tree("in").values()) == [CONTENT * 3]


def test_awkward_names_go_up_and_come_back(project, site_of):
    site = site_of("sftp")
    names = ["caf\udce9", "a\nb", 'it\'s "so"', "$(touch x)", "100%s", "{x}", "-rf", "n" * 255]
    files = {name: os.fsencode(name) for name in names}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    far = site.location("far")
    write_rules(
        project,
        {"far": site},
        up=route("in", far, remove_source=True),
        down=route(far, "out", remove_source=True),
    )
    done = Pass(project)
    assert (project.tree("out"), project.tree("in"), site.files()) == (files, {}, {})
    assert all(line[:4].isdecimal() for line in done.log.splitlines())


def test_the_local_source_under_another_name_is_refused(project, serve):
    server, _ = serve()
    site = server.site(project.folder)
    variants = {"wait": {}, "replace": {"if_exists": "replace"}, "write-only": WRITE_ONLY}
    rules = {}
    for name, keys in variants.items():
        project.put(f"{name}/a.bin", CONTENT)
        rules[name] = route(name, {"path": site.location("far", name), **keys}, remove_source=True)
    project.put("down/a.bin", CONTENT)
    rules["down"] = route(site.location("far", "down"), "down", remove_source=True)
    write_rules(project, {"far": site}, **rules)
    done = Pass(project, failing=None)
    left = {name: list(project.tree(name)) for name in rules}
    assert left == {name: ["a.bin"] for name in rules}, done.log
    assert all(project.tree(name) == FILE for name in rules)
    assert done.failed == set(rules), done.log


@pytest.mark.parametrize(
    "keys",
    [{"clear": True}, {"clear": True, "steps": "gzip"}, {"steps": {"rename": "new_{name}"}}],
    ids=["cleared", "cleared-for-another-name", "renamed"],
)
def test_the_source_under_another_name_is_neither_cleared_nor_fed(project, serve, keys):
    server, _ = serve()
    site = server.site(project.folder)
    files = {"a.txt": b"a", "b.txt": b"b"}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    to = {"path": site.location("far", "in"), **keys}
    write_rules(project, {"far": site}, job=route("in", to, schedule="manual"))
    done = Pass(project, failing=None)
    assert project.tree("in") == files, done.log
    assert done.failed


def test_only_the_dead_destination_is_tried_again(project, serve):
    server, site = serve()
    project.put("in/a.bin", CONTENT)
    project.put("other/b.txt", b"b")
    write_rules(
        project,
        {"far": site},
        job=route("in", [site.location("far"), "out"], remove_source=True, retries=1),
        other=route("other", "other-out"),
    )
    server.stop()
    log = Pass(project, failing=["job"]).of("job")
    assert "127.0.0.1" in log and "refused" in log
    assert project.tree("in") == collect(project, "out") == FILE
    assert project.tree("other-out") == {"b.txt": b"b"}
    server.start()
    Pass(project)
    assert (site.files(), project.tree("in"), project.tree("out")) == (FILE, {}, {})


def test_a_refused_login_is_tried_once(project, serve):
    server, site = serve(key_file=None, password="not-the-password")
    files = {f"{number}.txt": b"x" for number in range(20)}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    write_rules(
        project,
        {"far": site},
        job=route("in", [site.location("far", "out"), "out"], remove_source=True, retries=2),
        fetch=route(site.location("far", "in"), "fetched", retries=2),
    )
    done = Pass(project, failing=["job", "fetch"])
    assert server.log.count("Failed password") == 1
    assert "partner" in done.of("job") and "not-the-password" not in done.log
    assert project.tree("in") == project.tree("out") == files


def test_the_service_delivers_once_a_dead_host_is_back(project, serve):
    server, site = serve()
    push(project, site, schedule="200ms")
    service = project.start()
    project.put("in/before.txt", b"1")
    service.wait_for(" removed ")
    server.stop()
    project.put("in/during.txt", b"2")
    service.wait_for("refused")
    server.start()
    service.wait_for(" removed ", times=2)
    service.stop()
    assert site.files() == {"out/before.txt": b"1", "out/during.txt": b"2"}
    assert service.log.count(" delivered ") == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"before": "test -e fixed"},
        {"steps": {"pipe": "sh -c 'test -e fixed && cat'"}},
        {"to": {"path": "out", "if_exists": "leave"}},
    ],
    ids=["before", "step", "leave"],
)
def test_a_file_that_is_served_once_is_kept(project, serve, keys):
    _, mailbox = serve(quirks=SERVES_ONCE)
    mailbox.put("pay.csv", b"monday")
    if "to" in keys:
        project.put("out/pay.csv", b"friday")
    project.rule({"far": mailbox}, source=mailbox.location("far"), **keys)
    log = project.once(status=None)
    is_somewhere = b"monday" in [*mailbox.files().values(), *project.files().values()]
    assert is_somewhere, log


def test_a_marker_that_is_there_does_not_have_the_source_read_again(project, serve):
    _, mailbox = serve(quirks=SERVES_ONCE)
    mailbox.put("pay.csv", b"monday")
    project.put("out/READY", b"")
    to = {"path": "out", "marker": "READY"}
    project.rule({"far": mailbox}, source=mailbox.location("far"), to=to)
    assert "finished delivered=1" in project.once(status=None)
