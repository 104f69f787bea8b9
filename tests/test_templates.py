import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filemover.text.templates import FILE_FIELDS, Template, Values

# The day before this one had 23 hours.
NOW = datetime(2027, 3, 15, 0, 30, tzinfo=ZoneInfo("America/Denver"))
VALUES = Values(NOW, "sub/a.v2.csv.gz", "top/{name}.CSV", 0.0, {"match.site": "{rule}"})


def parse(text, **options):
    constants = {"rule": "job", "var.x": "{name}."}
    return Template.parse(text, {*FILE_FIELDS, "match.site"}, constants, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{dir}|{name}|{stem}|{ext}", "sub|a.v2.csv.gz|a.v2|.csv.gz"),
        ("{source.dir}|{source.name}|{source.ext}", "top|{name}.CSV|.CSV"),
        ("{now:%Y%m%d %H:%M %%}", "20270315 00:30 %"),
        ("{now-1d:%d %H}|{now-23h:%d %H}|{now+1w:%d}", "14 00|14 00|22"),
        ("{mtime:%Y %H}", "1969 17"),
        ("{rule}{var.x}{match.site}", "job{name}.{rule}"),
        ("{{name}} {{{rule}}}", "{name} {job}"),
    ],
)
def test_fields_are_filled_once(text, expected):
    assert parse(text).render(VALUES) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{nmae}", "did you mean 'name'"),
        ("{name.__class__}", "not a field"),
        ("{name", "no partner"),
        ("{now}", "needs a format"),
        ("{now:YYYY}", "not a date format"),
        ("{now:%Q}", "not a date format"),
        ("{now:%Y%}", "not a date format"),
        ("{now-1M:%m}", "not a duration"),
        ("{var.y}", "add 'y'"),
        ("{match.1}", "not a group"),
        ("${env:HOME}", "does not work here"),
    ],
)
def test_refused(text, words):
    with pytest.raises(ValueError, match=words):
        parse(text)


def test_in_a_regex_counts_stay_and_a_variable_is_plain_text():
    expression = parse(r"\d{2}{var.x}{now:%Y}", regex=True).pattern(str, NOW)
    assert re.fullmatch(expression, "12{name}.2027")
    assert not re.fullmatch(expression, "12{name}x2027")


PIECES = [*"{}%:-.\\ aYé\n", "{now:", "{now-", "{mtime+", "1d", "%Y", "%-d", "%b}", "{stem}", "%z}"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_gives_advice_or_a_template_that_knows_its_own_output(text):
    try:
        template = parse(text)
    except ValueError as error:
        assert re.search("; |, as in", str(error))
        return
    assert re.fullmatch(template.pattern(re.escape), template.render(VALUES))
