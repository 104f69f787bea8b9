"""The zip and tar archives of many members, as the real programs read them."""

import gzip
import io
import random
import tarfile
import zipfile
from datetime import UTC

import pytest

from filemover.errors import NeedsOperator, SourceChanged, TryLater
from filemover.steps.tar.writer import _headers, write_tar
from filemover.steps.zip.writer import write_zip
from tests.servers.site import tree
from tests.steps.archivers import run, table
from tests.steps.context import MTIME, FolderContext, make_item, run_step
from tests.steps.streams import Upstream

FILES = {
    "empty": b"",
    "noise": random.Random(0).randbytes(300_001),
    "june/Müller 給与.csv": table(5000),
    "long/" * 30 + "name": b"x" * 512,
}


def members(files=FILES):
    return ((make_item(name, content, 70_001), MTIME) for name, content in files.items())


@pytest.mark.parametrize("zip64_from", [1000, 2**32 - 1])
@pytest.mark.parametrize("password", [None, "correct horse"])
def test_real_programs_read_a_zip(password, zip64_from, tmp_path, monkeypatch):
    monkeypatch.setattr("filemover.steps.zip.writer.ZIP64_FROM", zip64_from)
    packed = b"".join(write_zip(members(), UTC, password=password))
    (tmp_path / "a.zip").write_bytes(packed)
    said = run("7z", "x", f"-p{password}", "-o7z", "a.zip", cwd=tmp_path)
    assert b"WARNING" not in said.upper()
    assert tree(tmp_path / "7z") == FILES
    assert run_step({"unzip": {"password": password}}, "a.zip", packed) == FILES
    if password:
        assert b"AES-256" in run("7z", "l", "-slt", "a.zip", cwd=tmp_path)
        assert FILES["noise"][1000:1016] not in packed
    else:
        run("unzip", "a.zip", "-d", "unzip", cwd=tmp_path)
        assert tree(tmp_path / "unzip") == FILES
    # A salt that came twice would give two members one key stream.
    assert (b"".join(write_zip(members(), UTC, password=password)) == packed) == (not password)


def test_an_empty_password_does_not_give_an_open_zip():
    with pytest.raises(NeedsOperator, match="password is empty"):
        next(write_zip(members(), UTC, password=""))


def test_a_zip_counts_its_members_in_zip64_when_they_are_many(tmp_path, monkeypatch):
    monkeypatch.setattr("filemover.steps.zip.writer._MANY_ENTRIES", 3)
    packed = b"".join(write_zip(members(), UTC))
    assert b"PK\x06\x06" in packed[-100:]
    assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == list(FILES)


def test_a_zip_keeps_the_order_of_many_small_members_and_a_few_large():
    draw = random.Random(1)
    files = {str(n): draw.randbytes(50_000 if n in (0, 300, 301, 700) else n) for n in range(1000)}
    with zipfile.ZipFile(io.BytesIO(b"".join(write_zip(members(files), UTC)))) as archive:
        assert [(name, archive.read(name)) for name in archive.namelist()] == list(files.items())


def test_a_small_member_is_deflated_unless_it_is_compressed_already():
    files = {"text": table(9000), "text.gz": gzip.compress(table(9000)), "all": bytes(range(256))}
    with zipfile.ZipFile(io.BytesIO(b"".join(write_zip(members(files), UTC)))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
        text, packed, _ = archive.infolist()
    assert text.compress_size < text.file_size * 0.7
    assert packed.compress_size == packed.file_size + 5  # That is the head of a stored block.


@pytest.mark.parametrize("name", ["a", "é" * 50, "é" * 50 + "a", "a/" * 300 + "\udcff"])
@pytest.mark.parametrize("number", [0, 8**11 - 1, 8**11, 2**50])
def test_a_tars_headers_are_those_of_tarfile(name, number):
    theirs = tarfile.TarInfo(name)
    theirs.size = theirs.mtime = number
    expected = theirs.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
    assert _headers(make_item(name, b""), number, number) == expected


def test_tar_reads_a_tar_whether_or_not_the_sizes_were_known(tmp_path):
    files = FILES | {"caf\udce9": b"a name in Latin-1"}
    with FolderContext() as context:
        packed = b"".join(write_tar(members(files), context.spool))
        assert not list(context.folder.iterdir())
        unsized = ((item._replace(size=None), mtime) for item, mtime in members(files))
        assert b"".join(write_tar(unsized, context.spool)) == packed
    run("tar", "x", input=packed, cwd=tmp_path)
    assert tree(tmp_path) == files
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        assert {each.mtime for each in archive} == {MTIME}


@pytest.mark.parametrize("listed", [2, 4])
def test_a_tar_fails_if_a_member_has_another_size_than_listed(listed):
    item = make_item("a", b"abc")._replace(size=listed)
    with pytest.raises(SourceChanged, match="a had 3 bytes"):
        b"".join(write_tar([(item, MTIME)], None))


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_a_member_is_closed_when_it_fails_and_when_the_reader_stops(write):
    failing, abandoned = Upstream(b"abc", TryLater("no")), Upstream()
    with pytest.raises(TryLater):
        b"".join(write([(failing.item._replace(size=3), MTIME)], None))
    chunks = write([(abandoned.item._replace(size=10**7), MTIME)], None)
    next(chunks)
    chunks.close()
    assert (failing.closed, abandoned.closed, abandoned.finished) == (True, True, False)
