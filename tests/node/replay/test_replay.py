"""`replay` from the command line: what it decides and reports, and that it reaches nothing."""

import csv
import math
import socket
from datetime import datetime, timedelta
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import pytest

from holon_node.assembly.features import FEATURES
from holon_node.replay import isolation
from holon_node.replay.readings_file import Hints, Wanted, read_file
from tests.kit.cli import InProcessCli
from tests.kit.groups import code, group
from tests.needs import shared_file

BED = """
timezone = "Europe/Berlin"
[settings]
dry_below = 30
litres_a_minute = 4
[controls]
dry_below = { unit = "%", range = [1, 99] }
[sensors.soil]
zigbee2mqtt = "bed1"
field = "soil_moisture"
unit = "%"
scale = 0.1
[outputs.valve]
tasmota = "valve1"
rest = "45m"
needs = ["soil"]
"""
WATER = group(
    "water",
    code(
        "if sensors.soil.read().value < settings.dry_below and not outputs.valve.status().rest_s:\n"
        "    outputs.valve.on(seconds=90)"
    ),
    on="sensor.reading",
    may=["sensors.soil", "outputs.valve"],
)
SOIL = (40, 34, 40, 40, 28, 27, 40)  # each half hour from 06:00


@pytest.fixture
def cli(tmp_path):
    return InProcessCli(tmp_path / "home")


@pytest.fixture
def replay(cli, tmp_path):
    def run(config, *options, columns=None, as_json=True):
        columns = columns or {"soil": SOIL}
        rows = [
            ",".join(map(str, (datetime(2022, 5, 3, 6) + timedelta(minutes=30 * n), *values)))
            for n, values in enumerate(zip(*columns.values(), strict=True))
        ]
        (tmp_path / "holon.toml").write_text(config)
        (tmp_path / "log.csv").write_text("\n".join([",".join(("time", *columns)), *rows]))
        return (cli.json if as_json else cli.run)(
            "replay", tmp_path, "--readings", tmp_path / "log.csv", *options
        )

    return run


def totals(outcome):
    return [(each["name"], each["runs"], each["seconds"]) for each in outcome["outputs"]]


def said(report):
    return [each["text"] for each in report["decisions"] if each["type"] == "said"]


def saying(source, **keys):
    keys = {"schedule": {"cron": "0 8 * * *"}, "may": []} | keys
    source = f"{source}\nemit('said', {{'text': str(text)}}, streams=['decisions'])"
    return group("say", code(source), writes=["decisions"], **keys)


def test_it_reports_each_decision_and_each_outputs_totals_and_makes_no_home(replay, cli):
    report = replay(BED + WATER)
    assert (report["readings"], totals(report)) == (
        7,
        [("valve", 1, 90)],
    )  # the guard's rest forbids a second
    assert (report["outputs"][0]["litres"], report["outputs"][0]["measured"]) == (6, "estimated")
    assert [(each["time"][:19], each["type"]) for each in report["decisions"]] == [
        ("2022-05-03T06:00:00", "output.on"),
        ("2022-05-03T06:01:30", "output.off"),
    ]
    assert "do not respond to the outputs" in report["notes"][0] and not report["not_reproduced"]
    assert not cli.home.exists()


def test_two_values_of_a_control_stand_side_by_side_in_json_text_and_chart(replay, tmp_path):
    report = replay(BED + WATER, "--set", "dry_below=20", "--set", "dry_below=35 %")
    assert (totals(report["baseline"]), totals(report)) == ([("valve", 0, 0)], [("valve", 2, 180)])
    text = replay(
        BED + WATER, "--set", "dry_below=35", "--chart", tmp_path / "chart.svg", as_json=False
    ).stdout
    rows = [line.split() for line in text.splitlines() if line.startswith("valve")]
    assert [(row[3], row[5], row[-2]) for row in rows] == [("30", "1", "6.0"), ("35", "2", "12.0")]
    drawn = " ".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert "dry_below = 30 %: 1 run," in drawn and "dry_below = 35 %: 2 runs," in drawn


def test_a_schedule_and_codes_own_clock_follow_the_readings_time(replay):
    source = "import datetime, time\nbegan = time.monotonic()\nsleep(5)\n"
    source += "text = datetime.datetime.now(datetime.UTC).isoformat()[:19], round(time.monotonic() - began)"
    assert said(replay(BED + saying(source))) == ["('2022-05-03T06:00:05', 5)"]


def test_derived_and_peer_sensors_work(replay):
    config = '[sensors.air]\npeer = "station"\nsensor = "air"\nunit = "°C"\n'
    config += '[sensors.rh]\nesphome = "box/rh"\nunit = "%"\n'
    config += '[sensors.vpd]\nderived = "vpd"\nfrom = ["air", "rh"]\n'
    config += saying("text = round(sensors.vpd.read().value, 2)", may=["sensors"])
    assert said(replay(config, columns={"air": [25] * 6, "rh": [50] * 6})) == ["1.58"]


def test_a_gap_fails_the_sensor_and_the_fallback_takes_over(replay):
    config = BED + 'fallback = { on = "1m", every = "1h" }\n'
    report = replay(config, columns={"soil": [40, "", "", "", "", 40]})
    assert totals(report) == [("valve", 2, 120)]
    assert report["decisions"][0]["text"] == "The sensor soil has sent no reading for 1h."


def test_nothing_is_switched_sent_or_written_whatever_the_configuration_says(replay, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_server(("127.0.0.1", 0)) as broker:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        config = BED + WATER + f"[mqtt]\nport = {broker.getsockname()[1]}\nhome_assistant = true\n"
        config += f'[alerts]\nwebhook = "{url}/alert"\n[models.default]\nurl = "{url}/v1"\nmodel = "m"\n'
        attempts = (f"http.get('{url}')", f"files.write('{tmp_path}/made', 'x')", "models.ask('Well?')")
        for n, attempt in enumerate(attempts):
            may = [f"http:{url}", f"files.write:{tmp_path}", "models.ask"]
            config += group(f"g{n}", code(attempt), schedule={"cron": "0 7 * * *"}, may=may)
        config += group("think", {"name": "think", "agent": "Ponder."}, schedule={"cron": "0 7 * * *"})
        report = replay(config)
        for each in (server, broker):
            each.setblocking(False)
            with pytest.raises(BlockingIOError):
                each.accept()
    assert not (tmp_path / "made").exists()
    assert (totals(report), report["failed_runs"]) == ([("valve", 1, 90)], 4)
    assert report["not_reproduced"][0].endswith("agent track, files.write, http.request, models.ask.")


def test_it_names_peers_and_other_holons_conditions_as_not_reproduced(replay):
    config = BED + 'interlock = ["bed2.valve"]\nwhile_open = ["main.tap"]\n' + WATER
    report = replay(config + saying("text = len(peers())", may=["peers"]))
    assert totals(report) == [("valve", 1, 90)]
    peers, conditions = report["not_reproduced"]
    assert "no peers" in peers and "count as met: bed2.valve, main.tap" in conditions


def test_the_holons_own_plugins_run_and_its_store_is_left_as_it_was(cli, tmp_path):
    (folder := tmp_path / "template" / "plugins").mkdir(parents=True)
    plugin = 'from holon import function\n@function(effect="read")\ndef answer() -> int:\n    return 42\n'
    (folder / "oracle.py").write_text(plugin)
    (folder.parent / "holon.toml").write_text(
        BED + saying("text = plugins.oracle.answer()", may=["plugins.oracle"])
    )
    (tmp_path / "log.csv").write_text("time,soil\n2022-05-03 07:59,1\n2022-05-03 08:01,1\n")
    cli.run("new", "bed", "--from", folder.parent, "--yes")
    before = (cli.home / "store" / "data.mdb").read_bytes()
    for path in ([], [folder.parent]):
        assert said(
            cli.json("replay", *path, "--readings", tmp_path / "log.csv", "--set", "dry_below=9")
        ) == ["42"]
    assert (cli.home / "store" / "data.mdb").read_bytes() == before


def test_a_pump_runs_only_while_its_own_valve_is_open(replay):
    source = "outputs.valve.on(seconds=60)\noutputs.pump.on(seconds=300)"
    config = BED + '[outputs.pump]\ngpio = 4\nwhile_open = "valve"\n'
    config += group("water", code(source), schedule={"cron": "0 7 * * *"}, may=["outputs"])
    config += group(
        "dry", code("outputs.pump.on(seconds=9)"), schedule={"cron": "0 8 * * *"}, may=["outputs"]
    )
    report = replay(config)
    assert totals(report) == [("valve", 1, 60), ("pump", 1, pytest.approx(59, abs=0.1))]
    assert report["failed_runs"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "heading", "start"),
    [
        ("lettuce-summer-2022.csv", "rh_Air", "2022-05-03"),
        ("tomato-slabs-2019.csv", "WC_slab1", "2019-12-16"),
    ],
)
def test_real_seasons_are_read_whole(file, heading, start):
    with (path := shared_file(f"data/{file}")).open() as lines:
        values = [float(each[heading] or "nan") for each in csv.DictReader(lines)]
    with path.open() as lines:
        recording = read_file(
            lines, {"it": Wanted("%")}, ZoneInfo("Europe/Amsterdam"), Hints({"it": heading})
        )
    assert list(recording.series["it"].values) == [each for each in values if not math.isnan(each)]
    assert str(datetime.fromtimestamp(recording.start_ms / 1000, ZoneInfo("Europe/Amsterdam"))).startswith(
        start
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "dry_blow=3"], "the configuration has no control called 'dry_blow'"),
        (["--set", "dry_below=300"], "from 1 to 99"),
        (["--column", "soli=soil"], "no sensor called 'soli'"),
        (["--chart", "log.csv"], "name an .svg file"),
        (["--last", "1d"], "give either --last"),
    ],
)
def test_a_mistaken_option_is_refused_before_anything_is_replayed(cli, tmp_path, options, message):
    (tmp_path / "holon.toml").write_text(BED + WATER)
    (tmp_path / "log.csv").write_text("time,soil\n2022-05-03 07:59,1\n")
    done = cli.run("replay", tmp_path, "--readings", tmp_path / "log.csv", *options, status=None)
    assert done.returncode and message in done.stderr and "Replaying" not in done.stderr


def test_each_service_that_a_replay_names_exists_once():
    names = [isolation.name_of(service) for feature in FEATURES for service in feature.services]
    assert sorted(each for each in names if each in isolation.SERVICES) == sorted(isolation.SERVICES)
