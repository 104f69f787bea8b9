"""What `zip` writes."""

import io
import random
import zipfile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filemover.errors import NeedsOperator
from filemover.steps.deflate import BLOCK_SIZE
from filemover.steps.zip import records
from tests.steps.archivers import run, table
from tests.steps.context import MTIME, NOW, run_step


def assert_everyone_reads(packed, name, content, folder):
    (folder / "a.zip").write_bytes(packed)
    run("unzip", "a.zip", "-d", "unzip", cwd=folder)
    assert b"WARNING" not in run("7z", "x", "-o7z", "a.zip", cwd=folder).upper()
    for program in ("unzip", "7z"):
        assert {f.name: f.read_bytes() for f in (folder / program).iterdir()} == {name: content}
    assert zipfile.ZipFile(io.BytesIO(packed)).read(name) == content
    assert run_step("unzip", "a.zip", packed) == {name: content}


@pytest.mark.parametrize("size", [0, 100, 3 * BLOCK_SIZE + 1])
def test_real_programs_read_it(size, tmp_path):
    packed = run_step("zip", "june/Müller 給与.csv", table(size))["june/Müller 給与.csv.zip"]
    assert_everyone_reads(packed, "Müller 給与.csv", table(size), tmp_path)


@pytest.mark.parametrize("compressible", [True, False])
def test_zip64_comes_when_the_content_turns_out_large(compressible, tmp_path, monkeypatch):
    monkeypatch.setattr("filemover.steps.zip.writer.ZIP64_FROM", 1000)
    content = bytes(2000) if compressible else random.Random(0).randbytes(2000)
    packed = run_step("zip", "a", content)["a.zip"]
    assert zipfile.ZipFile(io.BytesIO(packed)).getinfo("a").extract_version == 45
    assert (records.END64_MARK in packed) != compressible
    assert_everyone_reads(packed, "a", content, tmp_path)


@given(
    st.binary(min_size=1, max_size=250).filter(lambda raw: not set(raw) & set(b"/\\\0")),
    st.binary(),
    st.sampled_from([1, 20_000]),
    st.integers(1, 9),
)
def test_unzip_undoes_zip(raw_name, seed, repeats, level):
    name = f"d/{raw_name.decode(errors='surrogateescape')}.csv"
    assert run_step([{"zip": str(level)}, "unzip"], name, seed * repeats) == {name: seed * repeats}


def test_the_bytes_depend_on_name_content_and_modification_time_alone():
    content = table(3 * BLOCK_SIZE + 1)
    first = run_step("zip", "a", content)
    assert run_step("zip", "a", content, piece=4099, now=NOW.replace(year=2030)) == first
    assert run_step("zip", "a", content, mtime=MTIME + 2) != first


@pytest.mark.parametrize(
    ("mtime", "shown"),
    [
        (MTIME, (2026, 12, 24, 11, 30, 10)),
        (0, (1980, 1, 1, 17, 0, 0)),
        (1e13, (2107, 12, 30, 17, 0, 0)),
    ],
)
def test_the_member_has_the_source_time_in_the_rules_zone(mtime, shown):
    now = NOW.astimezone(ZoneInfo("America/Denver"))
    packed = run_step("zip", "a", b"", mtime=mtime, now=now)["a.zip"]
    assert zipfile.ZipFile(io.BytesIO(packed)).getinfo("a").date_time == shown


def test_a_password_protects_even_a_file_that_is_a_zip_already():
    (packed,) = run_step({"zip": {"password": "pässword"}}, "a.zip", b"x").values()
    assert run_step({"unzip": {"password": "pässword"}}, "a.zip.zip", packed) == {"a.zip": b"x"}
    with pytest.raises(NeedsOperator, match="protected by a password"):
        run_step("unzip", "a.zip.zip", packed)


def test_a_file_in_that_state_already_passes_through():
    assert run_step("zip", "a.ZIP", b"x") == {"a.ZIP": b"x"}
    assert run_step("unzip", "a.xlsx", b"x") == {"a.xlsx": b"x"}
