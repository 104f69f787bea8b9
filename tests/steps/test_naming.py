import pytest
from pydantic import ValidationError

from filemover.errors import BadContent, NeedsOperator
from tests.steps.context import make_step, run_step


@pytest.mark.parametrize(
    ("step", "before", "after"),
    [
        ("lowercase", "June/PAY.ÄB.CSV", "June/pay.äb.csv"),
        ("lowercase", "CAF\udcc9.CSV", "caf\udcc9.csv"),
        ("timestamp", "a.v2.csv.gz", "a.v2_20270104060001.csv.gz"),
        ("timestamp", "d/README", "d/README_20270104060001"),
        ("timestamp", "a_20261231.csv", "a_20261231_20270104060001.csv"),
        ("timestamp", "a_20261231235959.csv", "a_20261231235959.csv"),
        ("timestamp", "a 2026-12-31T23:59.csv", "a 2026-12-31T23:59.csv"),
        ("timestamp", "12345678901234.csv", "12345678901234_20270104060001.csv"),
        ({"timestamp": "-%Y%m%d%H"}, "a.csv", "a-2027010406.csv"),
        ({"rename": "{rule}_{stem}{ext}"}, "d/a.csv", "d/test_a.csv"),
        ({"rename": {"name": "{now-1d:%Y/%d}/{name}"}}, "d/a.csv", "d/2027/03/a.csv"),
        ({"rename": "{mtime:%Y}/{dir}/{name}"}, "d/a.csv", "2026/d/a.csv"),
        ({"rename": "{dir}/{name}"}, "a.csv", "a.csv"),
        ({"rename": "/etc/{name}"}, "a.csv", "etc/a.csv"),
        ({"rename": "x{name}"}, "{rule} $(id) %Y\n.csv", "x{rule} $(id) %Y\n.csv"),
        (["lowercase", {"rename": "{source.stem}-{name}"}], "A.CSV", "A-a.csv"),
        ("flatten", "d/e/a.csv", "a.csv"),
        ({"lowercase": {"match": "*.txt"}}, "A.CSV", "A.CSV"),
        ({"lowercase": {"match": "*.txt"}}, "A.TXT", "a.txt"),
    ],
)
def test_only_the_name_changes(step, before, after):
    assert run_step(step, before, b"Content") == {after: b"Content"}


def test_a_name_cannot_lead_outside():
    with pytest.raises(BadContent, match="outside"):
        run_step({"rename": "{stem}/x"}, "...csv", b"")


def test_an_empty_name_is_refused():
    with pytest.raises(NeedsOperator, match="no name"):
        run_step({"rename": "{ext}"}, "README", b"")


def test_a_format_without_a_date_is_refused():
    with pytest.raises(ValidationError, match="not a date format"):
        make_step({"timestamp": "YYYYMMDD"})
