"""A file that expands beyond the state folder's disk, which is a real and small one."""

import gzip

from tests.end_to_end.test_disks import script  # noqa: F401

MIB = 2**20


def test_the_spool_leaves_room_for_the_journal_and_for_small_files(project, script):  # noqa: F811
    steps = ["gunzip", {"pipe": ["sh", "-c", "echo >> made; cat"]}]
    project.rule(steps=steps, to=["a", "b"], retries=1, settings={"state_dir": "state"})
    project.put("in/large.gz", gzip.compress(bytes(MIB)) * 30)
    project.put("in/small.gz", gzip.compress(b"small"))
    log = script("""
        mkdir state; mount -t tmpfs -o size=8m none state
        filemover once && exit 9
        test -s a/small; test -s b/small; test ! -e a/large; cp made made-while-full
        mount -o remount,size=64m state
        filemover once
    """)
    assert "does not fit in the spool" in log and "step=journal" not in log
    assert "No space left" not in log
    # Each file was made once, although the large file has two destinations and a retry.
    assert (project.folder / "made-while-full").read_text() == "\n\n"
    assert project.tree("a") == project.tree("b") == {"small": b"small", "large": bytes(30 * MIB)}
