"""Errors and warnings about keys or rules that conflict with each other."""

import pytest

from filemover.config.warnings import warnings

SFTP = {"type": "sftp", "host": "localhost", "user": "me", "password": "letmein9"}
CONNECTIONS = {
    "bank": SFTP,
    "alias": SFTP | {"timeout": "5s"},
    "lake": {"type": "s3", "bucket": "lake"},
    "web": {"type": "http", "url": "http://localhost/"},
    "book": {"type": "sheet", "sheet_id": "1a", "credentials_file": __file__},
}
CLEARS = {"schedule": "manual", "to": {"path": "stage", "clear": True}}


def rules_with(job, settings={}, **others):
    rules = {"job": job} | others
    return {
        "settings": settings,
        "connections": CONNECTIONS,
        "rules": {name: {"from": "in", "to": "out"} | keys for name, keys in rules.items()},
    }


@pytest.mark.parametrize(
    ("keys", "where", "words"),
    [
        ({"to": []}, "", "nothing to do"),
        ({"group": "job"}, ".group", "also the name of a rule"),
        ({"to": "book:x"}, ".to", "can only be read"),
        ({"archive": "book:x"}, ".archive", "can only be read"),
        ({"quarantine": "book:x"}, ".quarantine", "can only be read"),
        ({"from": "web:x", "remove_source": True}, ".remove_source", "cannot be removed"),
        ({"from": "web:x", "archive": "/kept"}, ".archive", "cannot be removed"),
        ({"to": {"path": "lake:x", "mode": "0640"}}, ".to.mode", "no mode"),
        ({"to": {"path": "lake:x", "atomic": False}}, ".to.atomic", "appear whole"),
        ({"to": ["out", "x", "./out/"]}, ".to[3]", "destination 1 puts the same"),
        ({"to": ["bank:x", "alias:x"]}, ".to[2]", "destination 1 puts the same"),
        ({"to": "x/../in/"}, ".to", "own source"),
        ({"to": "link"}, ".to", "own source"),
        ({"to": "in/{dir}"}, ".to", "own source"),
        ({"archive": "."}, ".archive", "own source"),
        ({"quarantine": "in"}, ".quarantine", "own source"),
        ({"from": "bank:/x", "to": "alias:/x/"}, ".to", "own source"),
        ({"from": "in/{now:%Y}", "to": "in/{mtime:%Y}"}, ".to", "own source"),
        ({"from": "in/2027", "to": "in/{now:%Y}"}, ".to", "own source"),
        ({"recursive": True, "to": "in/{now:%Y}"}, ".to", "own files again"),
        ({"recursive": True, "archive": "{now:%Y}"}, ".archive", "own files again"),
        ({"recursive": True, "from": "{now:%Y}", "to": "{now:%Y}/x"}, ".to", "own files again"),
        ({"to": CLEARS["to"]}, ".to.clear", "cron or manual"),
        (CLEARS | {"to": {"path": "o/{now:%Y}", "clear": True}}, ".to.clear", "fixed folder"),
        (CLEARS | {"to": {"path": ".", "clear": True}}, ".to.clear", "the rules file"),
        (CLEARS | {"from": "stage/in"}, ".to.clear", "source of 'job'"),
        (CLEARS | {"archive": "../stage/old"}, ".to.clear", "archive of 'job'"),
        (CLEARS | {"quarantine": "stage/bad"}, ".to.clear", "quarantine of 'job'"),
    ],
)
def test_refused(refused, project, keys, where, words):
    (project.folder / "link").symlink_to("in")
    (problem,) = refused(rules_with(keys))
    assert f": rules.job{where}: " in problem
    assert words in problem


@pytest.mark.parametrize(
    "keys",
    [
        {"to": [], "before": "true"},
        {"to": [], "archive": True},
        {"to": "in/{now:%Y}"},
        {"to": "in2"},
        {"to": ["out", {"path": "out", "steps": "gzip"}]},
        {"recursive": True, "to": "in/out/{now:%Y}", "archive": True},
        {"from": "in/{now:%Y}", "archive": True},
        {"from": "bank:x", "to": ["bank:/x", "lake:x", "x"]},
        {"from": "web:x", "archive": "/kept", "remove_source": False},
        CLEARS | {"to": [CLEARS["to"], "stage/index"]},
        CLEARS | {"from": "lake:stage/in"},
    ],
)
def test_accepted_without_a_warning(read, keys):
    assert list(warnings(read(rules_with(keys)))) == []


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ({"settings": {"state_dir": "stage/state"}}, "the state folder"),
        ({"settings": {"state_dir": "."}}, "the state folder"),
        ({"settings": {"log_file": "stage/log"}}, "the log"),
        ({"b": {"to": "stage/b", "enabled": False}}, "destination of 'b'"),
        ({"b": {"to": "{stem}"}}, "destination of 'b'"),
        ({"b": {"from": "stage"}}, "source of 'b'"),
        ({"b": {"from": ".", "recursive": True, "to": "lake:", "enabled": False}}, "source of 'b'"),
    ],
)
def test_clear_may_not_cover_what_is_not_its_own(refused, others, words):
    (problem,) = refused(rules_with(CLEARS, **others))
    assert "this would delete" in problem
    assert words in problem


def test_cycles(read, refused):
    onward, back = {"from": "out", "to": "bank:x/y"}, {"from": "alias:x", "to": "in"}
    assert len(read(rules_with({}, b=onward, c=back)).rules) == 3
    back["recursive"] = True
    (problem,) = refused(rules_with({}, b=onward, c=back))
    assert "job → b → c → job" in problem
    assert len(read(rules_with({}, b=onward, c=back | {"enabled": False})).rules) == 3


def test_each_cycle_is_reported(refused):
    rules = {name: {"from": name[0], "to": name[1]} for name in ("ab", "ba", "cd", "dc")}
    assert len(refused(rules_with({}, **rules))) == 2


@pytest.mark.parametrize(
    ("mine", "other", "words"),
    [
        ({}, {}, "keeps its sources"),
        ({"match": "*.csv"}, {"match": "Sales*"}, "keeps its sources"),
        ({"match": "*.csv"}, {"match": {"regex": "x"}}, "keeps its sources"),
        ({"recursive": True}, {"from": "in/sub"}, "keeps its sources"),
        ({}, {"enabled": False, "remove_source": True}, "while it is disabled"),
        ({}, {"remove_source": True}, None),
        ({}, {"from": "in/sub"}, None),
        ({}, {"match": "*.csv"}, None),
        ({"match": "*.csv"}, {"match": "*.txt"}, None),
        ({"match": "a_*"}, {"match": "b_*"}, None),
        ({"match": "*", "exclude": "*.txt"}, {"match": "*.txt"}, None),
    ],
)
def test_warns_of_a_removal_that_another_rule_holds_back(read, mine, other, words):
    found = list(warnings(read(rules_with(mine | {"remove_source": True}, b=other))))
    assert [words in each and each.startswith("job: ") for each in found] == [True] * bool(words)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"match": "*.csv, *.txt"}, "write a list"),
        ({"exclude": "/in/*.csv"}, "matches nothing"),
        ({"match": "sub/*.csv"}, "recursive: true"),
        ({"schedule": "manual", "on_demand": False}, "never runs"),
        ({"to": "{stem}"}, "for some file names"),
    ],
)
def test_other_warnings(read, keys, words):
    (warning,) = warnings(read(rules_with(keys)))
    assert words in warning
