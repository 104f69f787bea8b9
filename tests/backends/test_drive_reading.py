"""Drive as a source: listing, reading and removing."""

import io
import zipfile

import pytest

from filemover.errors import (
    NameTaken,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import Subfolder
from tests.backends.client_calls import connect
from tests.servers.google.accounts import PERSON
from tests.servers.google.drive import EXPORT_LIMIT
from tests.servers.google.files import FOLDER, NATIVE
from tests.servers.google.messages import FALSE_SUCCESSES, Reply
from tests.servers.google.trials import read_all


@pytest.fixture
def site(site_of, monkeypatch):
    monkeypatch.setattr("filemover.backends.google.session._FIRST_PAUSE", 0.01)
    return site_of("drive")


@pytest.fixture
def store(site):
    with connect(site) as store:
        yield store


def test_two_files_of_one_name_are_each_read_and_removed(site, store):
    first, second = site.add("a", b"first"), site.add("a", b"second")
    assert read_all(store) == [("a", b"first"), ("a", b"second")]
    store.remove_source(store.stat("a", first.id), "token")
    assert store.stat("a", first.id) is None
    assert store.stat("a").key == second.id
    assert (site.files(), site.trash()) == ({"a": b"second"}, ["a"])


def test_two_folders_of_one_name_are_read_as_one(site, store):
    for name in "ab":
        site.add(name, b"x", site.add("sub", mime_type=FOLDER))
    assert list(store.list("", True)) == [Subfolder("sub")]
    assert read_all(store, "sub") == [("sub/a", b"x"), ("sub/b", b"x")]
    assert [store.stat(path).path for path in ("sub/a", "sub/b")] == ["sub/a", "sub/b"]


@pytest.mark.parametrize(
    ("name", "segment"),
    [
        ("../../etc", "..／..／etc"),
        (".", "．"),
        ("..", "．．"),
        ("a/b／c", "a／b／c"),
        ("it's \\' or name = 'x", "it's \\' or name = 'x"),
        ("ends\\", "ends\\"),
        ("two\nlines", "two\nlines"),
    ],
)
def test_any_name_becomes_one_safe_segment(site, store, name, segment):
    site.add(name, b"x", site.add(name, mime_type=FOLDER))
    assert list(store.list("", True)) == [Subfolder(segment)]
    (entry,) = store.list(segment, True)
    assert entry.path == f"{segment}/{segment}"
    assert store.stat(entry.path) == entry
    assert b"".join(store.read(entry)) == b"x"


def test_letter_case_tells_names_apart(site, store):
    site.put("Sub/A", b"x")
    assert store.stat("Sub/a") is None
    with pytest.raises(NotFound, match="no folder sub"):
        read_all(store, "sub")


def test_shortcuts_forms_and_the_trash_are_left_alone(site, store):
    site.add("link", mime_type=NATIVE + "shortcut")
    site.add("survey", mime_type=NATIVE + "form")
    site.add("old", b"x", trashed=True)
    assert list(store.list("", True)) == []
    with pytest.raises(NameTaken):
        store.stat("link")


def test_a_listing_goes_on_past_empty_pages_and_a_rejected_token(site, store):
    site.drive.page_size, site.drive.empty_pages = 2, True
    for name in "abcde":
        site.put(name, b"x")
    site.google.before("files.list", site.drive.page_tokens.clear, skip=3)
    assert sorted(entry.path for entry in store.list("", False)) == list("abcde")
    assert site.google.calls.count("drive.files.list") == 4 + 6


def test_an_incomplete_search_proves_nothing(site, store):
    site.drive.incomplete = True
    with pytest.raises(TryLater, match="incomplete"):
        read_all(store)
    with pytest.raises(TryLater, match="incomplete"):
        store.stat("a")


def test_a_folder_that_may_not_be_opened_is_not_empty(site, store):
    site.add("locked", mime_type=FOLDER, owner="other@example.com", roles={PERSON: None})
    with pytest.raises(NeedsOperator, match="may not look into"):
        read_all(store, "locked")
    with pytest.raises(NeedsOperator, match="may not look into"):
        store.stat("locked/a")


def test_files_are_not_called_gone_when_access_is_withdrawn(site_of):
    site = site_of("shared-drive")
    site.put("a", b"x")
    with connect(site) as store:
        entry = store.stat("work/a")
        site.top.roles.clear()
        for attempt in (lambda: store.stat("work/a"), lambda: store.delete(entry)):
            with pytest.raises(NeedsOperator) as raised:
                attempt()
            assert not isinstance(raised.value, NotFound)


@pytest.mark.parametrize(
    ("export", "expected"),
    [
        ([], ["Deck.pptx", "Plan.docx", "Sums.xlsx"]),
        ("pdf", ["Deck.pdf", "Plan.pdf", "Sums.xlsx.pdf"]),
        (["csv", "txt"], ["Deck.txt", "Plan.txt", "Sums.xlsx.csv"]),
        (["docx", "none"], ["Plan.docx"]),
    ],
)
def test_native_documents_are_exported(site, export, expected):
    kinds = {"Plan": "document", "Sums.xlsx": "spreadsheet", "Deck": "presentation"}
    for name, kind in kinds.items():
        site.add(name, b"words", mime_type=NATIVE + kind)
    with connect(site, export=export) as store:
        assert read_all(store) == [(name, b"words") for name in expected]
        for entry in list(store.list("", False)):
            assert (entry.size, entry.md5) == (None, None)
            assert store.stat(entry.path) == entry


def test_a_document_too_large_to_export_says_so(site, store):
    site.add("Plan", bytes(EXPORT_LIMIT + 1), mime_type=NATIVE + "document")
    with pytest.raises(NeedsOperator, match="too large") as raised:
        read_all(store)
    assert "10 MB" in raised.value.remedy


@pytest.mark.parametrize(
    ("mime_type", "call"), [("text/plain", "files.get"), (NATIVE + "document", "files.export")]
)
def test_an_edit_just_before_the_download_is_noticed(site, store, mime_type, call):
    file = site.add("a", b"old", mime_type=mime_type)
    (entry,) = store.list("", False)
    site.google.before(call, lambda: site.drive.write(file, b"new"), skip=call == "files.get")
    with pytest.raises(SourceChanged):
        b"".join(store.read(entry))


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        (Reply(body=b"wrong"), TryLater, "md5Checksum"),
        (Reply(body=b"right", cut_after=2), Unreachable, "cannot read a"),
    ],
)
def test_a_damaged_download_fails(site, store, reply, error, words):
    site.put("a", b"right")
    entry = store.stat("a")
    site.google.intercept("files.get", lambda _: reply, skip=1)
    with pytest.raises(error, match=words):
        b"".join(store.read(entry))


@pytest.mark.parametrize("change", ["name", "parent"])
def test_a_file_that_someone_put_elsewhere_is_not_removed(site, store, change):
    file = site.add("a", b"x")
    entry = store.stat("a")
    setattr(file, change, {"name": "keep", "parent": site.folder("hold")}[change])
    assert store.stat("a", entry.key) is None
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.trash() == []


@pytest.mark.parametrize("reply", FALSE_SUCCESSES.values(), ids=FALSE_SUCCESSES)
def test_a_false_success_is_no_empty_folder_and_no_removal(site, store, reply):
    site.put("a", b"x")
    site.google.intercept("files.list", lambda _: reply)
    (entry,) = store.list("", False)
    site.google.intercept("files.update", lambda _: reply)
    with pytest.raises(ReplyLost):
        store.remove_source(entry, "token")


@pytest.mark.parametrize("name", ["empty", "no-content", "page"])
def test_a_false_success_is_no_export(site, store, name):
    site.add("Plan", b"words", mime_type=NATIVE + "document")
    site.google.intercept("files.export", lambda _: FALSE_SUCCESSES[name])
    with pytest.raises(Unreachable, match="does not answer as Google"):
        read_all(store)


def test_an_office_export_has_the_same_bytes_until_it_is_edited(site, store):
    book = site.add("Sums", mime_type=NATIVE + "spreadsheet", tabs={"a": [["1"]]})
    first = read_all(store)
    assert read_all(store) == first
    assert zipfile.ZipFile(io.BytesIO(first[0][1])).read("a") == b"[['1']]"
    book.tabs["a"] = [["2"]]
    assert read_all(store) != first


@pytest.mark.parametrize(("was_read", "time_lags"), [(False, False), (True, False), (True, True)])
def test_a_document_edited_during_its_removal_survives(site, store, was_read, time_lags):
    file = site.add("Plan", b"old", mime_type=NATIVE + "document", time_lags=time_lags)
    entry = store.stat("Plan.docx")
    if was_read:
        read_all(store)
    site.google.before("files.update", lambda: site.drive.write(file, b"new"))
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert read_all(store) == [("Plan.docx", b"new")]
    store.remove_source(store.stat("Plan.docx"), "token")
    assert site.trash() == ["Plan"]


def test_a_document_that_has_grown_too_large_to_export_survives(site, store):
    file = site.add("Plan", b"old", mime_type=NATIVE + "document", time_lags=True)
    read_all(store)
    site.drive.write(file, bytes(EXPORT_LIMIT + 1))
    with pytest.raises(SourceChanged):
        store.remove_source(store.stat("Plan.docx"), "token")
    assert site.trash() == []


def test_a_document_whose_exports_vary_can_be_removed(site, store):
    site.add("Plan", b"words", mime_type=NATIVE + "document", exports_vary=True)
    read_all(store)
    store.remove_source(store.stat("Plan.docx"), "token")
    assert site.trash() == ["Plan"]


@pytest.mark.parametrize("change", ["name", "parent"])
def test_a_file_put_elsewhere_during_its_removal_survives(site, store, change):
    file, value = site.add("a", b"x"), {"name": "keep", "parent": site.folder("hold")}[change]
    entry = store.stat("a")
    site.google.before("files.update", lambda: setattr(file, change, value))
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.trash() == []


def test_a_new_version_is_taken_out_of_the_trash_after_a_break(site, store):
    file = site.add("a", b"old")
    entry = store.stat("a")

    def edit_and_hang_up(proceed):
        site.drive.write(file, b"new")
        proceed()

    site.google.intercept("files.update", edit_and_hang_up)
    with pytest.raises(ReplyLost):
        store.remove_source(entry, "token")
    assert store.is_set_aside(entry, "token") and not store.is_set_aside(entry, "another")
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.files() == {"a": b"new"}
    file.trashed = True
    assert not store.is_set_aside(entry, "token")


def test_a_version_that_arrives_during_removal_survives(site, store):
    site.put("a", b"old")
    entry = store.stat("a")
    site.google.before("files.update", lambda: site.put("a", b"new"))
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.files() == {"a": b"new"}


def test_a_removal_whose_reply_is_lost_can_be_resumed(site, store):
    site.put("a", b"x")
    entry = store.stat("a")
    site.google.fail("files.update", None, done=True)
    with pytest.raises(ReplyLost):
        store.remove_source(entry, "token")
    with pytest.raises(NotFound):
        store.remove_source(entry, "token")


def test_only_the_owner_removes_a_file_in_my_drive(site, store):
    site.add("a", b"x", owner="other@example.com")
    with pytest.raises(NeedsOperator, match="cannot remove a") as raised:
        store.delete(store.stat("a"))
    assert "owner" in raised.value.remedy
