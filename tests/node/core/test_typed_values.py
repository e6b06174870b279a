"""The shared reader of values as people type them."""

import math
import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_node.core.durations import clean_duration
from holon_node.core.setting_types import size_bytes
from holon_node.core.typed.amounts import read_number, read_whole, read_yes_no
from holon_node.core.typed.clock import as_clock, read_clock
from holon_node.core.typed.names import matching
from holon_node.core.typed.numbers import plainly
from holon_node.core.typed.urls import read_url, split_host
from holon_node.core.typed.zones import read_zone


def outcomes(read, cases):
    """What each text is read as. For one that is refused, the expected words if the error has them."""
    found = {}
    for typed, expected in cases.items():
        try:
            found[typed] = read(*typed) if isinstance(typed, tuple) else read(typed)
        except ValueError as error:
            found[typed] = expected if isinstance(expected, Refused) and expected in str(error) else error
    return found


class Refused(str):
    def __eq__(self, other):
        return self is other


def test_a_number_is_read_in_any_countrys_writing():
    cases = {
        **dict.fromkeys(
            (
                "6,4",
                "6.4",
                " 6,40 ",
                "+6,4",
                "'6.4'",
                "\u0666\u066b\u0664",
                "\uff16\uff0c\uff14",
                "\u200e6.4",
                "64e-1",
            ),
            6.4,
        ),
        **dict.fromkeys(("1 500", "1\u202f500", "1'500", "1\u2019500", "1_500", "1.500,0", "1,500.00"), 1500),
        **dict.fromkeys(("-3", "\u22123", "\u20133", "- 3"), -3),
        **{"0,125": 0.125, "1234,567": 1234.567, "1.000.000": 10**6, ",5": 0.5, "1½": 1.5, "1.500": 1.5},
        **dict.fromkeys(
            ("", "nan", "inf", "1e999", "10²", "3-4", "1/2", "1,2,3", "1 2", "0x10"), Refused("not a")
        ),
        **dict.fromkeys((True, None, math.nan, "9" * 500), Refused("not a number")),
        "30 %": Refused("with no unit"),
    }
    assert outcomes(read_number, cases) == cases


def test_a_unit_is_converted():
    cases = {
        **{
            (typed, "°C"): 26
            for typed in ("26 °C", "26°", "26c", "26 ºC", "26℃", "26 degrees Celsius", "78,8 °F")
        },
        **{(typed, "%"): 30 for typed in ("30 %", "30%", "%30", "30 percent", "30\u00a0\uff05")},
        **{(typed, "s"): 90 for typed in ("90", "90 s", "1,5m", "1 min 30 s", "1:30 min")},
        ("0 min", "s"): 0,
        ("2 gal", "L"): 7.57082,
        ("0,2 m3", "L"): 200,
        ("240 l/h", "L/min"): 4,
        ("1,2 mS/cm", "µS/cm"): 1200,
        ("pH 6,4", "pH"): 6.4,
        ("3 Visits", "visits"): 3,
        ("33,9° S", "°N"): -33.9,
        ("52°31'12\"N", "°N"): 52.52,
        ("W 0.5", "°E"): -0.5,
        ("13 E", "°N"): Refused("N and S"),
        ("52.52, 13.405", "°N"): Refused("not a number"),
        ("3 kg", "L"): Refused("not an amount in L"),
        ("5 MW", "mW"): 5 * 10**9,
    }
    assert outcomes(read_number, cases) == cases
    assert read_number("9 °F", "°C", difference=True) == read_number("5 K", "°C", difference=True) == 5


def test_only_a_range_may_choose_between_two_readings():
    cases = {
        ("52,520", "°N", (-90, 90)): 52.52,
        ("1,500", "ppm", (300, 5000)): 1500,
        ("1.500", "ppm", (300, 5000)): 1500,
        ("52,520", None, None): Refused("could be 52.52 or 52520"),
        ("1,500 L", "L", (1, 10**7)): Refused("could be 1.5 or 1500"),
        ("2,000", "L", (0, 100)): Refused("could be 2 or 2000"),
        ("55", "°C", (-20, 45)): Refused('If you mean °F, write "55 °F"'),
        ("130 F", "°C", (-20, 45)): Refused("130 F is 54.4444 °C"),
    }
    assert outcomes(read_number, cases) == cases


def test_a_count_and_a_size_may_be_grouped_or_have_a_decimal_comma():
    cases = {"50,000": 50_000, "1.500": 1500, "1.000": Refused("1 or 1000"), "2,5": Refused("whole number")}
    assert outcomes(read_whole, cases) == cases
    cases = {"1,5 GB": 15 * 10**8, "1.500MB": 15 * 10**5, "1,500 MB": Refused("could be 1.5 or 1500")}
    assert outcomes(size_bytes, cases) == cases


def test_a_duration_is_read_unless_it_could_be_two():
    cases = {
        **dict.fromkeys(("1,5h", "1h30", "1:30 h", "1:30:00", "1½ hours", "1h,30m", "90 Min."), "1h30m"),
        **{
            "1,5m": "1m30s",
            "half an hour": "30m",
            "an hour": "1h",
            "1.500s": "1s500ms",
            "1 500 ms": "1s500ms",
        },
        "1:30": Refused("could be 1h30m or 1m30s"),
        "1,500s": Refused("could be 1.5s or 1500s"),
        **dict.fromkeys(("30", "1h5", "-5m", "1 month"), Refused("not a duration")),
    }
    assert outcomes(clean_duration, cases) == cases


def test_a_time_of_day_is_read_unless_it_could_be_two():
    cases = {
        **dict.fromkeys(
            ("6:30", "06.30", "6,30", "6h30", "0630", "6:30 a.m.", "6.30 Uhr", 6.5, time(6, 30)), "06:30"
        ),
        **dict.fromkeys(("18", 18, "6pm", "6 PM", "18h", "18:00:00"), "18:00"),
        **{"12 am": "00:00", "12:15 pm": "12:15", "Noon": "12:00", "24:00": "24:00", "6.75": "06:45"},
        6.3: Refused("could be 06:30 or 06:18"),
        "6.25": Refused("could be 06:25 or 06:15"),
        **dict.fromkeys(("25", "24:01", "6:60", "6:5", "18 am", "-1", ""), Refused("not a time of day")),
    }
    assert outcomes(lambda typed: as_clock(read_clock(typed)), cases) == cases


def test_a_time_zone_is_found_by_its_city_and_never_guessed():
    cases = {
        **{"berlin": "Europe/Berlin", "Zürich": "Europe/Zurich", "america / new york": "America/New_York"},
        **{"Etc/GMT+1": "Etc/GMT+1", "utc": "UTC"},
        "CEST": Refused("Did you mean Europe/Berlin?"),
        "IST": Refused("Asia/Kolkata or"),
        "Europe/Munich": Refused("Write one like"),
    }
    assert outcomes(read_zone, cases) == cases


@pytest.mark.parametrize(("typed", "hours"), [("GMT+1", 1), ("UTC-05:00", -5), ("+0530", 5.5)])
def test_every_zone_that_is_advised_for_an_offset_has_that_offset(typed, hours):
    with pytest.raises(ValueError, match="Name a city") as refusal:
        read_zone(typed)
    advised = re.findall(r"\w+/[\w+-]+", str(refusal.value))
    assert advised
    for zone in advised:
        offsets = {datetime(2026, month, 1, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7)}
        assert timedelta(hours=hours) in offsets


def test_an_address_gets_https_unless_it_is_local():
    cases = {
        "ntfy.example.org/Beds": "https://ntfy.example.org/Beds",
        " <HTTPS://example.org/x> ": "https://example.org/x",
        "localhost:11434/v1": "http://localhost:11434/v1",
        "192.168.1.5/beds": "http://192.168.1.5/beds",
        "[::1]:80": "http://[::1]:80",
        "pi.local:443": "https://pi.local:443",
        **dict.fromkeys(
            ("my-topic", "beds/alerts", "ftp://example.org", "a b.org"), Refused("whole address")
        ),
        "example.org:99999": Refused("port"),
    }
    assert outcomes(read_url, cases) == cases
    assert split_host("MQTTS://[::1]:8883/") == ("mqtts", "[::1]", 8883)
    assert split_host("fe80::1") == ("", "fe80::1", None)


def test_the_very_name_wins_over_its_other_forms():
    composed, decomposed = "Gew\u00e4chs", "Gewa\u0308chs"
    assert matching(composed, [decomposed, composed.upper()]) == [decomposed]
    assert matching(composed, [decomposed, composed]) == [composed]


@settings(max_examples=60)
@given(st.text("0123456789.,:' -+e½°%hmsNFC", max_size=12), st.floats(-1e5, 1e5))
def test_a_reader_only_ever_refuses_and_reads_back_what_is_shown(text, number):
    units = (partial(read_number, unit=unit, within=(-90, 90)) for unit in (None, "°C", "s", "°N"))
    for read in (*units, read_whole, read_yes_no, read_clock, clean_duration, read_url):
        with suppress(ValueError):
            read(text)
    assert read_number(plainly(round(number, 6))) == pytest.approx(number, abs=1e-6)
