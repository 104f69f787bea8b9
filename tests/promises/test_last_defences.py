"""Safeguards that matter only on a faulty disk, or in a race at one exact instant."""

import os
from itertools import count

import pytest

from filemover.backends.local.store import LocalStore
from filemover.errors import SourceChanged
from filemover.model import CHUNK_SIZE
from tests.harness import REPOSITORY, Project
from tests.promises import fault_injection
from tests.promises.forked import Forked
from tests.promises.safeguards import SAFEGUARDS

CONTENT = b"the payroll"


def break_the_disk(damage):
    write = os.write

    def faulty_write(descriptor, content):
        if content != CONTENT:
            return write(descriptor, content)
        write(descriptor, damage(content))
        return len(content)

    os.write = faulty_write


def garbles():
    break_the_disk(bytes.upper)


def drops():
    break_the_disk(lambda content: content[:-1])


@pytest.mark.parametrize(("disk", "verify"), [(garbles, "md5"), (drops, "md5"), (drops, "size")])
def test_a_local_copy_that_reads_back_wrong_is_not_published(project, disk, verify):
    project.rule(to={"path": "out", "verify": verify}, remove_source=True)
    project.put("in/a", CONTENT)
    once = Forked(project.folder, "once", prepare=disk)
    assert once.finish() == 1 and "is damaged" in once.log, once.log
    assert (project.tree("in"), project.tree("out")) == ({"a": CONTENT}, {})


def test_a_strangers_file_does_not_pass_for_ours_after_a_crash(tmp_path_factory):
    for number in count(1):
        project = Project(tmp_path_factory.mktemp("crash"))
        project.rule(remove_source=True)
        project.put("in/a", CONTENT)
        assert fault_injection.run(project.folder, "once", way="death", at=number).had_fault
        if "a" in project.tree("out"):
            break
    for receipts in project.folder.glob(".filemover/spool/*.receipts"):
        receipts.unlink()  # A power cut may lose them.
    project.put("out/a", CONTENT.upper())
    assert "in_doubt" in fault_injection.run(project.folder, "once").log
    assert (project.tree("in"), project.tree("out")) == ({"a": CONTENT}, {"a": CONTENT.upper()})


def test_a_source_replaced_just_before_its_removal_survives(project):
    class Raced(LocalStore):
        def rename(self, old, new, *, replace):
            if new.endswith(".gone"):
                project.put("in/next", b"the next one")
                os.rename(project.folder / "in/next", old)
            super().rename(old, new, replace=replace)

    project.put("in/a", CONTENT)
    store = Raced()
    with pytest.raises(SourceChanged):
        store.remove_source(store.stat(project.path("in/a")), "token")
    assert project.tree("in") == {"a": b"the next one"}


def test_a_source_that_changes_while_it_is_read_is_not_delivered_as_a_mix(project):
    project.put("in/a", b"1" * 2 * CHUNK_SIZE)
    os.utime(project.path("in/a"), (1e9, 1e9))
    store = LocalStore()
    chunks = store.read(store.stat(project.path("in/a")))
    next(chunks)
    project.put("in/a", b"2" * 2 * CHUNK_SIZE)
    with pytest.raises(SourceChanged):
        list(chunks)


def test_each_safeguard_can_still_be_taken_out():
    for each in SAFEGUARDS:
        assert (REPOSITORY / "filemover" / each.file).read_text().count(each.text) == 1, each.name
