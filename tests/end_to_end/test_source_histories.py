"""What an earlier version, folder or removal of a source file means for the next one."""

import time

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    events,
    kill_once,
    once,
    put_dated,
    run,
)

DAY = 86400


@pytest.mark.parametrize("is_delivered", [True, False])
def test_a_file_is_routed_by_its_path_below_the_present_from(project, is_delivered):
    project.rule(source="in/ann", to="out/ann")
    project.put("in/ann/pay.csv", b"June")
    if not is_delivered:
        block(project, "out")
    once(project, status=None)
    project.take("out/ann/pay.csv" if is_delivered else "out")

    project.rule(recursive=True)
    if is_delivered:
        project.put("in/ann/pay.csv", b"July")
    once(project)
    assert project.tree("out").keys() == {"ann/pay.csv"}


def test_a_rescued_file_is_held_while_from_names_another_folder(project, serve):
    _, site = serve(quirks=("removes_on_open", "no_extensions"))

    def serve_customer(name, connection="far"):
        project.rule({connection: site}, source=site.location(connection, name), to=f"out/{name}")

    serve_customer("ann")
    site.put("ann/pay.csv", b"private")
    site.put("bob/.keep", b"")
    project.put("out/ann/pay.csv", b"another")
    assert events(once(project, status=1), "rescued")
    project.take("out/ann/pay.csv")

    serve_customer("bob")
    once(project, status=None)
    assert not project.tree("out")
    serve_customer("ann", connection="renamed")
    once(project)
    assert project.tree("out") == {"ann/pay.csv": b"private"}


def test_a_vanished_file_that_comes_back_is_held_if_an_edit_excludes_it(project):
    project.rule()
    block(project, "out")
    project.put("in/salaries.csv", b"private")
    once(project, status=1)
    file = (project.folder / "in/salaries.csv").rename(project.folder / "away")
    once(project, status=1)
    file.rename(project.folder / "in/salaries.csv")
    project.rule(settle="2h")
    once(project)

    project.rule(exclude="salaries*", to="public")
    once(project, status=None)
    assert not project.tree("public")


def test_a_skip_does_not_bring_a_half_removed_source_back_under_another_name(project):
    project.rule(remove_source=True)
    project.put("in/pay.csv", b"June")
    kill_once(project, "before", "unlink")
    assert consume(project) == {"pay.csv": b"June"}
    project.put("in/pay.csv", b"July")
    run(project, "skip", 1)
    once(project)
    assert (project.tree("out"), project.tree("in")) == ({"pay.csv": b"July"}, {})


def test_skip_all_does_not_count_a_new_version_as_delivered(project):
    project.rule(remove_source=True)
    project.put("in/pay.csv", b"June")
    kill_once(project, "before", "remove_source")
    consume(project)
    put_dated(project, "in/pay.csv", b"July", time.time() - 9 * DAY)
    run(project, "skip", "--rule", "job", "--all")
    job = {"from": "in", "to": "out", "remove_source": True, "match": "*", "settle": "0s"}
    tidy = {"from": "in", "older_than": "7d", "remove_source": True, "settle": "0s"}
    project.write_rules({"rules": {"job": job, "tidy": tidy}})
    once(project)
    assert project.tree("in") == {"pay.csv": b"July"}


def test_a_resend_of_an_unread_file_does_not_send_its_next_version(project):
    project.rule()
    put_dated(project, "in/pay.csv", b"June", time.time() - DAY)
    run(project, "skip", "--rule", "job", "--all")
    project.put("in/pay.csv", b"July")
    run(project, "resend", 1, status=None)
    assert not project.tree("out")


def test_an_old_marker_stays_stale_after_an_upload_that_was_given_up(project):
    project.rule(wait_for="{name}.done")
    project.put("in/pay.csv", b"June")
    project.put("in/pay.csv.done", b"")
    once(project)
    consume(project)
    project.put("in/pay.csv", b"Ju")
    once(project)
    project.take("in/pay.csv")
    once(project)
    project.put("in/pay.csv", b"Jul")
    once(project)
    assert not project.tree("out")
    project.put("in/pay.csv", b"July")
    project.put("in/pay.csv.done", b"")
    once(project)
    assert project.tree("out") == {"pay.csv": b"July"}


def test_each_server_keeps_its_own_history_of_a_path(project, site_of):
    sites = {"a": site_of("s3"), "b": site_of("s3")}

    def turn_to(name):
        project.rule(sites, source=sites[name].location(name, "in"))

    received = []
    for name, content in [("a", b"1"), ("b", b"2"), ("a", None), ("b", b"3")]:
        turn_to(name)
        if content:
            sites[name].put("in/pay.csv", content)
        once(project)
        received += consume(project).values()
    assert received == [b"1", b"2", b"3"]

    sites["b"].put("in/tax.csv", b"unfinished")
    block(project, "out/tax.csv")
    once(project, status=1)
    consume(project)
    sites["a"].put("in/tax.csv", b"not to be sent")
    turn_to("a")
    run(project, "skip", "--rule", "job", "--all")
    once(project)
    assert not project.tree("out")


def test_skip_stops_a_version_that_waits_under_the_id_of_the_one_before(project):
    project.rule()
    project.put("in/pay.csv", b"June")
    once(project)
    consume(project)
    project.put("in/pay.csv", b"July")
    project.rule(settle="2h")
    assert "waiting id=1" in once(project)
    assert "would still go" in run(project, "skip", "--delivered", 1, status=1)
    run(project, "skip", 1)
    project.rule()
    once(project)
    assert not project.tree("out")
    run(project, "retry", 2)
    assert project.tree("out") == {"pay.csv": b"July"}
