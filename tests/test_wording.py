import pytest

from nidsmon.wording import duration, multiple, parse_duration, size


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("90", 90), ("1.5m", 90), ("5 min", 300), ("1H30M", 5400), ("7d", 604800)]
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0s", "-5s", "5x", "s", "5ms", "9" * 30 + "d"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


def test_numbers_are_rounded_for_people():
    assert [duration(seconds) for seconds in (0.2, 90, 600, 7200)] == ["under 1 s", "90 s", "10 min", "2 h"]
    assert [size(count) for count in (999, 1500, 139e6)] == ["999 B", "1.5 kB", "139 MB"]
    assert [multiple(ratio) for ratio in (0.123, 2.34, 1234.5)] == ["0.12×", "2.3×", "1,234×"]
