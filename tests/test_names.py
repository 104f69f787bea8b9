import pytest
from hypothesis import given
from hypothesis import strategies as st

from filemover.errors import BadContent
from filemover.text import names


@pytest.mark.parametrize(
    ("stem", "extension"),
    [
        ("a.v2", ".csv.gz"),
        ("a", ".TAR.GZ.gpg"),
        ("a.b", ".csv"),
        ("log.2027.01.04", ".gz"),
        ("a", ".7z"),
        (".profile", ""),
        ("README", ""),
        ("a.", ""),
    ],
)
def test_extensions(stem, extension):
    assert names.split_extension(stem + extension) == (stem, extension)


def test_the_number_goes_before_the_extension():
    assert names.numbered("x.y/a.csv.gz", 2) == "x.y/a_2.csv.gz"


@pytest.mark.parametrize(
    ("folder", "path", "expected"),
    [
        ("/in", "/in/a/b", "a/b"),
        ("/in", "/in", ""),
        ("/in", "/inbox", None),
        ("/", "/a", "a"),
        ("", "a", "a"),
        ("", "/a", None),
    ],
)
def test_below(folder, path, expected):
    assert names.below(folder, path) == expected


def test_a_confined_path_cannot_leave_its_folder():
    assert names.confined("//a/./..b/") == "a/..b"
    for path in ("..", "a/../b", "a\0"):
        with pytest.raises(BadContent):
            names.confined(path)


@given(st.binary())
def test_any_bytes_survive_as_a_name(raw):
    assert names.to_bytes(names.from_bytes(raw)) == raw


def test_a_printable_name_stays_on_one_line():
    assert names.printable(names.from_bytes(b"caf\xc3\xa9\n\xff")) == r"café\n\xff"
