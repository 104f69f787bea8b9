from pathlib import Path

import pytest

from filemover.backends.local import LocalConnection
from filemover.config.field_types import keys_of
from filemover.config.loader import find_rules_file, load
from filemover.config.problems import RulesError
from filemover.errors import NeedsOperator
from filemover.rules.destination import Destination
from filemover.rules.location import LOCAL
from filemover.rules.rule import Rule
from filemover.rules.settings import Settings

JOB = {"from": "in", "to": "out"}
BANK = {"type": "sftp", "host": "localhost", "user": "me", "password": "letmein9"}


def one(**keys):
    return {"rules": {"job": JOB | keys}}


def with_bank(**options):
    return {"connections": {"bank": BANK | options}} | one(to="bank:/in/")


def test_the_smallest_file(read, project):
    rulebook = read("rules: {copy: {from: in, to: out}}")
    assert rulebook.path == project.rules_file
    assert rulebook.connections == {LOCAL: LocalConnection()}
    assert rulebook.rules["copy"].to[0].path.root == str(project.folder / "out")


def test_all_errors_come_at_once_in_plain_words(refused, project):
    assert refused("""\
        setings: {}
        connections:
          bank: {type: sftb}
          lake: {tpye: s3}
          pond: s3
        rules:
          a:
            form: in
            retries: many
            recursive: maybe
            to:
              - bnak:/in
              - bank: /in
                path: x
              - path: out
                if_exists: replce
                keep_last: 0
                steps: [gzpi, {rename: {nam: x}}]
          b: {to: out}
          c: {from: in, to: in}
    """) == [
        "1: setings: unknown key 'setings'; did you mean 'settings'?",
        "3: connections.bank.type: 'sftb' is not one of the backends; did you mean 'sftp'?",
        "4: connections.lake.tpye: unknown key 'tpye'; did you mean 'type'?",
        "5: connections.pond: expected a map; write 'key: value' lines, indented below it",
        "8: rules.a.form: unknown key 'form'; did you mean 'from'?",
        "9: rules.a.retries: this is not a whole number; write one in digits",
        "10: rules.a.recursive: this is neither true nor false; write one of them",
        "12: rules.a.to[1]: there is no connection 'bnak'; did you mean 'bank'?",
        "13: rules.a.to[2].bank: 'bank:' is read as a key; "
        "leave out the space, or put this in quotes",
        "16: rules.a.to[3].if_exists: 'replce' is not a choice here; did you mean 'replace'?",
        "17: rules.a.to[3].keep_last: this is too small; write 1 or more",
        "18: rules.a.to[3].steps[1]: 'gzpi' is not one of the steps; did you mean 'gzip'?",
        "18: rules.a.to[3].steps[2].rename.nam: unknown key 'nam'; did you mean 'name'?",
        "19: rules.b: 'from' is missing; add it",
        f"20: rules.c.to: the destination {project.folder}/in is the rule's own source; "
        "choose another folder",
    ]


@pytest.mark.parametrize("value", [[[["x"]]], {"x": {"y": ["z"]}}])
def test_every_key_refuses_a_value_of_the_wrong_shape(refused, value):
    files = [
        *(one(**{key: value}) for key in keys_of(Rule)),
        *(one(to={"path": "out", key: value}) for key in keys_of(Destination)),
        *(one() | {"settings": {key: value}} for key in keys_of(Settings)),
        *(with_bank(**{key: value}) for key in BANK),
    ]
    for rules in files:
        assert "Input should" not in str(refused(rules))


def test_a_rule_replaces_a_default_but_vars_merge(read):
    rules = read("""
        defaults: {from: in, to: "out/{rule}/{var.a}{var.b}", steps: gzip, vars: {a: 1, b: 2}}
        rules:
          plain: {}
          own: {steps: [], vars: {b: 3}}
    """).rules
    assert [len(rule.steps) for rule in rules.values()] == [1, 0]
    assert rules["plain"].to[0].path.root.endswith("out/plain/12")
    assert rules["own"].to[0].path.root.endswith("out/own/13")


def test_an_error_in_shared_text_comes_once_at_its_own_line(refused):
    found = refused("""\
        x-base: &base {retries: -1}
        defaults:
          from: in
          settle: soon
          to: "out/{var.site}"
          order: newest
        rules:
          a: {<<: *base, order: name, vars: {site: x}}
          b: {<<: *base, order: name}
    """)
    assert [problem.split(": ")[:2] for problem in found] == [
        ["1", "x-base.retries"],
        ["4", "defaults.settle"],
        ["5", "defaults.to (as used by b)"],
        ["6", "defaults.order"],
    ]


def test_a_default_that_no_rule_uses_may_refer_to_variables_and_groups(read):
    assert read(one() | {"defaults": {"to": "{var.a}/{match.b}"}}).rules.keys() == {"job"}


def test_variables_from_the_command_line(read, refused):
    rules = one(to="out/{var.site}/{var.day}", vars={"site": "a"})
    rule = read(rules, variables={"site": "{name}", "day": "1"}).rules["job"]
    assert rule.to[0].path.root.endswith("out/{name}/1")
    assert rule.vars == {"site": "{name}", "day": "1"}
    assert refused(rules, variables={"sight": "b", "day": "1"}) == [
        " --set sight: no rule has this variable; did you mean 'site'?"
    ]


def test_groups_of_the_regex_are_fields(read, refused):
    match = {"regex": r"(?P<site>\w+)_(\d+)"}
    assert read(one(match=match, to="o/{match.site}/{match.2}")).rules["job"].to[0].path.rest
    assert "did you mean 'match.site'" in refused(one(match=match, to="o/{match.sit}"))[0]
    for number in (0, 3):
        assert "not a group" in refused(one(match=match, to=f"o/{{match.{number}}}"))[0]
    (problem,) = refused(one(match={"regex": "("}, to="o/{match.site}"))
    assert "not a valid pattern" in problem


@pytest.mark.parametrize("name", ["a b", "a:b", "a/b", "..", "-x", "", "a\nb", "{x}", "x" * 101])
def test_names_are_safe_in_logs_and_locations(refused, name):
    assert "name of a rule" in refused({"rules": {name: JOB}})[0]
    assert "name of a connection" in refused(one() | {"connections": {name: BANK}})[0]
    assert not name or "name of a group" in refused(one(group=name))[0]


def test_references_are_filled_in_but_secrets_are_read_at_each_use(read, project, monkeypatch):
    monkeypatch.setenv("PORT", "2222")
    monkeypatch.setenv("VAULT", "vault.ini")
    (project.folder / "host").write_text("bank.example\n")
    (project.folder / "vault.ini").write_text("[bank]\npassword = first-${env:PORT}\n")
    rules = with_bank(host="${file:host}", port="${env:PORT}", password="${secret:bank.password}")
    bank = read(rules | {"settings": {"secrets_file": "${env:VAULT}"}}).connections["bank"]
    assert (bank.host, bank.port) == ("bank.example", 2222)
    assert bank.password.reveal() == "first-${env:PORT}"
    (project.folder / "vault.ini").write_text("[bank]\npassword = rotated\n")
    assert bank.password.reveal() == "rotated"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"port": "${env:UNSET}"}, "UNSET is not set"),
        ({"password": "${env:UNSET}"}, "UNSET is not set"),
        ({"password": "${PASSWORD}"}, "like ${env:NAME}"),
        ({"user": "${USER}"}, "like ${env:NAME}"),
        ({"user": "${env:BLANK}"}, "is empty"),
        ({"timeout": "${env:PRIVATE}"}, "'${env:PRIVATE}' is not a duration"),
    ],
)
def test_a_reference_that_fails(refused, monkeypatch, options, words):
    monkeypatch.setenv("BLANK", "")
    monkeypatch.setenv("PRIVATE", "hunter2")
    (problem,) = refused(with_bank(**options))
    assert words in problem


def test_a_reference_is_refused_where_it_would_stay_as_text(refused):
    for keys in ({"vars": {"a": "${env:A}"}}, {"to": "${env:A}"}, {"after": "x ${env:A}"}):
        assert "not work" in refused(one(**keys))[0]


def test_without_secrets_nothing_secret_is_read(read, project, monkeypatch):
    monkeypatch.setenv("STATE", "elsewhere")
    (project.folder / "host").write_text("readable")
    rules = with_bank(host="${file:host}", password="${secret:a.b}", key_file="missing")
    rules["connections"]["other"] = BANK | {"password": "${env:UNSET}"}
    rules["settings"] = {"state_dir": "${env:STATE}", "log_file": "${env:UNSET}"}
    rulebook = read(rules, needs_secrets=False)
    assert rulebook.state_dir == project.folder / "elsewhere"
    assert str(rulebook.rules["job"].to[0].path) == "bank:/in"
    assert rulebook.connections["other"].host == "localhost"
    with pytest.raises(NeedsOperator, match="were not read"):
        rulebook.connections["bank"].connect()


@pytest.mark.parametrize(("word", "is_on"), [("Y", True), ("on", True), ("N", False), ("0", False)])
def test_archive_and_expect_take_the_words_of_any_switch(read, word, is_on):
    rule = read(one(archive=word, expect=word, recursive=word)).rules["job"]
    assert (rule.recursive, bool(rule.expect)) == (is_on, is_on)
    assert (rule.archive and rule.archive.path.root) == ("archive" if is_on else None)


def test_marked_gaps(refused):
    rules = with_bank(host_key="TODO: the fingerprint")
    rules["rules"]["job"] |= {
        "description": "TODO: tidy up",
        "from": "TODO: the file's name",
        "steps": [{"encrypt": {"pgp": "TODO: the bank's key"}}],
    }
    assert [problem.split(": ", 2)[2] for problem in refused(rules)] == [
        f"this is a marked gap: {what}; fill it in"
        for what in ("the fingerprint", "the file's name", "the bank's key")
    ]


def test_many_rules(read):
    rules = {f"r{n}": {"from": f"f{n}", "to": f"f{n + 1}", "steps": "gzip"} for n in range(500)}
    assert list(read({"rules": rules}).rules) == list(rules)


def test_where_the_rules_file_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("rules.yaml", "env.yaml", "given.yaml"):
        Path(name).touch()
    assert find_rules_file(None) == tmp_path / "rules.yaml"
    monkeypatch.setenv("FILEMOVER_RULES", "env.yaml")
    assert find_rules_file(None) == tmp_path / "env.yaml"
    assert find_rules_file(Path("given.yaml")) == tmp_path / "given.yaml"
    monkeypatch.setenv("FILEMOVER_RULES", "gone.yaml")
    with pytest.raises(RulesError, match=r"gone\.yaml: .*FILEMOVER_RULES"):
        find_rules_file(None)


def test_with_no_rules_file_it_says_where_it_looked(tmp_path, monkeypatch):
    monkeypatch.setattr("filemover.config.loader._USUAL_FILES", (tmp_path / "a", tmp_path / "b"))
    with pytest.raises(RulesError, match=f"at {tmp_path}/a or {tmp_path}/b; name one"):
        find_rules_file(None)
    with pytest.raises(RulesError, match="Is a directory"):
        load(tmp_path)
