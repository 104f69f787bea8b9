import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given

from filemover.errors import BadContent, NeedsOperator, Unreachable
from filemover.model import CHUNK_SIZE, Item
from tests.servers.site import wait_until
from tests.steps.context import FolderContext, make_item, make_step, read, run_step
from tests.steps.streams import LARGE, Upstream, contents, processes_with


@pytest.fixture
def context():
    with FolderContext() as context:
        yield context


@pytest.fixture
def mark(tmp_path):
    """Yield an `env` for a command, and check that no process, thread or pipe outlives it."""
    threads, descriptors = set(threading.enumerate()), set(os.listdir("/proc/self/fd"))
    yield {"MARK": str(tmp_path / "mark")}
    assert set(threading.enumerate()) <= threads
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    wait_until(lambda: not processes_with(str(tmp_path / "mark")))


def pipe(command, item, context):
    (result,) = make_step({"pipe": command}).apply(item, context)
    return result


@pytest.mark.parametrize("command", ["tr a-z A-Z", ["tr", "a-z", "A-Z"], {"run": "tr a-z A-Z"}])
def test_each_form_changes_the_content_and_keeps_the_name(command, context):
    result = pipe(command, make_item("in/a.csv", b"abc"), context)
    assert (result.path, result.size, read(result)) == ("in/a.csv", None, b"ABC")
    assert not list(context.folder.iterdir())


@given(contents)
def test_a_command_and_its_inverse_give_back_any_content(content):
    with FolderContext() as context:
        encoded = pipe("base64", make_item("a", content), context)
        assert read(pipe("base64 -d", encoded, context)) == content


def test_pieces_of_any_size_go_in_and_bounded_ones_come_out(context):
    item = Item("a", lambda: (piece for piece in (b"", b"a", b"", LARGE)))
    pieces = list(pipe("cat", item, context).open())
    assert b"".join(pieces) == b"a" + LARGE
    assert max(map(len, pieces)) <= CHUNK_SIZE


def test_several_threads_may_read_one_item(context):
    result = pipe("cat", make_item("a", LARGE), context)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, [result] * 4)) == {LARGE}


def test_the_environment_and_the_log(context):
    name = "$(date) 'a'\n\udcff.csv"
    script = 'printf "%s %s" "$FILEMOVER_RULE" "$FILEMOVER_NAME"; echo note >&2'
    result = pipe(["sh", "-c", script], make_item(f"in/{name}", b""), context)
    assert read(result) == b"test " + os.fsencode(name)
    assert context.output == [("sh", "note")]


@pytest.mark.parametrize("command", ["cat {path} -", """sh -c 'cat "$FILEMOVER_PATH" -'"""])
def test_path_is_spooled_only_once_the_content_is_wanted(command, context):
    result = pipe(command, make_item("a", b"abc"), context)
    assert not list(context.folder.iterdir())
    assert read(result) == b"abcabc"


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("true", b""),
        ("head -c 3", LARGE[:3]),
        ("head -c 3000000 /dev/zero", bytes(3_000_000)),
        ("exec >&-; cat >/dev/null", b""),
        ("seq 100000 >&2; cat", LARGE),
        ("sleep 600 >/dev/null 2>&1 & cat", LARGE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_use_of_the_pipes_blocks(script, output, context, mark):
    upstream = Upstream()
    assert read(pipe({"run": ["sh", "-c", script], "env": mark}, upstream.item, context)) == output
    assert upstream.finished


@pytest.mark.parametrize(
    ("script", "cause"),
    [("cat; echo oops >&2; exit 3", "status 3: oops"), ("kill -9 $$", "signal 9")],
)
def test_a_failure_needs_an_operator(script, cause, context, mark):
    upstream = Upstream()
    with pytest.raises(NeedsOperator, match=cause):
        read(pipe({"run": ["sh", "-c", script], "env": mark}, upstream.item, context))
    assert upstream.closed


@pytest.mark.parametrize(
    "script", ["sleep 600 & wait", "sleep 600 &", "exec <&- >&-; sleep 600", "yes"]
)
def test_the_deadline_ends_a_command_and_its_children(script, context, mark):
    command = {"run": ["sh", "-c", script], "timeout": "200ms", "env": mark}
    with pytest.raises(NeedsOperator, match="was ended after"):
        for _ in pipe(command, Upstream().item, context).open():
            pass


def test_a_timeout_of_months_is_allowed(context):
    assert read(pipe({"run": "cat", "timeout": "90d"}, make_item("a", b"a"), context)) == b"a"


def test_an_upstream_error_is_never_an_end_of_input(context, mark, tmp_path):
    error = Unreachable("the line dropped")
    command = {"run": ["sh", "-c", f"cat; touch {tmp_path}/whole"], "env": mark}
    with pytest.raises(Unreachable) as raised:
        read(pipe(command, Upstream(error=error).item, context))
    assert raised.value is error
    assert not (tmp_path / "whole").exists()


def test_damage_past_what_the_command_reads_still_fails(context):
    with pytest.raises(BadContent):
        read(pipe("head -c 3", Upstream(error=BadContent("forged")).item, context))


@pytest.mark.parametrize("step", ["gunzip", {"edit_columns": {"set": {"2": "x"}}}])
def test_a_later_step_does_not_blame_the_file_for_what_a_failing_command_printed(step):
    failing = {"pipe": "sh -c 'echo a,b; seq 500000; exit 3'"}
    with pytest.raises(NeedsOperator, match="status 3"):
        run_step([failing, step], "a.gz", b"")


def test_closing_early_leaves_nothing(context, mark):
    upstream = Upstream()
    command = {"run": "sh -c 'sleep 600 & cat'", "env": mark}
    stream = pipe(command, upstream.item, context).open()
    next(stream)
    assert processes_with(mark["MARK"])
    stream.close()
    assert upstream.closed
    assert not upstream.finished


def test_a_missing_program_is_reported(context):
    (finding,) = make_step({"pipe": "no-such-program"}).check()
    assert finding.is_error
    with pytest.raises(NeedsOperator, match="cannot run no-such-program"):
        read(pipe("no-such-program", make_item("a", b""), context))
