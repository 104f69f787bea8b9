"""Full disks, lost mounts and missing permissions, all real.

Each test is a shell script in a namespace of its own, where it may mount without being root.
"""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.harness import FILEMOVER

# Without these capabilities, even the namespace's root is bound by file modes.
UNPRIVILEGED = "setpriv --bounding-set=-dac_override,-dac_read_search"


@pytest.fixture
def script(project):
    def script(text):
        path = f"{Path(FILEMOVER).parent}:{os.environ['PATH']}"
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        result = subprocess.run(
            [*unshare, "bash", "-eux", "-c", textwrap.dedent(text)],
            cwd=project.folder,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
        return result.stderr

    return script


def test_a_full_destination_keeps_the_source_and_holds_up_no_other_rule(project, script):
    project.write_rules("""
        defaults: {from: in, settle: 0s, retries: 0, remove_source: true, quarantine: bad}
        rules:
          big: {match: big, to: small}
          other: {to: out}
    """)
    project.put("in/big", bytes(2_000_000))
    project.put("in/a", b"x")
    log = script("""
        mkdir small; mount -t tmpfs -o size=1m none small
        filemover once && exit 9
        test -z "$(ls -A small)"; test -e in/big; test -e out/a; test ! -e bad
        mount -o remount,size=4m small
        filemover once
        test -e small/big
    """)
    assert 'No space left on device" remedy="free some space"' in log
    assert project.tree("in") == {}


def test_a_full_state_folder_stops_the_work_until_there_is_room(project, script):
    project.rule(remove_source=True, retries=3, settings={"state_dir": "state"})
    log = script("""
        mkdir state; mount -t tmpfs -o size=2m none state
        filemover run 2>log & trap "kill $!; cat log >&2" EXIT
        timeout 60 sh -c 'until grep -q started log; do sleep .1; done'
        cat /dev/zero > state/ballast || true
        echo x > in/a
        timeout 60 sh -c 'until grep -q step=journal log; do sleep .1; done'
        test -e in/a; test ! -e out/a
        rm state/ballast
        timeout 60 sh -c 'until grep -q removed log; do sleep .1; done'
    """)
    assert "free some space" in log or "not full" in log
    assert project.tree("out") == {"a": b"x\n"}


@pytest.mark.parametrize("folder", ["in", "out"])
def test_an_unmounted_share_holds_its_rule(project, script, folder):
    project.rule()
    log = script(f"""
        mkdir -p share out; mount -t tmpfs none share; mount --bind share {folder}
        echo x > in/a; filemover once; rm out/a
        echo x > in/b; umount {folder}
        filemover once && exit 9
        test -z "$(ls -A out)"
        mount --bind share {folder}; filemover once
        test "$(ls -A out)" = b
        umount {folder}; echo x > in/c
        filemover retry --rule job --new-mounts; filemover once
        test -e out/c
    """)
    assert f"{project.path(folder)} is no longer mounted" in log


def test_an_unreadable_file_or_folder_fails_alone(project, script):
    project.rule(recursive=True, remove_source=True)
    for path in ("a", "locked", "closed/b", "open/c"):
        project.put(f"in/{path}", b"x")
    log = script(f"""
        chmod 0 in/locked in/closed
        {UNPRIVILEGED} filemover once && exit 9
        chmod u+rwx in/locked in/closed
    """)
    assert "in/locked: Permission denied" in log and "in/closed: Permission denied" in log
    assert set(project.tree("out")) == {"a", "open/c"}
    assert set(project.tree("in")) == {"locked", "closed/b"}


def test_after_a_failed_removal_only_the_removal_is_tried_again(project, script):
    project.rule(remove_source=True)
    project.put("in/a", b"x")
    log = script(f"""
        chmod a-w in
        {UNPRIVILEGED} filemover once && exit 9
        rm out/a; chmod u+w in
        filemover once
    """)
    assert "step=remove" in log
    assert project.tree("in") == project.tree("out") == {}
