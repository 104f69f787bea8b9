"""One file under one rule, when a rare event meets an operator's command or an edit."""

import errno
import io
import os
import zipfile
from functools import partial
from unittest.mock import Mock

import pytest

from filemover.backends.local import linux
from tests.end_to_end.forked_commands import (
    block,
    consume,
    events,
    once,
    run,
    started,
    states,
    unblock,
)

HANGS = {"run": "sleep 60", "timeout": "20ms"}


def zip_of(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_a_command_stays_in_doubt_while_something_else_holds_up_its_file(project):
    project.rule(before=HANGS, remove_source=True)
    project.put("in/pay.csv", b"pay")
    once(project, status=1)
    project.rule(before=HANGS, remove_source=True, wait_for="{name}.done")
    assert "in_doubt=1" in once(project, status=None)

    project.put("in/pay.csv.done", b"")
    run(project, "skip", "--delivered", 1)
    assert project.tree("out") == {"pay.csv": b"pay"}


def test_two_members_of_one_name_never_replace_each_other(project):
    to = {"path": "out", "if_exists": "replace"}
    project.rule(steps=["unzip", "flatten"], to=to, remove_source=True)
    project.put("out/sales", b"north 1")
    for day in "12":
        files = {"north/sales": f"north {day}", "south/sales": f"south {day}"}
        project.put(f"in/{day}.zip", zip_of(files))
    for _ in range(2):
        assert once(project, status=1).count("two outputs of this file") == 2
    assert project.tree("out") == {"sales": b"north 1"}


def test_a_version_that_was_skipped_unread_is_not_taken_for_the_one_before(project):
    project.rule(to=["out", "down"], remove_source=True)
    block(project, "down")
    project.put("in/pay.csv", b"June")
    once(project, status=1)
    assert consume(project) == {"pay.csv": b"June"}
    project.put("in/pay.csv", b"July")
    run(project, "skip", "--rule", "job", "--all")

    project.rule(remove_source=True)
    assert "has been replaced" in run(project, "retry", 1, status=1)
    run(project, "retry", 2)
    once(project)
    assert consume(project) == {"pay.csv": b"July"}


def test_a_file_with_the_size_of_an_empty_zip_is_not_skipped_for_that(project):
    project.rule(empty="skip", remove_source=True)
    project.put("in/empty.zip", zip_of({}))
    project.put("in/text.zip", text := b"x" * len(zip_of({})))
    once(project)
    assert project.tree("out") == {"text.zip": text}


@pytest.mark.parametrize("runs_between", [0, 1])
def test_a_vanished_file_that_comes_back_is_compared_with_the_others(project, runs_between):
    project.rule(duplicates="hold", remove_source=True)
    block(project, "out")
    project.put("in/pay.csv", b"pay")
    once(project, status=1)
    project.take("in/pay.csv")
    once(project, status=1)
    unblock(project, "out")
    project.put("in/pay_again.csv", b"pay")
    for _ in range(runs_between):
        once(project)

    project.put("in/pay.csv", b"pay")
    assert "same content as" in once(project, status=1)
    assert len(project.tree("out")) == 1


def test_content_that_was_delivered_by_hand_counts_for_duplicates(project):
    project.rule(duplicates="hold", remove_source=True, wait_for="{name}.done")
    project.put("in/pay.csv", b"pay")
    once(project)
    run(project, "skip", "--delivered", 1)

    project.put("in/pay_again.csv", b"pay")
    project.put("in/pay_again.csv.done", b"")
    assert "same content as pay.csv" in once(project, status=None)


def test_content_that_a_command_may_have_loaded_counts_for_duplicates(project):
    project.rule(duplicates="hold", to=None, after=HANGS)
    project.put("in/pay.csv", b"pay")
    once(project, status=1)
    os.rename(project.folder / "in/pay.csv", project.folder / "in/pay_again.csv")
    run(project, "skip", 1)
    assert "same content as pay.csv" in once(project, status=None)


def test_resend_refuses_a_file_that_never_passed_the_rules_checks(project):
    project.rule(before="false")
    project.put("in/virus.doc", b"virus")
    once(project, status=1)
    run(project, "skip", 1)
    assert "filemover retry 1" in run(project, "resend", 1, status=None)
    assert not project.tree("out")


def test_a_resend_is_held_if_its_name_no_longer_says_where_it_goes(project):
    project.rule(match={"regex": r"(?P<customer>\w+)_pay"}, to="out/{match.customer}")
    project.put("in/ann_pay.csv", b"pay")
    once(project)
    project.rule(match={"regex": r"(?P<customer>\w+)-pay"}, to="out/{match.customer}")
    run(project, "resend", 1, status=None)
    assert project.tree("out") == {"ann/ann_pay.csv": b"pay"}
    assert states(project) == {"ann_pay.csv": "failed"}


def test_a_rescued_file_is_held_while_an_edit_excludes_it(project, serve):
    _, site = serve(quirks=("removes_on_open", "no_extensions"))
    write_rule = partial(project.rule, {"far": site}, source=site.location("far"))
    write_rule()
    site.put("salaries.csv", b"private")
    project.put("out/salaries.csv", b"another")
    assert events(once(project, status=1), "rescued")
    consume(project)

    write_rule(exclude="salaries*")
    once(project, status=None)
    assert not project.tree("out")
    write_rule()
    once(project)
    assert project.tree("out") == {"salaries.csv": b"private"}


def make_call_time_out(call):
    """Let the call take effect and fail, as on a soft mount. NFS needs links for a safe rename."""
    real = getattr(os, call)

    def time_out(old, new):
        real(old, new)
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    if call == "link":
        os.link, linux.rename_without_replacing = (
            time_out,
            Mock(side_effect=linux.NoExclusiveRename),
        )
    else:
        linux.rename_without_replacing = time_out


@pytest.mark.parametrize("call", ["rename", "link"])
def test_a_rename_that_times_out_on_a_mounted_share_is_not_repeated(project, call):
    project.rule()
    project.put("in/pay.csv", b"pay")
    with started(project, "once", prepare=partial(make_call_time_out, call)) as command:
        command.finish()
    assert consume(project) == {"pay.csv": b"pay"}
    once(project, status=None)
    assert not project.tree("out")


def test_a_part_of_a_backup_does_not_push_out_the_last_whole_one(project):
    to = {"path": "out", "keep_last": 1, "if_exists": "leave"}
    project.rule(steps=["unzip"], to=to, remove_source=True)
    project.put("in/1.zip", zip_of({"1.data": "", "1.index": ""}))
    once(project)
    project.put("out/2.index", b"in the way")
    project.put("in/2.zip", zip_of({"2.data": "", "2.index": ""}))
    once(project)
    assert project.tree("out").keys() == {"1.data", "1.index", "2.data", "2.index"}
