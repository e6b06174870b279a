"""A readings file reads right as loggers and spreadsheets write it, or the error names what settles it."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from holon_node import HolonError
from holon_node.replay.readings_file import Hints, Wanted, read_file
from holon_node.replay.times import zone_named

BERLIN = ZoneInfo("Europe/Berlin")
SENSORS = {"air": Wanted("°C")}
# 14:30 and 14:35 in Berlin.
RIGHT = [("2024-05-13 12:30", 21.5), ("2024-05-13 12:35", -2)]


def recorded(text, sensors=SENSORS, **hints):
    return read_file(text.splitlines(keepends=True), sensors, BERLIN, Hints(**hints))


def read(text, sensor="air", **more):
    series = recorded(text, **more).series[sensor]
    times = (f"{datetime.fromtimestamp(each / 1000, UTC):%Y-%m-%d %H:%M}" for each in series.times_ms)
    return list(zip(times, series.values, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "time,air\n2024-05-13 14:30,21.5\n2024-05-13 14:35,-2\n",
        "Zeit;Air\r\n13.05.2024 14:30;21,5\r\n13.05.2024 14:35;-2,0\r\n",
        "sep=;\ntime;air\n13.5.24 14.30;21,5\n13.5.24 14.35;\u22122\n",
        "air\ttime\n21.5\t2024-05-13T12:30:00Z\n-2\t2024-05-13T14:35:00+02:00\n",
        "time|air\n13 May 2024 14:30|21.5\nMay 13, 2024 2:35 PM|-2\n",
        "time   air\n2024-05-13 14:30   21.5\n2024-05-13 14:35   -2\n",
        'time,air\n"5/13/2024 2:30:00 PM","21,5"\n"5/13/2024 2:35:00 PM","-2"\n',
        "House 2\nExported,2024-06-01 09:00\nSerial,45012,7\n\ntime,air\n2024-05-13 14:30,21.5\n"
        "time,air\n2024-05-13 14:35,-2\n,\nAverage,9.75\n",
        "time,air\n2024-05-13 14:35,-2\n2024-05-13 14:31,NaN\n2024-05-13 14:32,\n2024-05-13 14:33\n"
        "2024-05-13 14:30,21.5\n2024-05-13 14:30,21.5\n2024-05-13 14:34,#N/A\n",
        "time,Air (°F)\n2024-05-13 14:30,70.7\n2024-05-13 14:35,28.4\n",
        "time,air [\ufffdF]\n2024-05-13 14:30,70.7\n2024-05-13 14:35,28.4\n",
        "time,air\n,degF\n2024-05-13 14:30,70.7\n2024-05-13 14:35,28.4\n",
        "time,air\n2024-05-13 14:30,21.5 °C\n2024-05-13 14:35,28.4°F\n",
        '#,"Date Time, GMT-04:00","Air, °F"\n1,05/13/24 08:30:00 AM,70.7\n2,05/13/24 08:35:00 AM,28.4\n',
        "time,air\n2024-05-13 14:30 CEST,21.5\n2024-05-13 15:35 GMT+3,-2\n",
        "%time,air\n45425.60417,  21.5\n45425.60764,  -2\n",
        "time;air\n45425,60417;21,5\n45425,60764;-2\n",
        "lux,ts,air\n45000,1715603400,21.5\n45001,1715603700000,-2\n",
        "time,air\n20240513143000,21.5\n20240513143500,-2\n",
        "Date,Time,air\n13/05/2024,14:30,21.5\n13/05/2024,14:35:00,-2\n",
        "Datum;Zeit;air\n13.05.2024;14.30.00;21,5\n13.05.2024;14.35.00;-2\n",
        "Date,Time,air\n45425,0.604167,21.5\n45425,0.607639,-2\n",
        "2024-05-13 14:30,21.5\n2024-05-13 14:35,-2\n",
        'time,note,"air\n(°C)"\n2024-05-13 14:30,"two\nlines",21.5\n2024-05-13 14:35,,(2.0)\n',
        'time,air,note\n2024-05-13 14:30,21.5,"cut sh\n\0\x002024-05-13 14:35,2-,5" pot\n',
        "time,sensor,value,unit,note\n2024-05-13T12:30:00Z,air,21.5,°C,\n2024-05-13T12:30:00Z,soil,3,%,\n"
        '2024-05-13T12:35:00Z,air,28.4,°F,"cold; very"\n',
        "time,low,mean,high,count,unit\n2024-05-13T14:30:00+02:00,1,21.5,30,2,°C\n"
        "2024-05-13T14:35:00+02:00,-3,-2,0,2,°C\n",
        "entity_id,state,last_changed\nsensor.air,21.5,2024-05-13T12:30:00.000Z\n"
        "sensor.air,unavailable,2024-05-13T12:31:00.000Z\nsensor.air,-2,2024-05-13T12:35:00.000Z\n",
    ],
)
def test_every_way_of_writing_them_gives_the_same_readings(text):
    assert read(text) == RIGHT


@pytest.mark.parametrize(
    ("text", "message", "hints"),
    [
        ("when,air\n05/06/2024 14:30,1\n", "column 'when'.*--dates dmy or --dates mdy", {"dates": "dmy"}),
        ("time;air\n2024-06-05 14:30;1,000\n", "column 'air', 1,000 could be.*--decimal", {"decimal": ","}),
        (
            "time,T_Air,rh\n2024-06-05 14:30,1,2\n",
            "--column air=COLUMN, from: 'T_Air'",
            {"columns": {"air": "t air"}},
        ),
        (
            "time,air,air\n2024-06-05 14:30,2,1\n",
            "--column air=2 or --column air=3",
            {"columns": {"air": "3"}},
        ),
        ("air,x\n1,45448.604167\n", "--time-column", {"time_column": "x"}),
        (
            "time,air (%),t\n2024-06-05 14:30,7,1\n",
            "is in %, and the sensor air in °C",
            {"columns": {"air": "t"}},
        ),
    ],
)
def test_what_the_file_leaves_open_is_an_error_that_its_option_settles(text, message, hints):
    with pytest.raises(HolonError, match=message):
        read(text)
    assert read(text, **hints) == [("2024-06-05 12:30", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has a time and a value"),
        ("date,h,air\n" + "2024-06-05,7,1\n" * 3, "column 'date' has dates, but no time of day"),
        ("time,air\n", "has a time and a value"),
        ("PK\x03\x04\0\0", "Save a workbook as CSV"),
        ("time,air\n2024-06-05 14:30,NaN\n", "no number in 'air'"),
        ("time,air\n2024-06-05 14:30,21\n2024-06-05 14:35,21,5\n", "Line 3 has more cells"),
        ("time,air\n1970-01-02 00:05,21\n2024-06-05 14:30,21\n", "before the logger's clock was set"),
        (
            "time,air\n13/05/2024 14:30,1\n14/05/2024 14:30,1\n05/15/2024 14:30,1\n05/16/2024 14:30,1\n",
            "--dates",
        ),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, message):
    with pytest.raises(HolonError, match=message):
        read(text)


@pytest.mark.parametrize("written", ["%d/%m/%Y", "%m/%d/%Y", "%y-%m-%d"])
def test_readings_that_run_on_through_midnight_settle_the_order_of_day_and_month(written):
    hours = [datetime(2024, 5, 3, 22) + timedelta(hours=each) for each in range(4)]
    text = "time,air\n" + "".join(f"{each:{written} %H:%M},1\n" for each in hours)
    assert [time for time, _ in read(text)] == [f"2024-05-03 {hour}:00" for hour in (20, 21, 22, 23)]
    assert "--dates" in recorded(text).notes[0]


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("minutes", [25, 30, 60])
@pytest.mark.parametrize("day", [(3, 30), (10, 26)], ids=["spring", "autumn"])
def test_local_times_across_a_clock_change_stay_evenly_spaced(day, minutes, step):
    times = [datetime(2024, *day, 22, tzinfo=UTC) + timedelta(minutes=minutes * n) for n in range(14)]
    rows = [f"{each.astimezone(BERLIN):%Y-%m-%d %H:%M},{n}\n" for n, each in enumerate(times)]
    assert read("time,air\n" + "".join(rows[::step])) == [
        (f"{t:%Y-%m-%d %H:%M}", n) for n, t in enumerate(times)
    ]


def test_a_logger_that_keeps_no_summer_time_is_read_so_and_that_is_said():
    text = "time,air\n" + "".join(f"2024-03-31 0{hour}:30,1\n" for hour in (1, 2, 3))
    assert [time for time, _ in read(text)] == [f"2024-03-31 0{hour}:30" for hour in (0, 1, 2)]
    assert "which Europe/Berlin skips" in recorded(text).notes[0]
    assert read(text, zone=zone_named("utc+1")) == read(text)


def test_other_cells_settle_whether_a_mark_is_decimal():
    rows = "2024-05-13 14:30;1.250;{}\n2024-05-13 14:35;980;7\n"
    assert read("time;air;rh\n" + rows.format("61,5"))[0][1] == 1250
    assert read("time;air;rh\n" + rows.format("61.5"))[0][1] == 1.25


def test_what_is_left_out_is_named_with_its_line():
    text = "time,air\n2024-05-13 14:30,21.5\n2024-05-13 14:32,ERR 7\n2024-05-13 14:35,-2\n2024-05-1\x00x"
    assert read(text) == RIGHT
    notes = " ".join(recorded(text).notes)
    assert "line 3, 'ERR 7'" in notes and "line 5" in notes


def first_value(text, wanted, **hints):
    return read(text, sensors={"air": wanted}, **hints)[0][1]


@pytest.mark.parametrize(
    ("heading", "cell", "unit", "right"),
    [
        *((each, "68", "°C", 20) for each in ("temp_f", "Temp F", "TempF", "Air (°F) avg")),
        ("bed F", "20", "°C", 20),
        ("Soil (m³/m³)", "0.31", "%", 31),
    ],
)
def test_a_unit_anywhere_in_a_heading_is_converted(heading, cell, unit, right):
    text = f"time,{heading}\n2024-05-13 14:30,{cell}\n"
    assert first_value(text, Wanted(unit), columns={"air": heading}) == right


def test_a_column_with_no_known_unit_is_said_to_be_taken_as_the_sensors():
    assert "was taken as °C" in " ".join(recorded("time,air (raw)\n2024-05-13 14:30,1\n").notes)


def test_each_value_has_the_unit_that_stands_after_it():
    text = "time,soil,unit,air,unit\n2024-05-13 14:30,30,%,68,°F\n"
    assert read(text)[0][1] == read(text, sensors=SENSORS | {"soil": Wanted("%")})[0][1] == 20


def test_two_devices_readings_are_never_merged():
    text = "time,device,field,value\n2024-05-13 14:30,north,air,1\n2024-05-13 14:31,south,air,2\n"
    with pytest.raises(HolonError, match=r"'device' has both 'north' and 'south'.*=north/air"):
        read(text)
    assert read(text, columns={"air": "south/air"}) == [("2024-05-13 12:31", 2)]
    with pytest.raises(HolonError, match="Keep the rows of only one"):
        read("time,device,air\n2024-05-13 14:30,north,1\n2024-05-13 14:31,south,2\n")


def test_among_semicolons_a_point_may_group_thousands():
    text = "time;air\n2024-05-13 14:30;1.020\n2024-05-13 14:35;980\n"
    assert first_value(text, Wanted("ppm", (300, 5000))) == 1020
    with pytest.raises(HolonError, match="--decimal"):
        first_value(text, Wanted("ppm"))


def test_off_is_a_value_only_of_a_binary_sensor():
    text = "time,air\n2024-05-13 14:30,OFF\n2024-05-13 14:35,1\n"
    assert (first_value(text, Wanted()), first_value(text, Wanted(is_binary=True))) == (1, 0)


def test_a_placeholder_for_no_time_is_left_out():
    assert read("time,air\n0001-01-01 00:00:00,7\n2024-05-13 14:30,21.5\n2024-05-13 14:35,-2\n") == RIGHT


def test_a_time_of_day_in_cells_of_its_own_is_read_whole():
    assert read("date time air\n05/13/2024 02:30 PM 21.5\n05/13/2024 02:35 PM -2\n") == RIGHT
    quarters = read("date,time,air\n45425,0.25,1\n45425,0.5,2\n")
    assert quarters == [("2024-05-13 04:00", 1), ("2024-05-13 10:00", 2)]
