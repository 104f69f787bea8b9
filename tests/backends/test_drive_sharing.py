"""Folders and books that were shared in the less usual ways."""

import time

import pytest
from pydantic import ValidationError

from filemover.errors import NeedsOperator, TryLater
from tests.backends.client_calls import connect
from tests.servers.google.accounts import ROBOT
from tests.servers.google.messages import Refusal
from tests.servers.google.trials import read_all, stage


def test_a_folder_that_is_shared_out_of_a_shared_drive(site_of):
    site = site_of("shared-drive")
    site.put("in/a", b"theirs")
    site.top.roles, site.folder().roles = {}, {ROBOT: "fileOrganizer"}
    with connect(site, folder_id=site.folder().id) as store:
        assert read_all(store, "in") == [("in/a", b"theirs")]
        store.publish(stage(store, "out/b"))
        store.remove_source(store.stat("in/a"), "token")
        assert list(store.diagnose("out", writes=True, removes=True)) == []
    assert site.files() == {"out/b": b"ours"}


def test_the_resource_keys_of_a_link_and_of_what_it_leads_to_are_sent(site_of):
    site = site_of("drive")
    site.put("in/a", b"theirs")
    for number, file in enumerate((site.top, site.folder("in"), site.file("in/a"))):
        file.resource_key = f"0-key_{number}"
    link = f"https://drive.google.com/drive/folders/{site.top.id}?resourcekey=0-key_0&usp=sharing"
    with connect(site, folder_id=link) as store:
        assert read_all(store, "in") == [("in/a", b"theirs")]
        store.publish(stage(store, "in/b"))
        entry = store.stat("in/a")
    # A new session knows only the journal's id, and must not take the file for gone.
    with connect(site, folder_id=link) as store:
        assert b"".join(store.read(entry)) == b"theirs"
    with connect(site, folder_id=link) as store:
        assert store.stat("in/a", entry.key) == entry
    with connect(site, folder_id=link) as store:
        store.remove_source(entry, "token")
    assert site.files() == {"in/b": b"ours"}
    with pytest.raises(NeedsOperator, match="no folder"):
        connect(site)


def test_a_book_with_a_resource_key(site_of):
    site = site_of("sheet")
    site.put("a.csv", b"1,2\r\n")
    site.book.resource_key = "0-key"
    link = f"https://docs.google.com/spreadsheets/d/{site.book.id}/edit?resourcekey=0-key#gid=0"
    with connect(site, sheet_id=link) as source:
        assert read_all(source) == [("a.csv", b"1,2\r\n")]


@pytest.mark.parametrize(
    "link",
    [
        "https://docs.google.com/spreadsheets/d/e/2PACX-1vQabc/pub?output=csv",
        "https://docs.google.com/spreadsheets/u/0/d/e/2PACX-1vQabc/pubhtml",
        "2PACX-1vQabc",
    ],
)
def test_a_published_link_is_refused_with_the_cause(site_of, link):
    with pytest.raises(ValidationError, match="published to the web"):
        site_of("sheet").connection(sheet_id=link)


def test_a_used_up_download_quota_is_not_a_missing_role(site_of):
    site = site_of("drive")
    site.put("a", b"x")
    with connect(site) as store, pytest.raises(TryLater) as caught:
        entry = store.stat("a")
        site.google.fail("files.get", 403, "downloadQuotaExceeded", skip=1)
        list(store.read(entry))
    assert "too many people have downloaded it" in caught.value.remedy


def test_google_is_not_asked_again_before_its_retry_after(site_of):
    site = site_of("drive")
    busy = Refusal(429, "rateLimitExceeded").reply
    busy.headers["Retry-After"] = "1"
    site.google.intercept("files.get", lambda _: busy)
    started = time.monotonic()
    with connect(site):
        assert time.monotonic() - started >= 1
