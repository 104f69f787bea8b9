"""What `untar` reads and refuses. It refuses before it returns a single member."""

import gzip
import os
import tarfile

import pytest

from filemover.errors import BadContent
from tests.steps.archivers import run, table
from tests.steps.context import FolderContext, make_item, make_step, run_step

FILES = {
    "empty": b"",
    "june/Müller 給与.csv": table(1500),
    "caf\udce9": b"a name in Latin-1",
    "long/" * 25 + "name": b"x" * 512,
}


def entry(name, content=b"", format=tarfile.GNU_FORMAT, **fields):
    header = tarfile.TarInfo(name)
    header.size = len(content)
    for field, value in fields.items():
        setattr(header, field, value)
    return header.tobuf(format) + content + bytes(-len(content) % 512)


def tar(*entries):
    return b"".join(entries) + bytes(1024)


def refusal(archive, name="a.tar", **options):
    with FolderContext() as context, pytest.raises(BadContent) as caught:
        make_step({"untar": options}).apply(make_item(name, archive), context)
    return caught.value.cause


@pytest.mark.parametrize(
    ("name", "format", "program"),
    [
        ("a.tar", "gnu", None),
        ("a.TAR", "ustar", None),
        ("a.tgz", "posix", "gzip"),
        ("a.tar.gz", "oldgnu", "gzip"),
        ("a.tar.zst", "gnu", "zstd"),
        ("a.tar.xz", "posix", "xz"),
        ("a.tbz2", "gnu", "bzip2"),
    ],
)
def test_it_reads_what_tar_writes(name, format, program, project):
    for path, content in FILES.items():
        project.put(f"in/{path}", content)
    (project.folder / "in/empty folder").mkdir()
    archive = run("tar", "c", f"--format={format}", ".", cwd=project.folder / "in")
    archive = run(program, "-c1", input=archive) if program else archive
    assert run_step("untar", f"d/{name}", archive) == {f"d/{k}": v for k, v in FILES.items()}


def test_other_files_pass_through_and_an_empty_archive_gives_nothing():
    assert run_step("untar", "a.csv.gz", b"x") == {"a.csv.gz": b"x"}
    assert run_step("untar", "a.tar", tar()) == {}


def test_a_leading_slash_and_the_metadata_of_macos_are_dropped():
    archive = tar(entry("/srv/a", b"a"), entry("._a", b"\0\5\x16\7rest"), entry("._b", b"data"))
    assert run_step("untar", "a.tar", archive) == {"srv/a": b"a", "._b": b"data"}


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_cut_is_refused(format):
    archive = tar(*(entry(name, content, format) for name, content in FILES.items()))
    for length in (at + step for at in range(0, len(archive), 512) for step in (0, 1, 200, 511)):
        assert "cut short" in refusal(archive[:length]), length


def test_damage_between_the_files_is_refused():
    first, second = entry("a", b"a"), entry("b", b"b")
    for rest in (b"c" + second[1:], bytes(512) + second[512:], bytes(1024) + second):
        assert "byte 1,024 starts neither a file nor the end" in refusal(tar(first, rest))
    assert "not a tar file" in refusal(b"<html>" * 500)
    assert "cut short" in refusal(gzip.compress(tar(first))[:-4], "a.tgz")


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (entry("../a"), "would lead outside"),
        (entry("/d/../../a"), "would lead outside"),
        (entry("..\\a"), "would lead outside"),
        (entry("b", format=tarfile.PAX_FORMAT, pax_headers={"path": "../b"}), "would lead outside"),
        (entry("."), "has no file name"),
        (entry("b", type=tarfile.SYMTYPE, linkname="fine"), "is a link"),
        (entry("b", type=tarfile.LNKTYPE, linkname="fine"), "is a link"),
        (entry("b", type=tarfile.CHRTYPE), "is a device"),
        (entry("b", type=tarfile.FIFOTYPE), "is a device, a pipe"),
        (entry("./fine"), "uses the name 'fine' twice"),
        (entry("fine/b"), "uses the name 'fine' twice"),
        (entry("b" * 70_000), "over 64 KiB"),
        (entry("b", size=-512), "damaged"),
        (entry("b" * 200)[:1024] * 2000, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_bad_member_refuses_the_archive(entries, said):
    assert said in refusal(tar(entry("fine", b"x"), entries))


def test_a_sparse_file_is_refused(tmp_path):
    (tmp_path / "holes").write_bytes(b"x")
    os.truncate(tmp_path / "holes", 2**30)
    assert "sparse" in refusal(run("tar", "cS", "holes", cwd=tmp_path))


def test_the_limits():
    archive = tar(entry("a", b"x" * 600), entry("b", b"x" * 400))
    assert len(run_step({"untar": {"max_files": "2", "max_size": "1kB"}}, "a.tar", archive)) == 2
    assert "max_files (1)" in refusal(archive, max_files="1")
    assert "more than max_size" in refusal(archive, max_size="999B")
    assert "max_files (1)" in refusal(tar(entry("d", type=tarfile.DIRTYPE) * 3000), max_files="1")


def test_a_compressed_bomb_is_refused_before_it_fills_the_spool():
    bomb = gzip.compress(entry("a", size=2**33)) + gzip.compress(bytes(2**20)) * 2**13
    assert "unpacks to more than max_size" in refusal(bomb, "a.tgz", max_size="1MB", max_files="1")
