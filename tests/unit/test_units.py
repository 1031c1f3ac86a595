import pytest

from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import format_duration, parse_duration, parse_quantity, parse_size


@pytest.mark.parametrize("text", ["4g", "4G", "4Gi", "4GB", "4 GiB", " 4gi\r\n", "4096m", "4294967296", "4.0g"])
def test_a_size_is_the_same_however_it_is_typed(text):
    assert parse_size(text) == 4 * 1024**3


@pytest.mark.parametrize("text", ["90m", "1h30m", "1H 30M", "1.5h", "5400s", " 90 minutes\n"])
def test_a_duration_is_the_same_however_it_is_typed(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize(("text", "value"), [("300m", 0.3), ("2", 2), ("1M", 1e6), ("2Gi", 2**31), ("1e3", 1000)])
def test_quantities(text, value):
    assert parse_quantity(text) == pytest.approx(value)


@pytest.mark.parametrize("parse", [parse_size, parse_duration, parse_quantity])
@pytest.mark.parametrize("text", ["", "soon", "-1s", "1,5g", "nan", "inf", "9" * 500 + "s", "1s" * 80 + "x"])
def test_rubbish_is_refused_in_one_short_line(parse, text):
    with pytest.raises(InputError, match=r"^.{1,130}$"):
        parse(text)


def test_a_duration_needs_its_unit():
    with pytest.raises(InputError, match="with a unit"):
        parse_duration("30")


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (59.6, "1m"), (130, "2m10s"), (2290, "38m"), (3599, "1h"), (7500, "2h5m")]
)
def test_durations_are_shown_no_more_exactly_than_they_deserve(seconds, text):
    assert format_duration(seconds) == text


def test_control_characters_cannot_reach_a_terminal():
    assert printable("naïve\x1b[2J\nname\u202e") == "naïve\\x1b[2J\\nname\\u202e"


@pytest.mark.parametrize("text", ["1e102", "1E400", "9" * 40, "1000000E"])
def test_any_quantity_that_the_api_server_stores_is_finite(text):
    assert parse_quantity(text) == 2**63
