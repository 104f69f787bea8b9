"""Which folders the files of a group come from, where they go, and who may read their list."""

import os

import pytest

from tests.end_to_end.forked_commands import block, held, id_of, once, put_all, run, unblock
from tests.end_to_end.test_bundles import bundles
from tests.end_to_end.test_bundles import rule as bundle_rule
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_companions import rule as pair_rule
from tests.end_to_end.test_group_combinations import mode_of

IN_ACME = {f"acme/{name}": data for name, data in PAIR.items()}


def fail_at(project, folder):
    block(project, folder)
    once(project, status=1)
    unblock(project, folder)


def test_a_companion_does_not_pass_for_its_own_copy(project, site_of):
    site = site_of("sftp")
    put_all(site, "in", PAIR)
    to = [{"path": "out", "match": "*.pdf"}, {"path": site.location("far", "in"), "match": "*.xml"}]
    pair_rule(project, sites={"far": site}, source=str(site.folder / "in"), to=to)
    assert "a.xml is the source under another name" in once(project, status=1)
    assert site.files() == {f"in/{name}": data for name, data in PAIR.items()}


def test_a_manifest_is_as_private_as_the_copies_that_it_lists(project, site_of):
    site = site_of("sftp")
    site.put("in/closed/a", b"content")
    (site.folder / "in/closed").chmod(0o700)
    to = {"path": "out", "manifest": {"name": "list", "line": "{name} {sha256}"}}
    source = site.location("far", "in")
    project.rule({"far": site}, source=source, to=to, recursive=True, schedule="manual")
    project.once(umask=0o022)
    assert mode_of(project, "out/list") == mode_of(project, "out/closed/a") == 0o640


def test_a_file_takes_no_companion_from_another_days_folder(project):
    pair_rule(project, source="in/{now:%Y%m%d}")
    project.put("in/20270101/a.xml", b"<yesterday/>")
    once(project, "--now", "2027-01-01T12:00")
    project.put("in/20270102/a.pdf", PAIR["a.pdf"])
    once(project, "--now", "2027-01-02T12:00")
    project.put("in/20270102/a.xml", PAIR["a.xml"])
    once(project, "--now", "2027-01-02T13:00")
    assert project.tree("out") == PAIR


@pytest.mark.parametrize(("source", "to"), [("in", ["out", "two"]), ("link", ["two"])])
def test_an_unfinished_pair_follows_a_from_that_moves_up(project, source, to):
    os.symlink("in", project.folder / "link")
    pair_rule(project, source="in/acme", to=[f"{each}/acme" for each in to])
    put_all(project, "in", IN_ACME)
    fail_at(project, "two")
    pair_rule(project, source=source, to=to, recursive=True)
    once(project)
    assert all(project.tree(each) == IN_ACME for each in to)


def test_a_file_joins_the_companion_that_a_destination_already_has(project):
    pair_rule(project, source="in/acme")
    put_all(project, "in", IN_ACME)
    with held(project, "before", "publish", 2):
        project.put("out/a.pdf", b"in the way")
    project.take("out/a.pdf")
    pair_rule(project, recursive=True)
    once(project)
    assert project.tree("out") == PAIR


def test_an_unsent_bundle_follows_a_from_that_moves_up(project):
    bundle_rule(project, source="in/acme")
    put_all(project, "in", IN_ACME)
    fail_at(project, "out")
    bundle_rule(project, recursive=True)
    once(project)
    assert bundles(project) == {"all.zip": IN_ACME}


def test_an_unsent_pair_goes_after_its_files_have_swapped_roles(project):
    pair_rule(project)
    put_all(project, "in", PAIR)
    fail_at(project, "out")
    pair_rule(project, match="*.xml", **{"with": "{stem}.pdf"})
    once(project)
    assert project.tree("out") == PAIR


def test_a_half_sent_pair_is_finished_after_with_names_another_file(project):
    pair_rule(project, to=["out", "two"])
    put_all(project, "in", PAIR)
    fail_at(project, "two")
    pair_rule(project, to=["out", "two"], **{"with": "{stem}.json"})
    once(project)
    assert project.tree("two") == PAIR and not project.tree("in")


def test_a_retry_of_a_file_that_was_taken_out_leaves_its_skipped_bundle_alone(project):
    bundle_rule(project)
    put_all(project, "in", PAIR)
    fail_at(project, "out")
    file = id_of(project, "a.pdf")
    run(project, "skip", file, id_of(project, "all.zip"))
    run(project, "retry", file)
    once(project)
    assert bundles(project) == {"all.zip": {"a.pdf": PAIR["a.pdf"]}}


def test_check_refuses_to_send_everyones_files_to_one_customers_folder(project):
    to = {"path": "out/{match.customer}", "manifest": "list.csv"}
    bundle_rule(project, match={"regex": "^(?P<customer>[a-z]+)"}, to=to)
    log = run(project, "check", status=2)
    assert "one bundle would hold" in log and "one manifest would list" in log
