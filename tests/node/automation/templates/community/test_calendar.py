"""The calendar plugin, on feeds in the shapes that Google, Outlook and Nextcloud write."""

import pytest
import trio

from holon_plugins import Failure, Limits, Sandbox, Usage, bundled
from holon_plugins.cache import cache_folder
from holon_plugins.empty_host import empty_host
from scripts.compatibility import calendar_feeds
from tests.node.automation.sandbox.guests import data_of, value
from tests.node.automation.templates.community.test_community import feed

OUTLOOK_ZONE = """BEGIN:VTIMEZONE
TZID:(UTC+01:00) Amsterdam\\, Berlin
BEGIN:STANDARD
DTSTART:16010101T030000
TZOFFSETFROM:+0200
TZOFFSETTO:+0100
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=-1SU;BYMONTH=10
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010101T020000
TZOFFSETFROM:+0100
TZOFFSETTO:+0200
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=-1SU;BYMONTH=3
END:DAYLIGHT
END:VTIMEZONE
"""


def calendar(*events, head=""):
    body = "".join(f"BEGIN:VEVENT\n{each.replace(' | ', chr(10))}\nEND:VEVENT\n" for each in events)
    return f"BEGIN:VCALENDAR\n{head}{body}END:VCALENDAR\n".replace("\n", "\r\n")


@pytest.fixture(scope="module")
def plugin():
    """One instance for all these tests, since importing its packages takes longer than they do."""
    sandbox = Sandbox(cache_folder(), offered=["emit"])
    loaded = trio.run(sandbox.load, bundled()["calendar"], empty_host, Limits(), Usage())
    yield loaded
    loaded.close()


@pytest.fixture
def read(plugin):
    async def read(*events, head="", zone="UTC"):
        given = {"text": calendar(*events, head=head), "since": "2027-03-15", "days": 31, "timezone": zone}
        found = await plugin.call("read", given, empty_host, Limits(), Usage())
        return [f"{each['start'][5:16]} {each['title']}" for each in found["entries"]], found["problems"]

    return read


async def test_a_series_keeps_its_hour_over_a_clock_change_with_exceptions_moves_and_cancellations(read):
    at = ";TZID=Europe/Berlin:2027"
    assert await read(
        "UID:a | SUMMARY:Dig\\, then\n  tea | DTSTART;TZID=Europe/Berlin:20100105T190000"
        f" | RRULE:FREQ=WEEKLY;BYDAY=TU,TH;UNTIL=20270406T170000Z | EXDATE{at}0318T190000,20270323T190000"
        " | BEGIN:VALARM | SUMMARY:Alarm | END:VALARM",
        f"UID:a | SUMMARY:Moved | SEQUENCE:10 | RECURRENCE-ID:20270325T180000Z | DTSTART{at}0326T100000",
        f"UID:a | SUMMARY:Outdated | SEQUENCE:9 | RECURRENCE-ID:20270325T180000Z | DTSTART{at}0327T100000",
        f"UID:a | STATUS:CANCELLED | RECURRENCE-ID{at}0401T190000 | DTSTART{at}0401T190000",
        f"UID:b | SUMMARY:Dentist | CLASS:PRIVATE | DTSTART{at}0320T100000",
    ) == (
        [
            "03-16T18:00 Dig, then tea",
            "03-26T09:00 Moved",
            *(f"{d}T17:00 Dig, then tea" for d in ("03-30", "04-06")),
        ],
        [],
    )


async def test_what_careless_programs_leave_behind_is_read_as_they_mean_it(read):
    assert await read(
        "UID:a | SUMMARY:Once | DTSTART:20270316T100000Z | RRULE:",
        "UID:b | SUMMARY:Twice | DTSTART:20270317T100000Z | SEQUENCE:2 | EXDATE:20270318T100000Z"
        " | RRULE:FREQ=DAILY;COUNT=-1;UNTIL=20270319",
        "UID:b | SUMMARY:Deleted | DTSTART:20270318T110000Z | SEQUENCE:1 | RECURRENCE-ID:20270318T100000Z",
    ) == (["03-16T10:00 Once", "03-17T10:00 Twice", "03-19T10:00 Twice"], [])


async def test_outlooks_own_zones_are_read_from_the_feed(read):
    start = 'DTSTART;TZID="(UTC+01:00) Amsterdam, Berlin":20270321T090000'
    event = f"UID:a | SUMMARY;LANGUAGE=en-GB:Walk | {start} | RRULE:FREQ=WEEKLY;COUNT=2;WKST=MO"
    assert await read(event, head=OUTLOOK_ZONE) == (["03-21T08:00 Walk", "03-28T07:00 Walk"], [])
    assert "is not described" in (await read(event))[1][0]


async def test_an_all_day_entry_keeps_its_date_in_any_zone(read):
    events = (
        "UID:a | SUMMARY:Fair | DTSTART;VALUE=DATE:20270313 | DTEND;VALUE=DATE:20270316",
        "UID:b | SUMMARY:Over | DTSTART;VALUE=DATE:20270314 | DTEND;VALUE=DATE:20270315",
        "UID:c | SUMMARY:Bins | DTSTART;VALUE=DATE:20270401 | RRULE:FREQ=DAILY;UNTIL=20270403"
        " | EXDATE;TZID=Europe/Berlin:20270402T000000",
    )
    for zone in ("America/Los_Angeles", "Pacific/Auckland"):
        assert await read(*events, zone=zone) == (
            ["03-13T00:00 Fair", "04-01T00:00 Bins", "04-03T00:00 Bins"],
            [],
        )


async def test_a_bad_entry_is_named_and_costs_no_other(read, plugin):
    entries, problems = await read(
        "SUMMARY:Never | DTSTART:20200101T000000Z | RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30",
        "SUMMARY:Flood | DTSTART:20200101T000000Z | RRULE:FREQ=SECONDLY",
        "SUMMARY:Stuck | DTSTART:20200101T000000Z | RRULE:FREQ=DAILY;INTERVAL=0",
        "SUMMARY:Garbled | DTSTART:soon",
        "SUMMARY:Fine | DTSTART:20270320T100000",
    )
    assert entries == ["03-20T10:00 Fine"]
    assert [each.split()[0] for each in problems] == ["Flood", "Stuck", "Garbled"]
    with pytest.raises(Failure, match="cut short"):
        given = {"text": "BEGIN:VCALENDAR", "since": "2027-01-01"}
        await plugin.call("read", given, empty_host, Limits(), Usage())


async def test_uids_zones_and_ends_as_real_feeds_get_them_wrong(read):
    days = (f"UID:same | SUMMARY:Talk | DTSTART:202703{day}T100000Z" for day in (16, 17, 17, 18))
    assert await read(*days) == ([f"03-{day}T10:00 Talk" for day in (16, 17, 18)], [])
    revised = "UID:same | SUMMARY:Talk | SEQUENCE:1 | DTSTART:20270319T100000Z"
    assert await read("UID:same | DTSTART:20200316T100000Z", revised) == (["03-19T10:00 Talk"], [])

    windows = "UID:a | SUMMARY:Quiz | DTSTART;TZID=GMT Standard Time:20270316T180000"
    assert await read(windows, zone="Europe/Berlin") == (["03-16T19:00 Quiz"], [])

    assert await read("UID:a | SUMMARY:Bins | DTSTART:20270316T060000Z | DTEND:20270304T.500") == (
        ["03-16T06:00 Bins"],
        ["Bins is read without its DTEND, which is garbled."],
    )


async def test_a_change_to_all_later_times_and_an_hourly_rule_are_followed(read):
    assert await read(
        "UID:a | SUMMARY:Old | DTSTART:20270309T100000Z | RRULE:FREQ=WEEKLY;COUNT=4",
        "UID:a | SUMMARY:New | RECURRENCE-ID;RANGE=THISANDFUTURE:20270323T100000Z | DTSTART:20270323T120000Z",
        "UID:b | SUMMARY:Turn | DTSTART:20100101T000000Z"
        " | RRULE:FREQ=HOURLY;INTERVAL=12;UNTIL=20270315T130000Z",
    ) == (
        ["03-15T00:00 Turn", "03-15T12:00 Turn", "03-16T10:00 Old", "03-23T12:00 New", "03-30T12:00 New"],
        [],
    )


async def test_an_old_series_keeps_its_hour_in_the_feeds_own_zone(read):
    event = "UID:a | SUMMARY:Choir | DTSTART:20200707T170000Z | RRULE:FREQ=WEEKLY;UNTIL=20270317T000000Z"
    head = "X-WR-TIMEZONE:Europe/Berlin\n"
    assert await read(event, head=head, zone="Europe/Berlin") == (["03-16T19:00 Choir"], [])


@pytest.mark.slow
async def test_it_agrees_with_the_library_on_a_sample_of_its_test_feeds(plugin):
    feeds = [each.read_bytes() for each in sorted(calendar_feeds.FEEDS.glob("issue_*.ics"))[::8]]
    assert len(feeds) > 5
    for content in feeds:
        assert await calendar_feeds.difference(plugin, content, calendar_feeds.expectations(content)) == ""


async def test_a_fold_inside_a_character_is_healed_and_a_failing_feed_withdraws_nothing(live, web):
    await live.plugin.add("calendar", grant=[web.grant, "emit:calendar", "emit:alerts"])
    url = web.serve("/secret.ics", b"<html>Log in")
    follow = f"plugins.calendar.follow({url!r})"
    assert "not iCalendar" in (await value(live, follow))["problems"][0]
    web.serve("/secret.ics", b"\xef\xbb\xbf" + feed().replace(b"Shed", b"Caf\xc3\r\n \xa9"))
    assert (await value(live, follow))["problems"] == []
    web.serve("/secret.ics", b"", 503)
    assert "503" in (await value(live, follow))["problems"][0]
    assert [each["location"] for each in await data_of(live, "calendar.soon")] == ["Café"]
    assert len(await value(live, "plugins.calendar.upcoming()")) == 1
    assert not await data_of(live, "calendar.withdrawn")
    (failed,) = await data_of(live, "calendar.failed")
    assert "secret.ics" not in failed["text"]
