"""What saves round trips to a distant SFTP server, and the servers that do not play along."""

from contextlib import ExitStack

import pytest

from filemover.backends.sftp import folders
from tests.backends.client_calls import connect
from tests.end_to_end.passes import Pass, route, write_rules
from tests.servers.openssh import OpenSsh
from tests.servers.sftp_partners import PARTNERS, open_partner


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site_that(stack, tmp_path):
    def site_that(*quirks, config=(), **options):
        server = stack.enter_context(OpenSsh(quirks=quirks, config=config))
        return server.site(tmp_path / "far", **options)

    return site_that


def fill(site, **counts):
    """Make folders with so many files each, and return their paths."""
    for name, count in counts.items():
        for number in range(count):
            site.put(f"{name}/{number}", b"")
    return [site.path(name) for name in counts]


# Folders


@pytest.mark.parametrize("kind", PARTNERS)
def test_folders_listed_together_are_as_if_listed_alone(servers, tmp_path_factory, kind):
    site = open_partner(kind, servers, tmp_path_factory.mktemp("site"))
    paths = fill(site, a=1, b=230, missing=0, **{"a/below": 2})
    with connect(site) as store:
        together = store.list_together(paths)
        paths.remove(site.path("missing"))
        assert {path: sorted(each, key=str) for path, each in together.items()} == {
            path: sorted(store.list(path, True), key=str) for path in paths
        }


def test_folders_too_large_to_hold_are_left_out_whole(site_of, monkeypatch):
    monkeypatch.setattr(folders, "_MOST_ENTRIES_HELD", 150)
    monkeypatch.setattr(folders, "_PAGES_OF_ONE_FOLDER", 1)
    site = site_of("sftp")
    paths = fill(site, a=120, b=120)
    with connect(site) as store:
        assert [len(each) for each in store.list_together(paths).values()] == [120]


@pytest.mark.parametrize("quirk", ["keeps_one_folder_open", "has_two_handles"])
def test_a_server_with_few_handles_is_still_scanned_whole(project, site_that, quirk):
    site = site_that(quirk)
    fill(site, a=1, b=2, c=3, d=1)
    write_rules(project, {"far": site}, job=route(site.location("far"), "out", recursive=True))
    Pass(project)
    assert project.tree("out") == site.files()


def test_a_folder_that_fails_among_others_is_reported(project, site_that):
    site = site_that("fails_second_page")
    fill(site, a=1, broken=1, c=1)
    write_rules(project, {"far": site}, job=route(site.location("far"), "out", recursive=True))
    assert f"cannot list {site.path('broken')}" in Pass(project, failing=["job"]).log
    assert {"a/0", "c/0"} <= project.tree("out").keys()
