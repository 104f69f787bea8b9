"""Listing many Drive folders with few requests."""

import itertools

import pytest

from filemover.errors import NeedsOperator
from tests.backends.client_calls import connect
from tests.servers.google.files import FOLDER
from tests.servers.google.messages import Reply
from tests.servers.google.trials import stage

PATHS = ["a/x", "a/y", "b/x", "b/x/deep"]


@pytest.fixture
def site(site_of):
    site = site_of("drive")
    for path in PATHS:
        site.put(f"{path}/file", path.encode())
    return site


@pytest.fixture
def store(site):
    with connect(site) as store:
        yield store


def together(store, paths=PATHS):
    return {path: set(found) for path, found in store.list_together(paths).items()}


def alone(store, paths=PATHS):
    return {path: set(store.list(path, True)) for path in paths}


@pytest.mark.parametrize("kind", ["drive", "shared-drive"])
def test_folders_listed_together_are_as_when_listed_alone(site_of, kind):
    site = site_of(kind)
    site.drive.page_size = 3
    paths = ["a", "a/x", "a/X", "b/x", "b/it's \\", "b/x/deep"]
    for path in (*paths, "a/deep", "b/y"):
        site.put(f"{path}/file", path.encode())
    site.add("second", b"", site.add("x", parent=site.add("a", mime_type=FOLDER), mime_type=FOLDER))
    site.add("x", b"a file with a folder's name", site.folder("b"))
    site.folder("b/empty")
    paths = [site.path(each) for each in (*paths, "b/empty")]
    with connect(site) as store:
        assert together(store, paths) == alone(store, paths)


@pytest.mark.parametrize("change", [{"name": "c"}, {"name": "B"}, {"trashed": True}])
def test_a_renamed_or_trashed_folder_takes_its_subfolders_along(site, store, change):
    assert together(store).keys() == set(PATHS)
    vars(site.folder("b")).update(change)
    assert together(store) == alone(store, ["a/x", "a/y"])


def test_a_trashed_top_is_no_empty_listing(site, store):
    site.top.trashed = True
    assert together(store) == {}
    with pytest.raises(NeedsOperator, match="trash"):
        alone(store)


@pytest.mark.parametrize("query", range(4))
@pytest.mark.parametrize("fault", ["refused", "empty", "incomplete"])
def test_a_failed_query_is_no_empty_folder(site, store, fault, query):
    if fault == "refused":
        site.google.fail("files.list", 400, "invalid", skip=query)
    else:
        page = {"files": [], "incompleteSearch": fault == "incomplete"}
        site.google.intercept("files.list", lambda _: Reply.json(page), skip=query)
    found = together(store)
    assert "b/x/deep" not in found and found == alone(store, found)


def test_a_folder_with_an_upload_that_drive_does_not_list_yet_is_left_out(site, store):
    stage(store, "a/x/new")
    assert together(store).keys() == set(PATHS) - {"a/x"}


def test_too_many_files_are_not_held_in_memory(store, monkeypatch):
    monkeypatch.setattr("filemover.backends.drive.many_folders._MOST_HELD", 4)
    assert together(store) == {}


def test_an_idle_scan_takes_fewer_requests_than_there_are_folders(project, site):
    for path in itertools.product("cdefg", repeat=2):
        site.folder("/".join(path))
    project.rule({"far": site}, source="far:", recursive=True)
    project.once()
    assert project.tree("out") == site.files()
    site.google.calls.clear()
    project.once()
    assert len(site.google.calls) < 20
