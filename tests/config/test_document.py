"""YAML as people type it."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from filemover.config import document
from filemover.config.loader import load
from filemover.config.problems import RulesError

RULE = "rules:\n  job:\n    from: in\n    to: out\n"
SERVER = "connections:\n  bank:\n    type: sftp\n    host: localhost\n    user: me\n"


@pytest.mark.parametrize(
    "text", ["012345", "12:30", "NO", "1e3", "0x1F", "2027-01-04", "1.10", "="]
)
def test_values_stay_as_typed(read, text):
    rulebook = read(f"{SERVER}    password: {text}\n{RULE}    vars:\n      x: {text}\n")
    assert rulebook.connections["bank"].password.reveal() == text
    assert rulebook.rules["job"].vars == {"x": text}


def test_the_models_give_the_types(read):
    rules = read("rules: {no: {from: 007, recursive: Yes, to: {path: o, mode: 0640}}}").rules
    assert rules["no"].source.root.endswith("/007")
    assert rules["no"].recursive is True
    assert rules["no"].to[0].mode == 0o640


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RULE,
        RULE.replace("\n", "\r\n"),
        RULE.replace("\n", "\r"),
        RULE.replace("\n", "  \n\n"),
        f"# title\n---\n{RULE}...\n",
        f"{RULE}---\n",
        f"settings:\nconnections:\ndefaults:\n{RULE}    description:\n",
        '{"rules": {"job": {"from": "in", "to": ["out"]}}}',
    ],
)
def test_other_ways_to_save_it_give_the_same_rules(read, project, text):
    expected = read(RULE).rules
    project.rules_file.write_bytes(text.encode())
    assert load(project.rules_file).rules == expected


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(project, encoding):
    project.rules_file.write_text(RULE + "# café\n", encoding)
    with pytest.raises(RulesError, match="save the file as UTF-8"):
        load(project.rules_file)


def test_anchors_and_merges(read):
    rules = read("""
        x-slow: &slow {settle: 9s, retries: 9}
        x-copy: &copy {from: in, to: out, retries: 1}
        rules:
          a: {<<: [*slow, *copy], match: &glob "*.csv"}
          b: {retries: 5, <<: *copy, exclude: *glob}
    """).rules
    assert (rules["a"].settle, rules["a"].retries, rules["b"].retries) == (9, 9, 5)
    assert str(rules["b"].exclude) == "*.csv"


def test_a_repeated_key_gives_both_lines(refused):
    assert refused(RULE + "    to: other\n") == [
        "5: rules.job.to: this key is already given on line 4; remove or rename one of them"
    ]


@pytest.mark.parametrize(
    "line",
    [
        "match: *.csv",
        "match: *csv",
        "match: *",
        "match: [a.txt, *.csv, *.tsv]",
        "match: [a-z]*.csv",
        "match: *.csv  # the data",
        "match: !x",
        "wait_for: {name}.done",
        "wait_for: {name}",
        "wait_for: {{name}}",
        "report: {now:%Y%m%d}.csv",
        "schedule: * * * * *",
        "schedule: */5 1,2 * * *",
        "schedule: @daily",
        "steps: [{rename: {stem}_x{ext}}]",
        "steps: [{rename: x_{name}}]",
        "steps: [{timestamp: %Y}]",
        "before: {run: load, env: {A: ${env:PATH}}}",
    ],
)
def test_text_that_needs_quotes(refused, line):
    (problem,) = refused(f"{RULE}    {line}\n")
    assert problem.startswith("5: ")
    assert "put this in quotes" in problem


def test_missing_quotes_do_not_hide_other_errors(refused):
    found = refused(f"{RULE}    match:\n    - *.a\n    - *.b\n    retrys: 1\n")
    assert [problem.split(":")[0] for problem in found] == ["6", "7", "8"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("\trecursive: true", "indented with a tab"),
        ("    retries:\xa01\n    recursive: true", "no-break space"),
        ("```", "Markdown"),
        ("   recursive: true", "line it up"),
        ("      recursive: true", "check the indentation"),
        ("    description: note: this", "put this in quotes"),
        ("    recursive:true\n    retries: 1", "a colon and a space"),
        ('    description: "open\n    retries: 1', "never closed"),
        ('    match: {regex: "\\d+"}', "single quotes"),
        ('    description: "\\0"', "NUL"),
        ("    description: \x1b", "control character"),
        ("    steps: [gzip\n    retries: 1", "[ is not closed"),
        ("    <<: text", "only maps"),
        ("--- {rules: {}}", "second YAML document"),
    ],
)
def test_syntax_errors_in_plain_words(refused, line, words):
    (problem,) = refused(f"{RULE}{line}\n")
    assert problem.startswith("5: ")
    assert words in problem


@pytest.mark.parametrize(
    "password",
    ["*hunter2", "&hunter2", "!hunter2", "@hunter2", "[hunter2", "{hunter2}", '"hunter2'],
)
def test_a_password_that_yaml_misreads_is_refused_but_not_shown(refused, password):
    assert "hunter2" not in str(refused(f"{RULE}{SERVER}    password: {password}\n"))


def test_the_part_of_a_password_after_a_comma_is_not_shown(refused):
    text = RULE + "connections: {a: {type: sftp, host: h, user: u, password: one,hunter2}}"
    (problem,) = refused(text)
    assert "comma" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("empty", ["", "~", "null", "# later"])
@pytest.mark.parametrize(
    "line",
    [
        "match: %s",
        "exclude: %s",
        "wait_for: %s",
        "archive: %s",
        "remove_source: %s",
        "steps: %s",
        "match:\n    - %s",
        "steps:\n    - gzip:\n        match: %s",
    ],
)
def test_a_key_without_a_value_is_never_taken_as_left_out(refused, line, empty):
    (problem,) = refused(f"{RULE}    {line % empty}\n")
    assert "has no value" in problem


def test_a_step_without_a_value_is_the_bare_step(read):
    assert read(RULE + "    steps:\n    - gzip:\n").rules == read(RULE + "    steps: gzip").rules


@pytest.mark.parametrize("text", ["", "# soon\n", "settings: {}\n", "rules:\n", "rul", "- a"])
def test_a_half_saved_file_is_an_error(refused, text):
    (problem,) = refused(text)
    assert "has no rules" in problem


def test_limits(refused):
    doubling = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
    deepening = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
    assert "250,000 values" in refused(f"x-0: &a0 [a]\n{doubling}{RULE}")[0]
    assert "32 deep" in refused(f"x-0: &a0 [a]\n{deepening}{RULE}")[0]
    assert "32 deep" in refused("rules: " + "[" * 40)[0]
    assert " deep" in refused("rules: " + "[" * 1_000_000)[0]
    assert "4 MiB" in refused(RULE + "#" * document.MAX_BYTES)[0]
    assert "alias" in refused("rules: &self {job: *self}")[0]


FULL = f"""{SERVER}    password: pw
settings: {{timezone: UTC, log_file: log}}
defaults: &all {{vars: {{a: b}}, retries: 1}}
{RULE}    <<: *all
    match: ["*.csv", {{regex: '(a)'}}]
    steps: [gzip, {{rename: "{{match.1}}"}}]
    archive: {{path: "bank:/{{var.a}}", keep_for: 1d}}
    after: {{run: [a, b], env: {{A: b}}}}
"""
TYPED = [*"{}[]:,-*&!'\"\n\t #?|~", "[]", "{}", ": ", "- ", "<<: ", "*all", "${env:X}", ""]


def test_the_file_for_random_typos_is_valid_without_a_typo(read):
    assert read(FULL).rules["job"].retries == 1


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(range(len(FULL))), st.integers(0, 12), st.sampled_from(TYPED))
def test_any_typo_gives_rules_or_errors_with_lines(read, start, length, typed):
    try:
        assert read(FULL[:start] + typed + FULL[start + length :]).rules
    except RulesError as error:
        assert all(each.line and each.cause and each.remedy for each in error.problems), str(error)


def test_a_no_break_space_after_a_maps_only_key(refused):
    (problem,) = refused(f"settings:\n  timezone:\xa0UTC\n{RULE}")
    assert problem.startswith("2: ") and "no-break space" in problem
