"""No archive copy, quarantined copy or download is open to more people than its source."""

import os
import struct
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from filemover.backends.local import LocalStore
from tests.backends.client_calls import connect, deliver, upload_to
from tests.end_to_end.passes import Pass, route, write_rules
from tests.servers import open_site
from tests.servers.ftp import PureFtpd, Pyftpdlib, Vsftpd
from tests.servers.site import FolderSite, wait_until

FTP = {"pure-ftpd": PureFtpd, "pyftpdlib": Pyftpdlib, "vsftpd": Vsftpd}
MODES = {"open": 0o644, "private": 0o600, "closed/a": 0o644, "closed/sub/b": 0o644, "sub/c": 0o644}
OWN_GROUP = os.getegid()


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def open_place(servers):
    """Yield a function that opens a site in a folder that, unlike pytest's, everyone may enter."""
    with ExitStack() as stack:

        def start(kind):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            folder.chmod(0o755)
            if kind in FTP:
                return stack.enter_context(FTP[kind](folder)).site()
            return open_site(kind, servers, folder)

        yield start


def fill(site, modes, folder="in"):
    for name, mode in modes.items():
        site.put(f"{folder}/{name}", b"content")
        (site.folder / folder / name).chmod(mode)


def modes_in(folder):
    return {str(it.relative_to(folder)): it.stat().st_mode & 0o777 for it in folder.rglob("*")}


def archiving(source, archive, to="out"):
    return route(source, to, recursive=True, archive={"path": archive, "name": "{name}"})


@pytest.mark.parametrize(
    ("source_kind", "archive_kind"),
    [
        *((kind, None) for kind in ("local", "sftp", "pure-ftpd", "pyftpdlib")),
        *(("local", "sftp"), ("sftp", "pure-ftpd"), ("vsftpd", "local"), ("pyftpdlib", "sftp")),
    ],
)
def test_an_archive_is_as_closed_as_its_source(project, open_place, source_kind, archive_kind):
    source = open_place(source_kind)
    archive, name = (open_place(archive_kind), "there") if archive_kind else (source, "here")
    fill(source, MODES)
    (source.folder / "in/closed").chmod(0o700)
    job = archiving(source.location("here", "in"), archive.location(name, "kept"))
    write_rules(project, {"here": source, "there": archive}, job=job)
    Pass(project)
    files = MODES | dict.fromkeys(["closed/a", "closed/sub/b"], 0o600)
    folders = {"sub": 0o755, "closed": 0o700, "closed/sub": 0o700}
    assert modes_in(archive.folder / "kept") == files | folders
    assert modes_in(archive.folder)["kept"] == 0o755


@pytest.mark.parametrize("kind", ["local", "sftp", "pure-ftpd"])
def test_a_closed_folder_above_counts_unless_it_holds_the_archive_too(project, open_place, kind):
    site, rules = open_place(kind), {}
    for name, archive in {"inside": "home/kept", "outside": "kept", "linked": "home/link"}.items():
        fill(site, {"a": 0o644}, f"home/{name}")
        source = site.location("far", f"home/{name}")
        rules[name] = archiving(source, site.location("far", archive), name)
    (site.folder / "elsewhere").mkdir()
    (site.folder / "home/link").symlink_to(site.folder / "elsewhere")
    (site.folder / "home").chmod(0o700)
    write_rules(project, {"far": site}, **rules)
    Pass(project)
    modes = modes_in(site.folder)
    assert [modes[it] for it in ("home/kept/a", "kept/a", "elsewhere/a")] == [0o644, 0o600, 0o600]
    assert modes["kept"] == 0o700


@pytest.mark.parametrize("kind", ["vsftpd", "sftp"])
def test_an_archive_whose_mode_cannot_be_set_needs_a_closed_folder(
    project, open_place, serve, kind
):
    site = open_place("local" if kind == "sftp" else kind)
    if kind == "sftp":
        server, _ = serve("-P", "fsetstat", quirks=["denies_opening_with_attributes"])
        site = server.site(site.folder)
    fill(site, {"private": 0o600})
    job = archiving(site.location("far", "in"), site.location("far", "kept"))
    write_rules(project, {"far": site}, job=job)
    assert "everyone could read" in Pass(project, failing=["job"]).log
    assert site.files() == {"in/private": b"content"}
    (site.folder / "kept").chmod(0o700)
    Pass(project)
    assert site.files() == {"kept/private": b"content"}


def test_a_quarantined_file_and_its_sidecars_each_keep_their_readers(project, open_place):
    site = open_place("sftp")
    fill(site, {"a.gz": 0o600, "a.gz.done": 0o644, "b.gz": 0o644, "b.gz.done": 0o600})
    job = route(site.location("far", "in"), "out", steps=["gunzip"], wait_for="{name}.done")
    write_rules(project, {"far": site}, job=job | {"quarantine": "bad"})
    Pass(project, failing=None)
    expected = {"a.gz": 0o600, "a.gz.done": 0o644, "b.gz": 0o644, "b.gz.done": 0o600}
    assert modes_in(project.folder / "bad") == expected


def test_a_store_without_modes_gets_a_closed_archive_and_an_ordinary_download(project, site_of):
    site = site_of("s3")
    site.put("a", b"content")
    job = archiving(site.location("far"), project.path("kept"))
    write_rules(project, {"far": site}, job=job)
    Pass(project)
    assert modes_in(project.folder / "kept") == {"a": 0o600}
    assert modes_in(project.folder / "out") == {"a": 0o644}


@pytest.mark.parametrize("kind", ["local", "sftp"])
def test_only_the_sources_own_group_may_read_its_copy(project, open_place, kind):
    # Without a second group, the source's and the copy's are the same.
    others = [4243] if os.geteuid() == 0 else sorted(set(os.getgroups()) - {OWN_GROUP})
    group = next(iter(others), OWN_GROUP)
    site, far = open_place(kind), open_place("sftp")
    for folder in ("in", "away"):
        fill(site, {"a": 0o640}, folder)
        os.chown(site.folder / folder / "a", -1, group)
    write_rules(
        project,
        {"here": site, "there": far},
        near=archiving(site.location("here", "in"), site.location("here", "kept")),
        far=archiving(site.location("here", "away"), far.location("there", "kept"), "other"),
    )
    Pass(project)
    copy = (site.folder / "kept/a").stat()
    assert (copy.st_mode & 0o777, copy.st_gid) == (0o640, group)
    assert modes_in(far.folder / "kept") == {"a": 0o600}


def test_a_group_gets_nothing_if_the_copy_cannot_be_given_to_it(serve):
    _, site = serve("-P", "fsetstat")
    with connect(site) as store:
        deliver(store, site.path("a"), b"x", mode=0o640, group=OWN_GROUP + 1)
    assert modes_in(site.folder) == {"a": 0o600}


def test_the_mask_of_an_acl_is_not_taken_for_the_groups_rights(tmp_path):
    owner, named_user, group, mask, other = 0x01, 0x02, 0x04, 0x10, 0x20
    nobody = 2**32 - 1
    entries = [(owner, 6, nobody), (named_user, 4, 4242), (group, 0, nobody), (mask, 4, nobody)]
    acl = b"".join(struct.pack("<HHI", *each) for each in (*entries, (other, 0, nobody)))
    (file := tmp_path / "a").touch()
    os.setxattr(file, "system.posix_acl_access", struct.pack("<I", 2) + acl)
    assert file.stat().st_mode & 0o777 == 0o640
    assert LocalStore().access(str(file)).mode == 0o600


@pytest.mark.parametrize("kind", ["local", "sftp", "pure-ftpd", "pyftpdlib"])
def test_a_staged_copy_is_closed_from_its_first_byte(open_place, kind):
    site, seen = open_place(kind), []

    def content():
        yield bytes(3 * 2**20)
        wait_until(lambda: any(site.files().values()), "the first bytes")
        seen.extend(modes_in(site.folder).values())
        yield b"end"

    with connect(site) as store:
        store.stage(upload_to(site.path("a"), mode=0o600), content())
    assert seen == [0o600]


@pytest.mark.parametrize(
    "option", ["-r", "-R", "-0"], ids=["keeps both", "no chmod", "no truncate"]
)
def test_an_ftp_server_that_cannot_set_a_mode_first_still_gets_the_file(tmp_path, option):
    with PureFtpd(tmp_path, option) as server, connect(server.site()) as store:
        for name in "ab":
            deliver(store, name, b"x", mode=0o600)
    assert FolderSite(tmp_path).files() == {"a": b"x", "b": b"x"}
    assert set(modes_in(tmp_path).values()) == {0o644 if option == "-R" else 0o600}


@pytest.mark.parametrize("kind", ["sftp", *FTP])
def test_a_download_is_not_for_the_world_if_its_source_was_not(project, open_place, kind):
    site = open_place(kind)
    fill(site, MODES)
    for folder in ("in", "in/closed"):
        (site.folder / folder).chmod(0o700)
    to = ["out", {"path": "stated", "mode": "0644"}]
    write_rules(project, {"far": site}, job=route(site.location("far", "in"), to, recursive=True))
    Pass(project)
    closed = dict.fromkeys(["private", "closed/a", "closed/sub/b"], 0o640)
    out, stated = modes_in(project.folder / "out"), modes_in(project.folder / "stated")
    assert {name: out[name] for name in MODES} == MODES | closed
    assert {stated[name] for name in MODES} == {0o644}


def test_a_download_that_overwrites_an_open_file_closes_it(project, open_place):
    site = open_place("sftp")
    fill(site, {"a": 0o600})
    project.put("out/a", b"for everyone")
    to = {"path": "out", "atomic": False, "if_exists": "replace"}
    write_rules(project, {"far": site}, job=route(site.location("far", "in"), to))
    Pass(project)
    assert modes_in(project.folder / "out") == {"a": 0o640}


def test_a_second_version_is_closed_where_only_listings_show_modes(project, open_place):
    site = open_place("vsftpd")
    fill(site, {"a": 0o600})
    job = route("far:in", {"path": "out", "if_exists": "replace"})
    write_rules(project, {"far": site}, job=job)
    Pass(project)
    site.put("in/a", b"a second version")
    Pass(project)
    assert project.tree("out") == {"a": b"a second version"}
    assert modes_in(project.folder / "out") == {"a": 0o640}


@pytest.mark.parametrize(("source_kind", "private"), [("local", 0o600), ("sftp", 0o640)])
def test_a_resend_gets_the_mode_that_the_original_got(project, open_place, source_kind, private):
    source, archive = open_place(source_kind), open_place("sftp")
    fill(source, {"open": 0o644, "private": 0o600})
    source.folder.chmod(0o700)
    job = archiving(source.location("here", "in"), archive.location("there", "kept"))
    write_rules(project, {"here": source, "there": archive}, job=job)
    Pass(project)
    for name in ("open", "private"):
        project.take(f"out/{name}")
    for number in (1, 2):
        project.run("resend", number)
    assert modes_in(project.folder / "out") == {"open": 0o644, "private": private}
