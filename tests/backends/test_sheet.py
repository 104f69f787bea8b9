"""A Google Sheets book as a source."""

import io
import json
import tempfile
import time
import zipfile
from types import SimpleNamespace

import pytest

from filemover.backends import sheet
from filemover.backends.google.value_range import rows_in
from filemover.errors import NeedsOperator, NotFound, SourceChanged, TryLater, Unreachable
from tests.backends.client_calls import connect
from tests.servers.google.messages import Reply
from tests.servers.google.trials import read_all


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(sheet, "time", clock)
    return clock


@pytest.fixture
def site(site_of, clock):
    return site_of("sheet")


@pytest.fixture
def book(site):
    with connect(site) as book:
        yield book


@pytest.mark.parametrize(
    ("typed", "delivered"),
    [
        ("a,b,c\n1,,\n,,\n,2,\n", "a,b,c\r\n1,,\r\n,,\r\n,2,\r\n"),
        ("Title\n\na,b,\n,,\n", "Title,\r\n,\r\na,b\r\n"),
        (
            '"x,y","say ""hi""","two\nlines",é 中,007\n',
            '"x,y","say ""hi""","two\nlines",é 中,007\r\n',
        ),
        ("", ""),
    ],
)
def test_a_tab_is_a_csv_file_with_rows_of_one_length(site, book, typed, delivered):
    site.put("Tab.csv", typed.encode())
    assert read_all(book) == [("Tab.csv", delivered.encode())]


def test_every_tab_with_cells_is_read_whatever_its_name(site, book):
    for title in ("Q1/Q2", "it's", "A1", "x!y: 100%?"):
        site.put(f"{title}.csv", title.encode())
    site.book.tabs["Chart"] = None
    assert read_all(book) == [
        ("A1.csv", b"A1\r\n"),
        ("Q1／Q2.csv", b"Q1/Q2\r\n"),
        ("it's.csv", b"it's\r\n"),
        ("x!y: 100%?.csv", b"x!y: 100%?\r\n"),
    ]
    assert [book.stat(entry.path) for entry in book.list("", False)] == list(book.list("", False))
    assert book.stat("Chart.csv") is None


@pytest.mark.parametrize(("cells_at_once", "requests"), [(None, 1), (100_000, 5)])
def test_a_long_tab_keeps_its_gaps(site, book, monkeypatch, cells_at_once, requests):
    if cells_at_once:
        monkeypatch.setattr(sheet, "_CELLS_AT_ONCE", cells_at_once)
    rows = [b"%d,%s," % (number, b"x" * 300) for number in range(3800)]
    content = b"\r\n".join([*rows, *[b",,"] * 4000, b"a,b,widest", b""])
    site.put("Long.csv", content)
    assert read_all(book) == [("Long.csv", content)]
    assert site.google.calls.count("sheets.spreadsheets.values.get") == requests


@pytest.mark.parametrize("edit", ["sort", "insert", "remove"])
@pytest.mark.parametrize(("pages", "request_"), [(1, 0), *((3, each) for each in range(5))])
def test_a_file_is_one_version_though_the_time_lags(site, book, monkeypatch, pages, request_, edit):
    monkeypatch.setattr(sheet, "_CELLS_AT_ONCE", 26 * 1200 // pages)
    site.put("a.csv", b"".join(b"%d\n" % number for number in range(1200)))
    rows, old = site.book.tabs["a"], site.files()
    edits = {"sort": rows.reverse, "insert": lambda: rows.insert(0, ["x"]), "remove": rows.pop}
    site.google.before("values.get", edits[edit], skip=request_)
    try:
        delivered = dict(read_all(book))
    except SourceChanged:
        assert pages > 1
        delivered = dict(read_all(book))
    assert delivered in (old, site.files())


def test_a_formula_that_changes_at_each_request_does_not_hold_a_tab_back(site, book):
    site.put("a.csv", b"x\n" * 8000)
    rows = site.book.tabs["a"]
    site.google.before("values.get", lambda: rows[-1].append("now"), times=9)
    assert read_all(book)[0][1].endswith(b"x,now\r\n")


@pytest.mark.parametrize("body", [b"", b"{}", b"<html>", b'{"range": "a", "values": [["1"], ["2"'])
@pytest.mark.parametrize("call", ["values.get", "spreadsheets.get", "files.get"])
def test_a_garbled_reply_is_no_empty_tab_or_book(site, call, body):
    site.put("a.csv", b"1\n2\n")
    site.google.intercept(call, lambda _: Reply(body=body), times=99)
    with connect(site) as book:
        book._session._timeout = 0
        with pytest.raises(Unreachable, match="does not answer as Google"):
            read_all(book)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_rows_are_found_wherever_the_reply_is_cut(size):
    rows = [["é 中", '"values": [', "]"], [], ["\\", "a\nb"]]
    reply = {"range": "'\"values\": ['!A1:C3", "values": rows}
    content = json.dumps(reply, indent=2, ensure_ascii=False).encode()
    pieces = (content[start : start + size] for start in range(0, len(content), size))
    assert list(rows_in(pieces)) == rows


def test_a_tab_that_cannot_be_kept_is_not_gone(site, book, monkeypatch, tmp_path):
    site.put("Long.csv", (b"x" * 40_000 + b"\r\n") * 30)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(TryLater, match="temporary file"):
        read_all(book)


def test_an_edit_gives_a_new_stamp_and_ends_the_old_version(site, book):
    site.put("a.csv", b"1\n")
    entry = book.stat("a.csv")
    assert book.stat("a.csv") == entry
    site.put("a.csv", b"2\n")
    assert book.stat("a.csv").stamp != entry.stamp
    with pytest.raises(SourceChanged):
        b"".join(book.read(entry))


@pytest.mark.parametrize("edit", ["put", "take"])
def test_an_edit_during_reading_is_noticed(site, book, edit):
    site.put("a.csv", b"1\n")
    edits = {"put": lambda: site.put("a.csv", b"2\n"), "take": lambda: site.take("a.csv")}
    site.google.before("values.get", edits[edit])
    with pytest.raises(SourceChanged):
        read_all(book)


def test_tabs_are_looked_at_again_for_what_formulas_changed(site, book, clock):
    site.put("a.csv", b"1\n")
    entry = book.stat("a.csv")
    site.book.tabs["a"] = [["2"]]
    clock.now += 600
    assert book.stat("a.csv").stamp != entry.stamp
    assert b"".join(book.read(entry)) == b"2\r\n"


def test_the_xlsx_keeps_its_stamp_until_the_book_is_edited(site, clock):
    site.put("a.csv", b"1\n")
    with connect(site, format="xlsx") as book:
        (entry,) = book.list("", False)
        ((path, content),) = read_all(book)
        assert (path, zipfile.ZipFile(io.BytesIO(content)).namelist()) == ("Book.xlsx", ["a"])
        assert read_all(book) == [(path, content)]
        clock.now += 86400
        assert book.stat(path) == entry
        site.put("b.csv", b"2\n")
        assert book.stat(path).stamp != entry.stamp


def test_a_rate_limit_is_waited_out(site, book):
    site.put("a.csv", b"1\n")
    site.google.fail("values.get", 429, "RATE_LIMIT_EXCEEDED")
    assert read_all(book) == [("a.csv", b"1\r\n")]


def test_a_book_has_no_folders(book):
    with pytest.raises(NotFound, match="no folder Tab") as raised:
        read_all(book, "Tab")
    assert "match" in raised.value.remedy


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"roles": {}}, "share the book"),
        ({"mime_type": "application/vnd.ms-excel"}, "save it as Google Sheets"),
        ({"trashed": True}, "restore it"),
    ],
)
def test_a_book_that_cannot_be_read_is_explained(site, book, change, words):
    vars(site.book).update(change)
    with pytest.raises(NeedsOperator) as raised:
        book.stat("a.csv")
    assert words in raised.value.remedy


def test_an_edit_among_forty_tabs_stays_within_a_minutes_quota(project, site):
    for number in range(40):
        site.put(f"{number}.csv", b"old\n")
    project.rule({"far": site}, source="far:", to={"path": "out", "if_exists": "replace"})
    project.once()
    site.put("7.csv", b"new\n")
    site.google.calls.clear()
    project.once()
    assert project.tree("out") == site.files()
    assert sum(call.startswith("sheets.") for call in site.google.calls) <= 60


def test_tabs_that_come_and_go_are_noticed_though_the_time_lags(site, book):
    site.put("a.csv", b"1\n")
    entry = book.stat("a.csv")
    site.book.tabs["b"] = [["2"]]
    assert b"".join(book.read(book.stat("b.csv"))) == b"2\r\n"
    del site.book.tabs["a"]
    with pytest.raises(SourceChanged):
        b"".join(book.read(entry))
    assert book.stat("a.csv") is None


@pytest.mark.parametrize("rows", [1, 1500])
def test_a_tab_that_has_grown_since_the_listing_is_read_whole(site, book, monkeypatch, rows):
    monkeypatch.setattr(sheet, "_CELLS_AT_ONCE", 26 * 1000)
    site.put("a.csv", b"x\n" * rows)
    entry = book.stat("a.csv")
    site.book.tabs["a"] = [["y"]] * 2500
    assert b"".join(book.read(entry)) == b"y\r\n" * 2500
