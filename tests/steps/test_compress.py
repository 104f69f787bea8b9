"""`compress` and `decompress`, against the formats' own programs."""

from functools import cache

import pytest
from pydantic import ValidationError

from filemover.errors import BadContent, Unreachable
from filemover.model import CHUNK_SIZE
from tests.steps.archivers import run, table
from tests.steps.context import FolderContext, make_item, make_step, read, run_step
from tests.steps.streams import Upstream

PROGRAMS = {"zstd": "zstd", "xz": "xz", "bz2": "bzip2", "gzip": "gzip"}
SUFFIXES = {"zstd": ".zst", "xz": ".xz", "bz2": ".bz2", "gzip": ".gz"}
every_format = pytest.mark.parametrize("format", PROGRAMS)


@cache
def packed(format, content, *options):
    return run(PROGRAMS[format], "-c", "-1", *options, input=content)


def unpacked(format, content, piece=CHUNK_SIZE, **options):
    return run_step({"decompress": options}, f"a{SUFFIXES[format]}", content, piece=piece)["a"]


@every_format
@pytest.mark.parametrize("size", [0, CHUNK_SIZE + 1])
def test_each_reads_what_the_other_writes(format, size):
    content, step = table(size), {"compress": {"format": format, "level": "1"}}
    ours = run_step(step, "a.csv", content)
    assert run(PROGRAMS[format], "-dc", input=ours[f"a.csv{SUFFIXES[format]}"]) == content
    assert run_step(step, "a.csv", content, piece=4099) == ours
    assert unpacked(format, packed(format, content)) == content


@every_format
@pytest.mark.parametrize("piece", [1, 7, CHUNK_SIZE])
def test_several_streams_with_padding_are_all_read(format, piece):
    streams = [packed(format, each) for each in (b"one", b"", b"two")]
    assert unpacked(format, bytes(8).join(streams) + bytes(4), piece) == b"onetwo"


def test_a_skippable_zstd_frame_is_skipped():
    assert unpacked("zstd", b"\x50\x2a\x4d\x18\x02\0\0\0hi" + packed("zstd", b"one")) == b"one"


@every_format
def test_every_cut_is_refused_unless_it_falls_between_streams(format):
    stream = packed(format, table(60))
    for length in set(range(2 * len(stream))) - {len(stream)}:
        with pytest.raises(BadContent, match="cut short"):
            unpacked(format, (2 * stream)[:length])


@every_format
def test_no_changed_byte_in_our_output_gives_other_content(format):
    (stream,) = run_step({"compress": {"format": format, "level": "1"}}, "a", table(60)).values()
    step, file, refused = make_step("decompress"), 2 * stream, 0
    for at, byte in enumerate(file):
        item = make_item(f"a{SUFFIXES[format]}", file[:at] + bytes([byte ^ 16]) + file[at + 1 :])
        try:
            assert read(*step.apply(item, None)) == 2 * table(60)
        except BadContent:
            refused += 1
    assert refused > len(stream)


@every_format
def test_the_cause_is_named(format):
    with pytest.raises(BadContent, match=f"is damaged or is not an? {format} file"):
        unpacked(format, b"<html>Not found</html>")
    with pytest.raises(BadContent, match="other data after its end"):
        unpacked(format, packed(format, b"one") + b"<html>Not found</html>")


@every_format
def test_a_bomb_comes_in_small_chunks_and_ends_at_max_size(format):
    item = make_item(f"a{SUFFIXES[format]}", packed(format, bytes(4 * CHUNK_SIZE)) * 1000)
    (result,) = make_step({"decompress": {"max_size": "6MiB"}}).apply(item, None)
    with pytest.raises(BadContent, match="more than max_size"):
        for number, chunk in enumerate(result.open()):
            assert len(chunk) <= CHUNK_SIZE and number < 20


def test_a_window_that_needs_too_much_memory_is_refused():
    with pytest.raises(BadContent, match="needs more than 128 MiB"):
        unpacked("zstd", packed("zstd", b"one", "--long=28"))


def test_a_broken_download_is_not_taken_for_damage():
    upstream = Upstream(b"garbled" * 50_000, Unreachable("cut off"))
    with FolderContext() as context, pytest.raises(Unreachable):
        read(*make_step("decompress").apply(upstream.item._replace(path="a.xz"), context))


@pytest.mark.parametrize(
    ("step", "before", "after"),
    [
        ("decompress", "d/a.tar.ZST", "d/a.tar"),
        ("decompress", "a.tzst", "a.tar"),
        ("decompress", "a.tgz", "a.tar"),
        ("decompress", "a.txz", "a.tar"),
        ("decompress", "a.tbz2", "a.tar"),
        ("decompress", "a.csv", "a.csv"),
        ("decompress", "d/.xz", "d/.xz"),
        ({"compress": "xz"}, "a.XZ", "a.XZ"),
        ({"compress": "zstd"}, "a.tar", "a.tar.zst"),
    ],
)
def test_names(step, before, after):
    (item,) = make_step(step).apply(make_item(before, b""), None)
    assert item.path == after


def test_a_level_must_exist_in_the_format():
    assert make_step({"compress": {"format": "zstd", "level": "19"}}).level == 19
    with pytest.raises(ValidationError, match="xz has no level 19"):
        make_step({"compress": {"format": "xz", "level": "19"}})
