"""How long six weeks of five-minute readings take to replay, and how much memory.

    uv run python -m scripts.benchmarks.replay
    uv run python -m scripts.benchmarks.replay --readings FILE --column air=T_Air ventilation

Each template is replayed with its defaults by the real command, in a process of its own. Without a file, the
readings are made up: warm afternoons, cold nights, and a bed that is too dry for a third of the time.
The target is two minutes for six weeks, and in proportion for a longer file.
On a busy machine, go by the CPU time. A replay keeps one core busy, and waits for nothing.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from scripts.benchmarks.support.results import Row, say_load

MOST_S = 120
READINGS = 6 * 7 * 288
ZONE = "timezone=Europe/Amsterdam"
TEMPLATES = {
    "irrigation": ("soil=topic=soil", "valve=tasmota=valve"),
    "ventilation": ("air=topic=air", "vent=zigbee2mqtt=vent position=true", ZONE),
    "heating": ("air=topic=air", "heater=tasmota=heater", ZONE),
}


def write_readings(file: Path, count: int) -> None:
    rows = ["time,air,soil"]
    for number in range(count):
        days = number / 288
        air = 17 - 11 * math.cos(days * math.tau) + 3 * math.sin(days)
        soil = 40 - 15 * (days / 3 % 1)
        rows.append(f"{datetime(2022, 5, 3) + timedelta(minutes=5 * number)},{air:.1f},{soil:.1f}")
    file.write_text("\n".join(rows))


def measure(home: Path, template: str, options: list[str], warm_up: Path) -> list[Row]:
    program = [sys.executable, "-m", "holon_node", "--home", str(home)]
    answers = [f"--set={each}" for each in TEMPLATES[template]]
    subprocess.run(
        [*program, "new", template, "--from", template, "--yes", *answers], check=True, capture_output=True
    )
    replay = [*program, "replay", "--as", template, "--json"]
    # The sandbox is compiled once on each machine, and that is not what is measured.
    subprocess.run([*replay, "--readings", str(warm_up)], check=True, capture_output=True)
    began = time.monotonic()
    with subprocess.Popen([*replay, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The replay of {template} failed. Run it by hand to see why.")
    took_s, report = time.monotonic() - began, json.loads(printed)
    runs = sum(each["runs"] for each in report["outputs"])
    print(f"{template}: {report['readings']:,} readings, {runs:,} runs, {report['failed_runs']} failures")
    most_s = MOST_S * max(1, report["readings"] / READINGS)
    return [
        Row(f"{template}, elapsed", [took_s], "s", at_most=most_s),
        Row(f"{template}, CPU", [usage.ru_utime + usage.ru_stime], "s", at_most=most_s),
        Row(f"{template}, peak RSS", [usage.ru_maxrss / 1024], "MiB"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("templates", nargs="*", default=list(TEMPLATES), help=", ".join(TEMPLATES))
    parser.add_argument("--readings", type=Path)
    parser.add_argument("--column", action="append", default=[], metavar="SENSOR=COLUMN")
    asked = parser.parse_args()
    say_load()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_readings(folder / "season.csv", READINGS)
        write_readings(folder / "warm-up.csv", 288)
        options = [f"--readings={asked.readings or folder / 'season.csv'}"]
        options += [f"--column={each}" for each in asked.column]
        rows = [
            row
            for each in asked.templates
            for row in measure(folder / "home", each, options, folder / "warm-up.csv")
        ]
    print(*rows, sep="\n")
    sys.exit(0 if all(row.median <= row.at_most for row in rows if row.at_most) else "A target was missed.")


if __name__ == "__main__":
    main()
