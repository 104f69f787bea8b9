from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filemover.options import Scope, parse_patterns
from filemover.system.secrets import Vault
from filemover.text.patterns import hidden_affixes

NOW = datetime(2027, 1, 4, tzinfo=UTC)
SCOPE = Scope(Vault(Path(), Path()), constants={"var.none": ""})


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("*.csv", "sub/A\n.CSV", "a.csv\n"),
        ("a?[0-9][!x]", "ab1y", "ab1x"),
        ("a(1)+[.csv", "a(1)+[.csv", "a1[.csv"),
        ("sub/*.csv", "sub/a.csv", "sub/deep/a.csv"),
        ("sub/a[!x]b", "sub/a-b", "sub/a/b"),
        ("**/x/*", "x/a", "ax/a"),
        ("café*", "cafe\u0301.txt", "cafe.txt"),
        ("t_{now:%Y%m%d}*", "t_20270104_1", "t_20270103_1"),
        (["*.a", "*.b"], "x.b", "x.c"),
        ({"regex": r"^\d{2}\.csv$"}, "sub/12.csv", "123.csv"),
    ],
)
def test_matches(pattern, matching, other):
    patterns = parse_patterns(pattern, SCOPE)
    assert patterns.matches(matching, NOW)
    assert not patterns.matches(other, NOW)


@pytest.mark.parametrize(
    ("path", "spelled_out"),
    [(".env", ".*"), ("a.TMP", "*.tmp"), ("~$a.doc", "~$*"), (".git/a", ".git/*")],
)
def test_a_hidden_or_unfinished_file_is_taken_only_when_spelled_out(path, spelled_out):
    assert parse_patterns(spelled_out, SCOPE).any_date.search(path, hidden_affixes(path))
    assert not parse_patterns("*", SCOPE).any_date.search(path, hidden_affixes(path))


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ([], "empty"),
        ("", "empty"),
        ({"regex": "{var.none}"}, "empty"),
        ("*.{csv,txt}", "write a list"),
        ("[z-a]", "not a valid pattern"),
        ("{name}", "not a field"),
        ({"regexp": "a"}, "did you mean 'regex'"),
        ({"regex": "a{99999999999999999999}"}, "too large"),
        ({"regex": "(" * 5000}, "too large"),
    ],
)
def test_refused(pattern, words):
    with pytest.raises(ValueError, match=words):
        parse_patterns(pattern, SCOPE)


@settings(max_examples=300)
@given(st.text("ab*?.+(", min_size=1, max_size=6), st.text("ab.+(", min_size=1, max_size=5))
def test_globs_agree_with_the_standard_library(glob, name):
    assert parse_patterns(glob, SCOPE).matches(name, NOW) == fnmatchcase(name, glob)


@pytest.mark.filterwarnings("ignore:Possible (nested )?set")
@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"[]!^-\\*?(){}/a1,", "{now:%Y}"])).map("".join), st.booleans())
def test_any_text_gives_a_pattern_or_advice(text, is_regex):
    try:
        patterns = parse_patterns({"regex": text} if is_regex else text, SCOPE)
    except ValueError as error:
        assert "; " in str(error)
        return
    assert patterns.any_date.search("a/2027") or not patterns.matches("a/2027", NOW)
