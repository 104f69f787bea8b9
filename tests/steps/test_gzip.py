import gzip
import random
import threading
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from filemover.errors import BadContent, TryLater
from filemover.model import CHUNK_SIZE, Item
from filemover.steps.deflate import BLOCK_SIZE
from tests.steps.archivers import run, table
from tests.steps.context import FolderContext, make_item, make_step, run_step

LARGE = 5 * BLOCK_SIZE + 17


def stream(step, item):
    with FolderContext() as context:
        (result,) = make_step(step).apply(item, context)
    return result.open()


def deflating_threads():
    return [each for each in threading.enumerate() if each.name.startswith("deflate")]


@pytest.mark.parametrize("size", [0, 100, BLOCK_SIZE, LARGE])
@pytest.mark.parametrize("program", ["gzip", "pigz"])
def test_real_programs_read_it_and_the_reverse(program, size):
    content = table(size)
    assert run(program, "-d", input=run_step("gzip", "a", content)["a.gz"]) == content
    assert run_step("gunzip", "a.gz", run(program, input=content)) == {"a": content}


@given(st.binary(), st.sampled_from([1, 7, 20_000]), st.integers(1, 9), st.integers(1, 99))
@example(b"\0", 3 * CHUNK_SIZE, 6, 99)
def test_gunzip_undoes_gzip(seed, repeats, level, piece):
    content = seed * repeats
    packed = run_step({"gzip": str(level)}, "a", content, piece=piece * repeats)["a.gz"]
    assert run_step("gunzip", "a.gz", packed, piece=piece) == {"a": content}


def test_the_bytes_depend_on_the_content_alone(monkeypatch):
    first = run_step("gzip", "a", table(LARGE))["a.gz"]
    monkeypatch.setattr("filemover.steps.deflate._THREADS", 1)
    assert run_step("gzip", "b", table(LARGE), piece=4099, mtime=1)["b.gz"] == first


def test_it_is_about_as_small_as_pigz_and_the_level_counts():
    def size(step):
        return len(run_step(step, "a", table(LARGE))["a.gz"])

    assert size("gzip") <= 1.03 * len(run("pigz", "-6", input=table(LARGE)))
    assert size({"gzip": "1"}) > size("gzip")


@pytest.mark.parametrize("level", ["0", "10", "fast"])
def test_a_wrong_level_is_refused(level):
    with pytest.raises(ValidationError, match="level"):
        make_step({"gzip": level})


@pytest.mark.parametrize(
    ("before", "after"),
    [("d/a.csv.GZ", "d/a.csv"), ("a.tgz", "a.tar"), ("A.TGZ", "A.tar"), ("a.gzip", "a")],
)
def test_suffixes(before, after):
    packed = gzip.compress(b"x")
    assert run_step("gunzip", before, packed) == {after: b"x"}
    assert run_step("gzip", before, packed) == {before: packed}


@pytest.mark.parametrize("name", ["a.csv", "a.gz/b", ".gz", "...gz"])
def test_gunzip_passes_other_files_through(name):
    assert run_step("gunzip", name, b"x") == {name: b"x"}


@pytest.mark.parametrize("piece", [1, 21, CHUNK_SIZE])
def test_all_members_are_read_and_padding_is_not(piece):
    packed = b"".join(map(gzip.compress, (b"one", b"", b"two"))) + bytes(512)
    assert run_step("gunzip", "a.gz", packed, piece=piece) == {"a": b"onetwo"}


def test_every_truncation_is_noticed():
    packed = gzip.compress(table(100))
    for length in range(len(packed)):
        for before in (b"", packed)[: 1 + bool(length)]:
            with pytest.raises(BadContent, match="cut short"):
                run_step("gunzip", "a.gz", before + packed[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,name\n", "not a gzip file"),
        (gzip.compress(b"x", mtime=0)[:-8] + bytes(8), "damaged"),
        (gzip.compress(b"x", mtime=0) + b"<html>", "other data after its end"),
        (gzip.compress(b"x", mtime=0) + b"\0\0<html>", "other data after its end"),
    ],
)
def test_damage_is_bad_content(content, cause):
    with pytest.raises(BadContent, match=cause):
        run_step("gunzip", "a.gz", content)


def test_memory_is_flat_in_both_directions():
    zeros = Item("a", lambda: (bytes(CHUNK_SIZE) for _ in range(100)))
    tracemalloc.start()
    try:
        bomb = b"".join(stream("gzip", zeros))
        size = sum(map(len, stream("gunzip", make_item("a.gz", bomb))))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 100 * CHUNK_SIZE
    assert peak < 16 * CHUNK_SIZE


def test_a_small_file_starts_no_thread():
    assert not any(deflating_threads() for _ in stream("gzip", make_item("a", table(100_000))))


def test_closing_early_ends_the_threads_and_the_source():
    closed = []

    def endless():
        try:
            while True:
                yield random.Random(0).randbytes(CHUNK_SIZE)
        finally:
            closed.append(True)

    chunks = stream("gzip", Item("a", endless))
    next(chunks), next(chunks)
    assert deflating_threads()
    chunks.close()
    assert closed and not deflating_threads()


def test_a_failing_source_keeps_its_error_and_leaves_no_thread():
    def failing():
        yield table(LARGE)
        raise TryLater("the server is busy")

    with pytest.raises(TryLater, match="busy"):
        list(stream("gzip", Item("a", failing)))
    assert not deflating_threads()
