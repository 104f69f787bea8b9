"""The process that reads a bundle's local files ahead."""

import hashlib
from contextlib import closing

import pytest

from filemover.backends.local.read_ahead import ReadAhead
from filemover.backends.local.store import LocalStore


@pytest.fixture
def reader():
    with closing(ReadAhead()) as reader:
        yield reader


def entry(path, content=b"first"):
    path.write_bytes(content)
    return LocalStore().stat(str(path))


def test_only_small_finished_files_of_the_listed_version_are_read(reader, tmp_path):
    good, changed, gone, unfinished = (entry(tmp_path / name) for name in "abcd")
    large = entry(tmp_path / "large", bytes(40_000))
    (tmp_path / "b").write_bytes(b"second")
    (tmp_path / "c").unlink()
    with (tmp_path / "d").open("ab"):
        reader.request([changed, gone, unfinished, large, good])
        contents = reader.collect()
    assert contents == {(good.path, good.stamp): (b"first", hashlib.md5(b"first").hexdigest())}


def test_a_dead_process_leaves_the_reading_to_its_caller(reader, tmp_path):
    reader._process.kill()
    reader._process.wait()
    for _ in range(2):
        reader.request([entry(tmp_path / "a")])
        assert reader.collect() == {}
