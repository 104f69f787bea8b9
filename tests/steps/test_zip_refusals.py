"""What `unzip` refuses. It does so before it returns a single member."""

import errno
import random
import struct
import zipfile

import pytest

from filemover.errors import BadContent, NeedsOperator, TryLater
from filemover.steps.zip import records
from tests.steps.archivers import archive_of, packed_by, run, table
from tests.steps.context import FolderContext, make_item, make_step, read, run_step

FILES = {"a.csv": table(200), "b.csv": table(150)}


def refusal(archive, kind=BadContent, **options):
    with FolderContext() as context, pytest.raises(kind) as caught:
        make_step({"unzip": options}).apply(make_item("a.zip", archive), context)
    return f"{caught.value.cause}; {caught.value.remedy}"


def patched(archive, offset, data):
    return archive[:offset] + data + archive[offset + len(data) :]


def claiming(archive, size):
    """Return the archive with another size in its first member's entry."""
    return patched(archive, archive.index(records.CENTRAL_MARK) + 24, struct.pack("<I", size))


@pytest.mark.parametrize(
    ("command", "kinds"),
    [
        ("zip", BadContent),
        ("zip -0 -fz", BadContent),
        ("7z -mm=Deflate64", BadContent),
        ("7z -mm=BZip2", BadContent),
        ("7z -mm=LZMA", BadContent),
        ("zip -P secret", (BadContent, NeedsOperator)),
        ("7z -psecret -mem=AES256", (BadContent, NeedsOperator)),
    ],
)
def test_damage_to_any_byte_is_refused_or_harmless(command, kinds, tmp_path):
    files = {name: content * 3 for name, content in FILES.items()}
    archive = packed_by(command, files, tmp_path)
    step, refused = make_step({"unzip": {"password": "secret"}}), 0
    for offset, byte in enumerate(archive):
        damaged = patched(archive, offset, bytes([byte ^ 0xFE]))
        with FolderContext() as context:
            try:
                items = step.apply(make_item("a.zip", damaged), context)
            except kinds:
                refused += 1
            else:
                assert {item.path: read(item) for item in items} == files, offset
    assert refused > len(archive) / 2


def test_every_truncation_is_refused_even_with_a_zip_inside():
    archive = archive_of({"inner.zip": archive_of({"a": b"x"})}, zipfile.ZIP_STORED)
    for length in range(len(archive)):
        assert "a.zip is damaged" in refusal(archive[:length])


def test_the_cause_is_named():
    archive = archive_of(FILES, zipfile.ZIP_STORED)
    assert "is not a zip file" in refusal(b"<html>" * 20)
    assert "text-mode" in refusal(archive.replace(b"\n", b"\r\n"))
    assert "resumed" in refusal(archive + archive)
    assert "'b.csv' in a.zip is damaged" in refusal(archive.replace(FILES["b.csv"], bytes(150)))


@pytest.mark.parametrize("name", ["../a", "d/../../a", "..\\a", "d/..", "/../a", "C:\\a", "c:/a"])
def test_a_member_that_leads_outside(name):
    assert "would lead outside" in refusal(archive_of({"fine": b"x", name: b"x"}))


def test_a_leading_slash_is_dropped_and_may_make_a_name_repeat():
    files = {"/etc/a": b"a", "\\\\host\\b": b"b"}
    assert run_step("unzip", "d/a.zip", archive_of(files)) == {"d/etc/a": b"a", "d/host/b": b"b"}
    assert "'etc/a' twice" in refusal(archive_of(files | {"etc/a": b"other"}))


def test_a_name_with_a_nul_or_none_at_all():
    assert "outside" in refusal(archive_of({"a###": b"x"}).replace(b"a###", b"a\0.b"))
    assert "no file name" in refusal(archive_of({"d/": b"content"}))
    assert "no file name" in refusal(archive_of({".": b"content"}))


def test_a_link(tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    run("zip", "--symlinks", "a.zip", "link", cwd=tmp_path)
    assert "'link' in a.zip is a link" in refusal((tmp_path / "a.zip").read_bytes())


@pytest.mark.parametrize("other", ["./d/a", "d\\a", "d/a/b"])
def test_a_repeated_name(other):
    assert "'d/a' twice" in refusal(archive_of({"d/a": b"1", "d/a.csv": b"", other: b"2"}))


def test_the_limits_are_exact():
    archive = archive_of(FILES)
    assert "raise max_size" in refusal(archive, max_size="349")
    assert "raise max_files" in refusal(archive, max_files="1")
    step = make_step({"unzip": {"max_size": "350", "max_files": "2"}})
    with FolderContext() as context:
        assert len(list(step.apply(make_item("a.zip", archive), context))) == 2


def test_the_size_limit_applies_before_anything_is_unpacked():
    assert "unpack to 4.0GB" in refusal(claiming(archive_of(FILES), 4 * 10**9), max_size="1GB")


def test_a_member_cannot_understate_its_size():
    assert "larger than it claims" in refusal(claiming(archive_of({"a": bytes(10**7)}), 10))


def test_long_names_count_against_the_limit():
    folders = {f"{number}{'d' * 60_000}/": b"" for number in range(20)}
    assert "max_files" in refusal(archive_of(folders), max_files="10")


def test_members_cannot_share_their_bytes():
    archive = archive_of({"a": table(1000)})
    start, end = archive.index(records.CENTRAL_MARK), archive.index(records.END_MARK)
    tail = records.END.pack(records.END_MARK, 0, 0, 2, 2, 2 * (end - start), start, 0)
    assert "overlap" in refusal(archive[:end] + archive[start:end] + tail)


def test_what_is_not_supported_is_named(tmp_path, monkeypatch):
    assert "method 98" in refusal(packed_by("7z -mm=PPMd", {"a": table(1000)}, tmp_path / "ppmd"))
    noise = {"a": random.Random(0).randbytes(100_000)}
    assert "split archive" in refusal(packed_by("zip -s 64k", noise, tmp_path / "split"))
    monkeypatch.setattr("filemover.steps.zip.methods.LARGEST_DICTIONARY", 199)
    assert "LZMA dictionary" in refusal(archive_of(FILES, zipfile.ZIP_LZMA))


@pytest.mark.parametrize("command", ["zip -P secret", "7z -psecret -mem=AES256"])
def test_a_missing_or_wrong_password_needs_an_operator(command, tmp_path):
    archive = packed_by(command, FILES, tmp_path)
    assert "give unzip its password" in refusal(archive, NeedsOperator)
    message = refusal(archive, NeedsOperator, password="hunter2")
    assert "wrong password" in message and "hunter2" not in message


def test_a_wrong_password_that_passes_zipcrypto_is_not_taken_for_damage(tmp_path):
    archive = packed_by("zip -P secret", {"a.csv": b"1,2\n"}, tmp_path)
    messages = (refusal(archive, NeedsOperator, password=f"wrong{n}") for n in range(10_000))
    assert any("or it is damaged" in message for message in messages)


def test_aes_notices_damage_without_a_crc(tmp_path):
    archive = packed_by("7z -psecret -mem=AES256 -mm=Copy", {"a": bytes(1000)}, tmp_path)
    assert "authentication code" in refusal(patched(archive, 500, b"flip"), password="secret")


def test_a_full_spool_means_try_later():
    class FullContext(FolderContext):
        def spool(self, item):
            raise OSError(errno.ENOSPC, "No space left on device")

    with FullContext() as context, pytest.raises(TryLater, match="No space"):
        make_step("unzip").apply(make_item("a.zip", archive_of(FILES)), context)
