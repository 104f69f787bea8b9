"""What `unzip` makes of sound archives."""

import io
import os
import random
import struct
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from filemover.errors import NeedsOperator
from filemover.model import CHUNK_SIZE
from filemover.steps.base import apply_steps
from filemover.steps.zip import ciphers
from tests.steps.archivers import archive_of, packed_by, run, table
from tests.steps.context import FolderContext, make_item, make_step, read, run_step

FILES = {
    "a.csv": table(300_000),
    "empty": b"",
    "short": b"x",
    "Büro/給与 1.bin": random.Random(0).randbytes(40_000) * 4,
}
WINDOWS, UNIX = 0, 3


@pytest.mark.parametrize(
    "command",
    [
        "zip",
        "zip -0",
        "zip -fz",
        "zip -fd",
        "zip -Z bzip2",
        "zip -P pässword",
        "7z",
        "7z -mm=Deflate64",
        "7z -mm=BZip2",
        "7z -mm=LZMA",
        "7z -mm=LZMA:eos=off",
        "7z -ppassword -mem=ZipCrypto",
        "7z -ppassword -mem=AES128 -mm=Copy",
        "7z -ppassword -mem=AES192 -mm=LZMA",
        "7z -ppassword -mem=AES256",
    ],
)
def test_it_reads_what_real_programs_write(command, tmp_path):
    step = {"unzip": {"password": "pässword" if "ä" in command else "password"}}
    unpacked = run_step(step, "in/a.ZIP", packed_by(command, FILES, tmp_path))
    assert unpacked == {f"in/{name}": content for name, content in FILES.items()}


def test_it_reads_what_zip_and_pigz_make_of_a_pipe():
    for command in (["zip", "-q"], ["pigz", "--zip"]):
        assert run_step("unzip", "a.zip", run(*command, input=b"piped")) == {"-": b"piped"}


def named(raw, system, extra=b""):
    """Return an archive whose one member has just these bytes as its name, and no UTF-8 flag."""
    info = zipfile.ZipInfo("#" * len(raw))
    info.create_system, info.extra = system, extra
    return archive_of({info: b"x"}).replace(b"#" * len(raw), raw)


def unicode_path(raw, name):
    return struct.pack("<2HBI", 0x7075, 5 + len(name.encode()), 1, zlib.crc32(raw)) + name.encode()


@pytest.mark.parametrize(
    ("archive", "encoding", "name"),
    [
        pytest.param(named(b"B\x81ro\\a.txt", WINDOWS), None, "Büro/a.txt", id="Windows"),
        pytest.param(
            named(b"\x95\x5c\\a.txt", WINDOWS), "cp932", "表/a.txt", id="Japanese Windows"
        ),
        pytest.param(named("Bu\u0308ro".encode(), UNIX), None, "Bu\u0308ro", id="macOS"),
        pytest.param(named(b"B\xfcro", UNIX), None, "B\udcfcro", id="Latin-1 Unix"),
        pytest.param(named(b"B\xfcro", UNIX), "latin-1", "Büro", id="stated encoding"),
        pytest.param(archive_of({"Büro": b"x"}), "cp866", "Büro", id="UTF-8 flag, as from Java"),
        pytest.param(
            named(b"??.c", WINDOWS, unicode_path(b"??.c", "給与.c")), None, "給与.c", id="WinZip"
        ),
        pytest.param(
            named(b"new", WINDOWS, unicode_path(b"old", "öld")), None, "new", id="stale field"
        ),
        pytest.param(archive_of({"./a//b": b"x"}), None, "a/b", id="needless parts"),
        pytest.param(archive_of({"-$(a) {x}\n%..": b"x"}), None, "-$(a) {x}\n%..", id="odd"),
    ],
)
def test_names(archive, encoding, name):
    step = {"unzip": {"encoding": encoding} if encoding else None}
    assert run_step(step, "a.zip", archive) == {name: b"x"}


def test_a_wrong_encoding_needs_an_operator():
    with pytest.raises(NeedsOperator, match="is not utf-8"):
        run_step({"unzip": {"encoding": "utf-8"}}, "a.zip", named(b"B\x81ro", WINDOWS))


def test_folders_and_macos_litter_are_not_files():
    litter = {"/": b"", "d/": b"", "e\\": b"", "__MACOSX/d/._a": b"fork"}
    assert run_step("unzip", "a.zip", archive_of({**litter, "d/a": b"x"})) == {"d/a": b"x"}
    assert run_step("unzip", "a.zip", archive_of(litter)) == {}
    assert run_step("unzip", "a.zip", archive_of({})) == {}


def test_a_comment_and_padding_may_follow():
    commented = archive_of({"a": b"x"})[:-2] + b"\x05\x00hello"
    assert run_step("unzip", "a.zip", commented + bytes(512)) == {"a": b"x"}


def test_members_of_nested_archives_stay_distinct():
    inner = archive_of({"a": b"abc"})
    outer = make_item("o.zip", archive_of({"d/1.zip": inner, "d/2.zip": inner, "b": b""}))
    with FolderContext() as context:
        items = apply_steps([make_step("unzip")] * 2, outer, context)
    assert [(item.path, item.member, item.size, item.private) for item in items] == [
        ("d/a", "d/1.zip/a", 3, False),
        ("d/a", "d/2.zip/a", 3, False),
        ("b", "b", 0, False),
    ]


def test_what_was_protected_is_private(tmp_path):
    protected = make_item("a.zip", packed_by("zip -P secret", {"a": b"x"}, tmp_path))
    decrypted = make_item("a.zip", archive_of({"a": b"x"}))._replace(private=True)
    step = make_step({"unzip": {"password": "secret"}})
    with FolderContext() as context:
        for item in (protected, decrypted):
            assert [each.private for each in step.apply(item, context)] == [True]


@pytest.mark.parametrize("command", ["zip", "7z -mm=Deflate64"])
def test_members_can_be_read_at_once_and_leave_nothing_open(command, tmp_path):
    archive = make_item("a.zip", packed_by(command, FILES, tmp_path))
    with FolderContext() as context, ThreadPoolExecutor(4) as pool:
        items = list(make_step("unzip").apply(archive, context)) * 4
        assert list(pool.map(read, items)) == [FILES[item.path] for item in items]
        abandoned = max(items, key=lambda item: item.size).open()
        next(abandoned)
    open_files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert not [path for path in open_files if path.startswith(str(context.folder))]


def traced(archive):
    """Return the one member's size, the peak memory while reading it, and the memory left."""
    step, item = make_step("unzip"), make_item("a.zip", archive)
    tracemalloc.start()
    try:
        with FolderContext() as context:
            (member,) = step.apply(item, context)
            size = sum(map(len, member.open()))
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return size, peak, left


@pytest.mark.parametrize("method", ["Deflate", "Deflate64", "BZip2", "LZMA"])
def test_memory_is_flat_however_far_a_member_expands(method, tmp_path):
    size, peak, _ = traced(packed_by(f"7z -mx=1 -mm={method}", {"a": bytes(40 << 20)}, tmp_path))
    assert size == 40 << 20
    assert peak < 12 * CHUNK_SIZE


def test_deflate64_keeps_none_of_its_input(tmp_path):
    archive = packed_by("7z -mx=1 -mm=Deflate64", {"a": table(2_000_000)}, tmp_path)
    assert zipfile.ZipFile(io.BytesIO(archive)).getinfo("a").compress_type == 9
    assert traced(archive)[2] < len(archive) / 10


def test_zipcrypto_is_decrypted_once_however_often_it_is_read(tmp_path, monkeypatch):
    decrypted = []

    def counting(archive, member, *rest):
        decrypted.append(member.name)
        return zipcrypto(archive, member, *rest)

    zipcrypto = ciphers._zipcrypto
    monkeypatch.setattr(ciphers, "_zipcrypto", counting)
    files = {"a.csv": b"1,2\n" * 1000, "empty": b"", "b.csv": b"3,4\n"}
    archive = packed_by("zip -P secret", files, tmp_path)
    assert run_step({"unzip": {"password": "secret"}}, "a.zip", archive) == files
    assert sorted(decrypted) == sorted(files)
