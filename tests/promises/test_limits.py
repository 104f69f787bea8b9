"""Past each limit in docs/limits.md, the refusal is clear and comes within caps on memory and CPU.

The parsers that no other test feeds arbitrary input are fuzzed here too.
"""

import gzip
import hashlib
import os
import struct
import subprocess
import zipfile
from contextlib import suppress
from resource import RLIMIT_CPU, RLIMIT_DATA

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from filemover.engine.pipeline.checksums import Checksums
from filemover.errors import MoverError
from filemover.text.templates import Template
from tests.promises.forked import Forked
from tests.steps.archivers import archive_of
from tests.steps.context import run_step

MIB = 2**20
# The data segment counts each thread's whole stack, and all the libraries that the tests preload.
CAPS = {RLIMIT_CPU: 8, RLIMIT_DATA: 400 * MIB}
RULE = "rules: {job: {from: in, to: out}}\n"
MD5 = hashlib.md5(b"a").hexdigest()


def capped(project, *arguments, status):
    command = Forked(project.folder, *arguments, limits=CAPS)
    assert command.finish() == status, f"-9 means the cap on CPU time\n{command.log[:2000]}"
    assert "MemoryError" not in command.log, command.log[:2000]
    return command.log


def refusal(project, *arguments, status=1):
    log = capped(project, *arguments, status=status)
    assert len(log) < 20_000, f"{len(log):,} characters are too many to read: {log[:500]}"
    assert project.tree("out") == {}
    return log


def make_huge(path, start=b""):
    """Make a sparse file that is far larger than the cap on memory."""
    path.write_bytes(start)
    os.truncate(path, 4096 * MIB)


def test_the_caps_take_effect(project):
    project.put("in/a", b"a")
    greedy = "dd if=/dev/zero of=/dev/null bs=500M count=1"
    project.rule(before=greedy)
    assert "memory exhausted" in refusal(project, "once")


def billion_laughs(merge):
    levels = ["a0: &a0 {x: y}"]
    for n in range(1, 25):
        aliases = ", ".join([f"*a{n - 1}"] * 9)
        levels.append(f"a{n}: &a{n} " + (f"{{<<: [{aliases}]}}" if merge else f"[{aliases}]"))
    return "\n".join(levels)


RULES_FILES = {
    "brackets": (lambda: "rules: " + "[" * MIB, "nested"),
    "indentation": (lambda: "".join(" " * n + "a:\n" for n in range(2000)), "more than 32 deep"),
    "aliases": (lambda: billion_laughs(merge=False), "more than 250,000 values"),
    "merges": (lambda: billion_laughs(merge=True), "more than 250,000 values"),
    "values": (lambda: "rules: [" + "a," * MIB + "]", "more than 250,000 values"),
    "duration": (lambda: RULE + "defaults: {settle: 36501d}", "more than 100 years"),
    "retries": (lambda: RULE + "defaults: {retries: 1001}", "1000 or less"),
    "connections": (
        lambda: RULE + "connections: {far: {type: ftp, host: 127.0.0.1, max_connections: 65}}",
        "64 or less",
    ),
}


@pytest.mark.parametrize("name", RULES_FILES)
def test_a_rules_file_past_a_limit(project, name):
    text, message = RULES_FILES[name]
    project.write_rules(text())
    assert message in refusal(project, "check", status=2)


@pytest.mark.parametrize(
    ("file", "arguments", "status", "message"),
    [
        ("rules.yaml", ["check"], 2, "4 MiB at most"),
        ("table.csv", ["import", "table.csv"], 2, "2 MiB at most"),
        ("in/a.md5", ["once"], 1, "over 16 MiB"),
    ],
)
def test_a_huge_file_is_refused_unread(project, file, arguments, status, message):
    project.rule(match="a", verify_against="{name}.md5")
    project.put("in/a", b"a")
    make_huge(project.folder / file)
    assert message in refusal(project, *arguments, status=status)


SFTP = {"type": "sftp"}
READ_WHOLE = {
    "pgp": ({}, {"steps": [{"encrypt": {"pgp": "huge"}}]}),
    "key_file": ({}, {"steps": [{"encrypt": {"key_file": "huge"}}]}),
    "ssh key": (SFTP | {"key_file": "huge"}, {}),
    "reference": (SFTP | {"password": "${file:huge}"}, {}),
    "secrets_file": (SFTP | {"password": "${secret:a.b}"}, {}),
    "google": ({"type": "drive", "credentials_file": "huge"}, {}),
}


@pytest.mark.parametrize("name", READ_WHOLE)
def test_a_backup_named_in_place_of_a_key_is_refused_unread(project, site_of, name):
    connection, keys = READ_WHOLE[name]
    if connection:
        connection = site_of(connection["type"]).options | connection
    make_huge(project.folder / "huge")
    rule = {"from": "in", "to": "far:out" if connection else "out", **keys}
    project.write_rules(
        {
            "settings": {"secrets_file": "huge"},
            "connections": {"far": connection} if connection else {},
            "rules": {"job": rule},
        }
    )
    check = Forked(project.folder, "check", "--connect", limits=CAPS)
    assert check.finish() in (1, 2) and "huge" in check.log, check.log


def claiming(size):
    """Return an archive whose directory says that each of its 40 files has this size."""
    archive = archive_of({str(number): b"abc" for number in range(40)}, zipfile.ZIP_STORED)
    return archive.replace(struct.pack("<II", 3, 3), struct.pack("<II", 3, size))


def understating():
    archive = archive_of({"a": bytes(50 * MIB)})
    return archive.replace(struct.pack("<I", 50 * MIB), struct.pack("<I", 10))


def with_large_dictionary():
    archive = archive_of({"a": b"abc"}, zipfile.ZIP_LZMA)
    archive = archive.replace(struct.pack("<IH", 3, 1), struct.pack("<IH", 1024 * MIB, 1))
    return archive.replace(b"\x5d" + struct.pack("<I", 8 * MIB), b"\x5d\xff\xff\xff\xff")


def crowded():
    return archive_of(dict.fromkeys(map(str, range(100_001)), b""), zipfile.ZIP_STORED)


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (lambda: claiming(2**32 - 2), "more than max_size"),
        (understating, "larger than it claims"),
        (with_large_dictionary, "LZMA dictionary"),
        (crowded, "more than max_files (100000)"),
    ],
)
def test_an_archive_past_a_limit(project, archive, message):
    project.rule(steps="unzip", remove_source=True)
    project.put("in/a.zip", archive())
    assert message in refusal(project, "once")
    assert project.tree("in").keys() == {"a.zip"}


@pytest.mark.parametrize("piece", [b"x", b",", b'"\n' + b"x\n" * (MIB // 2 - 1)], ids="x,q")
def test_a_row_without_an_end(project, piece):
    project.rule(steps=["gunzip", {"edit_columns": {"set": {"1": "new"}}}])
    project.put("in/a.csv.gz", gzip.compress(piece * (MIB // len(piece))) * 4096)
    assert "longer than 1,000,000 characters" in refusal(project, "once")


def test_a_title_of_the_widest_rows_fits_in_memory(project):
    project.rule(steps=[{"edit_columns": {"set": {"pay": "new"}}}])
    project.put("in/a.csv", (b"ab," * 333_000 + b"\n") * 25)
    assert "pay" in refusal(project, "once")


@pytest.mark.parametrize("filler", [b" " * 79 + b"\n", b"0", b"/a"], ids=range(3))
def test_the_largest_checksum_file_of_nonsense(project, filler):
    project.rule(match="a", verify_against="{name}.md5")
    project.put("in/a", b"a")
    project.put("in/a.md5", filler * (16 * MIB // len(filler)))
    assert "has no MD5 or SHA-256" in refusal(project, "once")


def test_a_commands_flood_of_output_is_cut(project):
    project.rule(after=["sh", "-c", "head -c 10000000 /dev/zero | tr '\\0' x; seq 200000"])
    project.put("in/a", b"a")
    log = capped(project, "once", status=0)
    assert "only the first 1000 lines" in log and "x" * 4096 in log and "x" * 4097 not in log
    assert log.count("\n") < 1010


def test_the_longest_name_is_delivered(project):
    project.rule(remove_source=True)
    project.put("in/" + "n" * 255, b"a")
    capped(project, "once", status=0)
    assert project.tree("out") == {"n" * 255: b"a"} and project.tree("in") == {}


def test_a_name_that_a_step_makes_too_long(project):
    project.rule(steps="gzip", remove_source=True)
    project.put("in/" + "n" * 255, b"a")
    assert "too long" in refusal(project, "once")
    assert len(project.tree("in")) == 1


@pytest.mark.parametrize(
    "name", ["n" * 60_000, "a" + ".gz" * 20_000 + "!.", "d/" * 30_000 + "a"], ids=["n", "gz", "d/"]
)
def test_the_longest_names_that_an_archive_can_hold(project, name):
    project.rule(steps=["unzip", "timestamp"])
    project.put("in/a.zip", archive_of({name: b"a"}))
    assert "too long" in capped(project, "once", status=1)


def test_folders_nested_as_deep_as_a_path_allows(project):
    project.rule(steps="unzip")
    project.put("in/a.zip", archive_of({"d/" * 1500 + "a": b"a"}))
    try:
        assert Forked(project.folder, "once", limits=CAPS).finish() in (0, 1)
    finally:
        # pytest's own removal is recursive.
        subprocess.run(["rm", "-rf", project.folder / "out"], check=True)


def test_a_key_too_long_for_s3(project, site_of):
    site = site_of("s3")
    project.rule({"far": site}, to=site.location("far", "folder/" * 150))
    project.put("in/a", b"a")
    assert "over 1,024 bytes" in refusal(project, "once")


FORMATS = ["{digest}  {name}", "{digest} *{name}", "MD5 ({name}) = {digest}", "{digest}  ./{name}"]
FILE_NAMES = st.text("aAb1. ()=:*-é", min_size=1, max_size=4).filter(lambda it: it == it.strip())


def digest_for(name, checksum_file):
    digests = Checksums(checksum_file).of(name, Template.parse("{name}.md5"))
    return digests.pop() if len(digests) == 1 else None


@settings(max_examples=300)
@given(
    st.lists(FILE_NAMES, min_size=1, max_size=4, unique=True),
    st.sampled_from(FORMATS),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example(["a.csv", "A.csv"], FORMATS[0], "\n", "utf-8")
@example(["é.csv", "b.csv"], FORMATS[0], "\r\n", "utf-16")
def test_each_file_in_a_list_of_checksums_gets_its_own(names, form, end, encoding):
    digests = {name: hashlib.md5(name.encode()).hexdigest() for name in names}
    text = "".join(form.format(name=name, digest=it) + end for name, it in digests.items())
    assert {name: digest_for(name, text.encode(encoding)) for name in names} == digests


@settings(max_examples=300)
@given(FILE_NAMES, st.lists(st.sampled_from([MD5.encode(), b"a", b" ", b"\n"]) | st.binary()))
def test_any_bytes_give_a_digest_that_they_hold_or_none(name, pieces):
    content = b"".join(pieces)
    digest = digest_for(name, content)
    assert digest is None or digest.encode() in content.replace(b"\0", b"").lower()


CSV_PIECES = [*(bytes([each]) for each in b'a,;"\r\n \0\xff\x1a'), b"\xef\xbb\xbf", b"\xff\xfe"]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*CSV_PIECES, b"a,b\n", b"sep=,\n"]), max_size=20).map(b"".join),
    st.sampled_from(["1", "2", "b"]),
    st.sampled_from(["utf-8", "utf-16", "cp1252", "shift_jis"]),
    st.integers(1, 9),
)
def test_any_bytes_are_refused_or_survive_an_edit_that_changes_nothing(
    content, column, encoding, piece
):
    step = {"edit_columns": {"set": {column: "{value}"}, "encoding": encoding}}
    with suppress(MoverError):
        assert run_step(step, "a.csv", content, piece=piece) == {"a.csv": content}


def test_a_gzip_that_unpacks_past_max_size(project):
    project.rule(steps=[{"gunzip": {"max_size": "2MiB"}}], quarantine="bad")
    project.put("in/a.gz", gzip.compress(bytes(MIB)) * 8192)
    assert "unpacks to more than max_size" in refusal(project, "once")
    assert project.tree("bad").keys() == {"a.gz"}
    project.put("in/b.gz", gzip.compress(bytes(MIB)) * 2)
    capped(project, "once", status=0)
    assert project.tree("out") == {"b": bytes(2 * MIB)}
