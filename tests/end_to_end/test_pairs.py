"""Every source to every destination, and every feature on every store."""

import hashlib
import os
import re
import time
from types import SimpleNamespace

import pytest

from tests.end_to_end.passes import CONTENT, Pass, below, collect, route, within, write_rules
from tests.harness import Project
from tests.servers import open_site
from tests.servers.site import FolderSite

STORES = ("local", "sftp", "vsftpd", "s3", "drive")
SOURCES = (*STORES, "http", "sheet")
# These are the bytes that a sheet's export has.
FIRST, SECOND = b"name,pay\r\nAda,100\r\n", b"name,pay\r\nAda,2000\r\n"
LONG_AGO = 1_600_000_000


def open_sites(kinds, servers, folders):
    return {kind: open_site(kind, servers, folders.mktemp(kind)) for kind in kinds}


def touch(kind, site, path):
    if kind == "drive":
        site.file(path).touch()
    elif kind in ("s3", "sheet", "http"):
        site.put(path, site.files()[path])
    else:
        os.utime(site.folder / path, (LONG_AGO, LONG_AGO))


@pytest.fixture(scope="module")
def rounds(servers, tmp_path_factory):
    """Run four passes, and return each with the files that every store received in it."""
    sources = open_sites(SOURCES, servers, tmp_path_factory)
    stores = open_sites(STORES, servers, tmp_path_factory)
    project = Project(tmp_path_factory.mktemp("project"))
    write_rules(
        project,
        {f"from-{kind}": site for kind, site in sources.items()}
        | {f"to-{kind}": site for kind, site in stores.items()},
        **{
            kind: route(
                site.location(f"from-{kind}", "pay.csv" if kind == "http" else ""),
                [store.location(f"to-{name}", f"got/{kind}") for name, store in stores.items()],
            )
            for kind, site in sources.items()
        },
    )

    def after(change):
        for kind, site in sources.items():
            change(kind, site)
        done = Pass(project, failing=None)
        return done, {kind: collect(site, "got") for kind, site in stores.items()}

    return {
        "new": after(lambda _, site: site.put("pay.csv", FIRST)),
        "unchanged": after(lambda *_: None),
        "touched": after(lambda kind, site: touch(kind, site, "pay.csv")),
        "changed": after(lambda _, site: site.put("pay.csv", SECOND)),
    }


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("new", {"pay.csv": FIRST}),
        ("unchanged", {}),
        ("touched", {}),
        ("changed", {"pay.csv": SECOND}),
    ],
)
def test_each_version_reaches_every_store_once(rounds, source, state, expected):
    done, received = rounds[state]
    assert source not in done.failed, done.of(source)
    arrived = {store: within(files, source) for store, files in received.items()}
    assert arrived == dict.fromkeys(STORES, expected), done.of(source)


def feature_rules(at):
    """Return rules that each go from `NAME/in` to `NAME/out`, both on the store."""

    def rule(name, destination={}, **keys):
        return {name: route(at(f"{name}/in"), {"path": at(f"{name}/out"), **destination}, **keys)}

    rules = (
        rule("archive", archive=True)
        | rule("remove", remove_source=True, recursive=True)
        | rule("keep_last", {"keep_last": 2})
        | rule("keep_for", {"keep_for": "1s", "marker": "{name}.done"})
        | rule("short_archive", archive={"keep_last": 1, "name": "{name}"})
        | rule("clear", {"clear": True}, schedule="manual")
        | rule("sidecars", {"marker": "{name}.done", "checksum": "{name}.md5"})
        | rule("own_copy")
        | rule("same", remove_source=True)
    )
    for choice in ("wait", "replace", "rename", "leave"):
        rules |= rule(choice, {"if_exists": choice}, remove_source=True)
    return rules


BEFORE_FIRST = {
    "archive/in/a.csv": b"one",
    "remove/in/deep/er/a.csv": CONTENT,
    "remove/in/empty.csv": b"",
    "keep_last/in/1.csv": b"1",
    "keep_last/out/0.csv": b"theirs",
    "keep_for/in/old.csv": b"old",
    "keep_for/in/edited.csv": b"ours",
    "keep_for/out/theirs.csv": b"theirs",
    "short_archive/in/1.csv": b"1",
    "clear/in/1.csv": b"1",
    "clear/out/stale.csv": b"stale",
    "clear/out/deep/stale.csv": b"stale",
    "sidecars/in/a.csv": b"one",
    "own_copy/in/a.csv": b"one",
    "same/out/a.csv": b"ours",
    **{f"{name}/in/a.csv": b"ours" for name in ("wait", "replace", "rename", "leave", "same")},
    **{f"{name}/out/a.csv": b"them" for name in ("wait", "replace", "rename", "leave")},
}
BEFORE_SECOND = {
    "keep_last/in/2.csv": b"2",
    "keep_last/in/3.csv": b"3",
    "keep_for/out/edited.csv": b"edited by them",
    "short_archive/in/2.csv": b"2",
    "clear/in/2.csv": b"2",
    "clear/in/3.csv": b"3",
    "own_copy/in/a.csv": b"second",
}


@pytest.fixture(scope="module", params=STORES)
def two_passes(request, servers, tmp_path_factory):
    """Run all the feature rules twice, on one connection with a single client."""
    site = open_site(request.param, servers, tmp_path_factory.mktemp(request.param))
    if site.options:
        site.options = site.options | {"max_connections": 1}
    project = Project(tmp_path_factory.mktemp("project"))
    write_rules(
        project, {"store": site}, **feature_rules(lambda path: site.location("store", path))
    )

    def pass_after(files):
        for path, content in files.items():
            site.put(path, content)
        return SimpleNamespace(done=Pass(project, failing=None), files=site.files())

    first = pass_after(BEFORE_FIRST)
    site.take("wait/out/a.csv")
    site.take("leave/out/a.csv")
    time.sleep(1.1)
    return SimpleNamespace(site=site, first=first, second=pass_after(BEFORE_SECOND))


def outcome(moment, rule):
    assert rule not in moment.done.failed, moment.done.of(rule)
    return within(moment.files, rule)


def test_archive_moves_the_source_to_a_dated_name(two_passes):
    files = outcome(two_passes.second, "archive")
    assert files.pop("out/a.csv") == b"one"
    ((name, content),) = files.items()
    assert re.fullmatch(r"in/archive/a_\d{14}\.csv", name)
    assert content == b"one"


def test_remove_source(two_passes):
    assert outcome(two_passes.first, "remove") == {
        "out/deep/er/a.csv": CONTENT,
        "out/empty.csv": b"",
    }


def test_keep_last_counts_only_our_files(two_passes):
    kept = within(outcome(two_passes.second, "keep_last"), "out")
    assert kept == {"0.csv": b"theirs", "2.csv": b"2", "3.csv": b"3"}


def test_keep_for_spares_what_others_wrote_or_changed(two_passes):
    kept = within(outcome(two_passes.second, "keep_for"), "out")
    kept.pop("edited.csv.done", None)
    assert kept == {"theirs.csv": b"theirs", "edited.csv": b"edited by them"}
    assert two_passes.first.done.count("keep_for", "delivered") >= 2
    assert two_passes.second.done.count("keep_for", "delivered") == 0


def test_an_archive_is_pruned_too(two_passes):
    assert within(outcome(two_passes.second, "short_archive"), "in") == {"archive/2.csv": b"2"}


def test_clear_empties_the_folder_once_for_each_run(two_passes):
    assert within(outcome(two_passes.first, "clear"), "out") == {"1.csv": b"1"}
    assert within(outcome(two_passes.second, "clear"), "out") == {"2.csv": b"2", "3.csv": b"3"}


def test_marker_and_checksum(two_passes):
    checksum = f"{hashlib.md5(b'one').hexdigest()}  a.csv\n".encode()
    delivered = within(outcome(two_passes.first, "sidecars"), "out")
    assert delivered == {"a.csv": b"one", "a.csv.md5": checksum, "a.csv.done": b""}


def test_a_rule_that_keeps_its_sources_replaces_its_own_copy(two_passes):
    assert outcome(two_passes.second, "own_copy") == {"in/a.csv": b"second", "out/a.csv": b"second"}


def test_the_same_content_counts_as_delivered(two_passes):
    assert outcome(two_passes.first, "same") == {"out/a.csv": b"ours"}


def test_if_exists_wait_goes_once_the_name_is_free(two_passes):
    assert "wait" in two_passes.first.done.failed
    assert within(two_passes.first.files, "wait") == {"in/a.csv": b"ours", "out/a.csv": b"them"}
    assert outcome(two_passes.second, "wait") == {"out/a.csv": b"ours"}


def test_if_exists_replace(two_passes):
    assert outcome(two_passes.first, "replace") == {"out/a.csv": b"ours"}


def test_if_exists_rename_keeps_both(two_passes):
    files = outcome(two_passes.second, "rename")
    assert files.pop("out/a.csv") == b"them"
    ((name, content),) = files.items()
    assert re.fullmatch(r"out/a.+\.csv", name)
    assert content == b"ours"


def test_if_exists_leave_gives_up_and_keeps_the_source(two_passes):
    assert outcome(two_passes.first, "leave") == {"in/a.csv": b"ours", "out/a.csv": b"them"}
    assert outcome(two_passes.second, "leave") == {"in/a.csv": b"ours"}


def test_no_temporary_file_is_left(two_passes):
    assert [path for path in two_passes.first.files | two_passes.second.files if "/." in path] == []
    assert two_passes.site.leftovers() == []


def test_opposite_rules_do_not_deadlock_on_single_clients(project, servers, tmp_path_factory):
    sites = open_sites(STORES[1:], servers, tmp_path_factory)
    for site in sites.values():
        site.options = site.options | {"max_connections": 1}
    files = {f"{number}.bin": CONTENT[number:200_000] for number in range(3)}
    pairs = [(one, other) for one in sites for other in sites if one != other]
    rules = {}
    for one, other in pairs:
        for name, content in files.items():
            sites[one].put(f"for-{other}/{name}", content)
        rules[f"{one}-{other}"] = route(
            sites[one].location(one, f"for-{other}"),
            sites[other].location(other, f"from-{one}"),
            remove_source=True,
        )
    write_rules(project, sites, **rules)
    Pass(project)
    for one, other in pairs:
        assert below(sites[other], f"from-{one}") == files
        assert below(sites[one], f"for-{other}") == {}


def test_check_connect_leaves_nothing_behind(project, servers, tmp_path_factory):
    sites = open_sites(STORES, servers, tmp_path_factory)
    rules = {}
    for kind, site in sites.items():
        site.put("in/a.csv", b"one")
        to = [site.location(kind, folder) for folder in ("new/deep", "dated/{now:%Y}")]
        rules[kind] = route(site.location(kind, "in"), to, archive=True)
    write_rules(project, sites, **rules)
    project.run("check", "--connect")
    for site in sites.values():
        assert (site.files(), site.leftovers()) == ({"in/a.csv": b"one"}, [])
        if isinstance(site, FolderSite):
            assert sorted(path.name for path in site.folder.rglob("*")) == ["a.csv", "in"]
    drive = sites["drive"]
    assert [each.name for each in drive.drive.children(drive.folder()) if not each.trashed] == [
        "in"
    ]
    assert sorted(os.listdir(project.folder)) == ["in", "rules.yaml"]
