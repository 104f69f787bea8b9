"""HTTP and Sheets, which can only be read."""

import gzip

import pytest

from tests.end_to_end.passes import CONTENT, Pass, collect, route, write_rules
from tests.servers.web import Answer, ScriptedWeb


@pytest.fixture
def web(tmp_path_factory):
    with ScriptedWeb(tmp_path_factory.mktemp("web")) as web:
        yield web


def test_a_missing_file_is_a_failure_unless_its_path_has_a_date(project, site_of):
    site = site_of("http")
    site.put("2027/rates-0104.csv", b"monday")
    write_rules(
        project,
        {"web": site},
        dated=route(site.location("web", "{now:%Y}/rates-{now:%m%d}.csv"), "out"),
        early=route(site.location("web", "later-{now:%m%d}.csv"), "out"),
        missing=route(site.location("web", "none.csv"), "out"),
    )
    assert "none.csv" in Pass(project, "--now", "2027-01-04", failing=["missing"]).of("missing")
    assert project.tree("out") == {"rates-0104.csv": b"monday"}


def test_without_validators_only_new_content_is_delivered(project, web):
    rule = route("web:a.csv", "out", steps="gzip", settle="200ms")
    write_rules(project, {"web": web.site()}, job=rule)
    for content, is_new in ((b"one", True), (b"one", False), (b"two", True), (b"one", True)):
        web.answer = Answer(content)
        Pass(project)
        received = [gzip.decompress(each) for each in collect(project, "out").values()]
        assert received == [content] * is_new


def test_a_bad_answer_publishes_nothing_and_holds_no_other_rule(project, web):
    answers = {
        "short": Answer(CONTENT, {"Content-Length": len(CONTENT) + 1, "ETag": '"1"'}),
        "digest": Answer(CONTENT, {"Content-MD5": "A" * 22 + "=="}),
        "error": Answer(b"<html>", status=500),
        "silent": None,
        "fine": Answer(CONTENT),
    }
    web.answer = lambda request: answers[request.target[1:]]
    rules = {name: route(f"{name}:{name}", "out") for name in answers}
    write_rules(project, {name: web.site() for name in answers}, **rules)
    Pass(project, failing=answers.keys() - {"fine"})
    assert collect(project, "out") == {"fine": CONTENT}
    web.answer = Answer(CONTENT)
    Pass(project)
    assert project.tree("out") == dict.fromkeys(answers.keys() - {"fine"}, CONTENT)


def test_a_refused_login_is_tried_once(project, web):
    web.options |= {"user": "acme", "password": "not-the-password"}
    web.answer = Answer(status=401)
    rules = {name: route(f"web:{name}", "out", retries=2) for name in ("a", "b", "c")}
    write_rules(project, {"web": web.site()}, **rules)
    log = Pass(project, failing=rules).log
    assert "401" in log and "not-the-password" not in log
    assert len(web.requests) == 1


def test_only_the_edited_tab_is_delivered_again(project, site_of):
    book = site_of("sheet")
    book.put("Retail.csv", b"a,1\r\n")
    book.put("Trade/EU.csv", b"b,2\r\n")
    write_rules(project, {"book": book}, job=route("book:", "out"))
    Pass(project)
    assert collect(project, "out") == {"Retail.csv": b"a,1\r\n", "Trade／EU.csv": b"b,2\r\n"}
    book.put("Retail.csv", b"a,3\r\n")
    Pass(project)
    assert project.tree("out") == {"Retail.csv": b"a,3\r\n"}
