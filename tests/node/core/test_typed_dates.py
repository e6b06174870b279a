"""Dates as people type them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from holon_node.core.typed.dates import read_moment

NOW = datetime(2027, 3, 24, 15, 0, tzinfo=ZoneInfo("Europe/Berlin"))  # a Wednesday, before summer time


def test_a_date_is_read_as_the_next_that_it_can_mean():
    cases = {
        "2027-04-05": "2027-04-05 23:59+0200",
        " 2027-04-05T17:00 ": "2027-04-05 17:00+0200",
        "5 Apr": "2027-04-05 23:59+0200",
        "by the 5th of April, 6 pm": "2027-04-05 18:00+0200",
        "April 5, 2028 at 9:30": "2028-04-05 09:30+0200",
        "Mon 5 Apr 8:00": "2027-04-05 08:00+0200",
        "5.4.": "2027-04-05 23:59+0200",
        "5.4.27 18 Uhr": "2027-04-05 18:00+0200",
        "25/4": "2027-04-25 23:59+0200",
        "4/25/2027": "2027-04-25 23:59+0200",
        "5 Jan": "2028-01-05 23:59+0100",
        "29 Feb": "2028-02-29 23:59+0100",
        "Today": "2027-03-24 23:59+0100",
        "tonight at 8": "2027-03-24 20:00+0100",
        "tomorrow 9:00": "2027-03-25 09:00+0100",
        "noon tomorrow": "2027-03-25 12:00+0100",
        "5 pm on Friday": "2027-03-26 17:00+0100",
        "wed 9am": "2027-03-31 09:00+0200",
        "17:00": "2027-03-24 17:00+0100",
        "6 am": "2027-03-25 06:00+0100",
    }
    assert {typed: f"{read_moment(typed, NOW):%F %H:%M%z}" for typed in cases} == cases


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("5/4", "5 April or 4 May"),
        ("31.4.2027", "not in the calendar"),
        ("2026-12-01", "has passed"),
        ("today 9:00", "has passed"),
        ("Fri 5 Apr", "is a Monday"),
        ("tomorrow 25:00", "not a time of day"),
        ("4", "not a date"),
        ("soonish", "not a date"),
        ("", "not a date"),
    ],
)
def test_what_is_unclear_or_impossible_is_refused_with_the_reason(typed, complaint):
    with pytest.raises(ValueError, match=complaint):
        read_moment(typed, NOW)
