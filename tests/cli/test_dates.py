"""A date is read in the same way by the rules and by each command."""

import time
from datetime import UTC, datetime

import pytest

from filemover.app.arguments import Usage, moment, period


@pytest.mark.parametrize(
    "text", ["2027-01-24", "2027/1/24", "24 Jan 2027", " January 24th, 2027", "24.01.2027"]
)
def test_a_period_of_one_day_lasts_to_its_end(text):
    start = datetime(2027, 1, 24, tzinfo=UTC).timestamp()
    assert period(text, text, UTC) == (start, start + 86400)


def test_an_end_with_a_time_is_exact():
    assert (
        period("", "2027-01-24 06:00", UTC)[1] == datetime(2027, 1, 24, 6, tzinfo=UTC).timestamp()
    )


def test_a_date_that_can_be_read_in_two_ways_is_refused():
    with pytest.raises(Usage, match="write 2027-01-04 or 2027-04-01"):
        period("", "1/4/2027", UTC)


def test_today_and_yesterday_begin_at_midnight(monkeypatch):
    monkeypatch.setattr(time, "time", datetime(2027, 1, 24, 6, tzinfo=UTC).timestamp)
    assert moment("today", "--since", UTC) == datetime(2027, 1, 24, tzinfo=UTC)
    assert moment("Yesterday", "--now", UTC) == datetime(2027, 1, 23, tzinfo=UTC)
