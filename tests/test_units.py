import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filemover.text.units import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("0", 0), (" 30 S ", 30), ("5m", 300), ("1.5h", 5400), ("90d", 7_776_000)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_weeks_and_years():
    assert (parse_duration("2w"), parse_duration("7y")) == (14 * 86400, 7 * 365 * 86400)


@pytest.mark.parametrize("text", ["", "30", "-1s", "6M", "1,5h", "1e3s", "nans", "٣s", "99999d"])
def test_what_is_not_surely_a_duration_is_refused(text):
    with pytest.raises(ValueError, match="; write"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "size"), [("12", 12), ("10MB", 10**7), ("1GiB", 2**30), ("1.5 kb", 1500)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


def test_formats():
    assert list(map(format_size, (999, 1000, 999_950, 10**15))) == [
        "999B",
        "1.0kB",
        "1.0MB",
        "1000.0TB",
    ]
    assert list(map(format_duration, (0.42, 90, 600, 259_200))) == ["0.4s", "90s", "10m", "3d"]


@settings(max_examples=300)
@given(st.sampled_from([parse_duration, parse_size]), st.text("0123456789.-e smhdwkKMiB²"))
def test_any_text_gives_an_amount_or_advice(parse, text):
    try:
        assert parse(text) >= 0
    except ValueError as error:
        assert "; write" in str(error)
