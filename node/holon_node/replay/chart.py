"""Draws a replay as one SVG file: a band for each sensor's readings, and below it each output's runs."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from html import escape
from itertools import groupby
from zoneinfo import ZoneInfo

from holon_node.core.durations import in_words
from holon_node.replay.comparison import Replayed, label_of
from holon_node.replay.recording import Recording, Series
from holon_node.replay.report import OutputTotal, counted

_WIDTH, _LEFT, _RIGHT = 1000, 70, 980
_SENSOR_HEIGHT, _OUTPUT_HEIGHT, _TITLE_HEIGHT = 110, 26, 28
_TICK_HOURS = (1 / 60, 1 / 12, 1 / 4, 1, 3, 6, 12, 24, 48, 168, 336, 672, 1344, 2688)
_GAP_STEPS = 4  # a line is broken where so many readings are missing
# The colours stay apart for colour-blind readers.
_OWN, _BASELINE, _ACTUAL = "#0072b2", "#e69f00", "#777777"


def chart(report: Replayed, recording: Recording) -> str:
    return _Chart(report, recording).draw()


def _text(x: float, y: float, words: str, more: str = "") -> str:
    printable = "".join(each if each.isprintable() else " " for each in words[:160])
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(printable)}</text>'


class _Chart:
    def __init__(self, report: Replayed, recording: Recording) -> None:
        self._report = report
        self._recording = recording
        self._y = 56  # down to here it is drawn

    def _x(self, time_ms: float) -> float:
        start_ms, end_ms = self._recording.start_ms, self._recording.end_ms
        return _LEFT + (_RIGHT - _LEFT) * (time_ms - start_ms) / max(1, end_ms - start_ms)

    def draw(self) -> str:
        report, parts = self._report, list[str]()
        for name, series in self._recording.series.items():
            parts += self._sensor(name, series) if series.values else ()
        for number, own in enumerate(report.outputs):
            if report.actual is not None:
                parts += self._output(report.actual[number], "what it did live", _ACTUAL)
            if (baseline := report.baseline) is not None:
                parts += self._output(baseline.outputs[number], label_of(baseline, report), _BASELINE)
            parts += self._output(own, label_of(report, baseline), _OWN)
        height, title = (
            self._y + 56,
            f"A replay of {counted(report.readings, 'reading')}. Nothing was switched.",
        )
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" '
                'font-family="sans-serif" font-size="13" fill="#222">',
                f"<title>{title}</title>",
                f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
                _text(_LEFT, 26, title, 'font-size="17" font-weight="bold"'),
                _text(_LEFT, 46, "The readings do not respond to the outputs."),
                *self._axis(),
                *parts,
                "</svg>\n",
            ]
        )

    def _band(self, title: str, height: int) -> Iterator[str]:
        yield _text(_LEFT, self._y + _TITLE_HEIGHT - 7, title)
        top, self._y = self._y + _TITLE_HEIGHT, self._y + _TITLE_HEIGHT + height
        yield f'<path d="M{_LEFT} {top}H{_RIGHT}v{height}H{_LEFT}z" fill="none" stroke="#bbb"/>'

    def _sensor(self, name: str, series: Series) -> Iterator[str]:
        yield from self._band(f"{name}, in {series.unit}" if series.unit else name, _SENSOR_HEIGHT)
        low, high = min(series.values), max(series.values)

        def y(value: float) -> float:
            return self._y - 4 - (_SENSOR_HEIGHT - 8) * ((value - low) / (high - low) if high > low else 0.5)

        # Each pixel shows its true low and high, so that one frosty reading is not averaged away.
        usual = max(1, (_RIGHT - _LEFT) / len(series.values))
        path, last = [], -_WIDTH
        for x, readings in groupby(
            zip(series.times_ms, series.values, strict=True), lambda r: round(self._x(r[0]))
        ):
            values = [value for _, value in readings]
            ends = sorted((min(values), max(values)), key=values.index)
            path.append(
                f"{'L' if x - last <= _GAP_STEPS * usual else 'M'}{x} {y(ends[0]):.1f}V{y(ends[1]):.1f}"
            )
            last = x
        yield f'<path d="{"".join(path)}" fill="none" stroke="#222" stroke-linecap="round"/>'
        for value in {low, high}:
            yield _text(_LEFT - 6, y(value) + 4, f"{value:.5g}", 'text-anchor="end"')

    def _output(self, total: OutputTotal, label: str, colour: str) -> Iterator[str]:
        litres = "" if total.litres is None else f", {total.litres:,.0f} litres (estimated)"
        runs = counted(total.runs, "run")
        yield from self._band(
            f"{total.name}, {label}: {runs}, {in_words(total.seconds * 1000)}{litres}", _OUTPUT_HEIGHT
        )
        bars = []
        for each in total.stretches:
            left = self._x(start_ms := each.start.timestamp() * 1000)
            width = max(0.7, self._x(start_ms + each.seconds * 1000) - left)
            height = max(2, _OUTPUT_HEIGHT * (each.state / 100 if isinstance(each.state, int) else 1))
            bars.append(f"M{left:.1f} {self._y}v-{height:.0f}h{width:.1f}v{height:.0f}z")
        yield f'<path d="{"".join(bars)}" fill="{colour}"/>'

    def _axis(self) -> Iterator[str]:
        report, zone = self._report, ZoneInfo(self._report.timezone)
        hours = (report.end - report.start) / timedelta(hours=1)
        step = timedelta(hours=next((each for each in _TICK_HOURS if hours / each <= 9), _TICK_HOURS[-1]))
        tick = datetime.combine(report.start.astimezone(zone).date(), datetime.min.time(), zone)
        while tick <= report.end:
            if tick >= report.start:
                x = self._x(tick.timestamp() * 1000)
                words = f"{tick:%H:%M}" if tick.hour or tick.minute else f"{tick.day} {tick:%b}"
                yield f'<path d="M{x:.0f} {56 + _TITLE_HEIGHT}V{self._y + 6}" stroke="#e8e8e8"/>'
                yield _text(x, self._y + 22, words, 'text-anchor="middle"')
            tick += step
        span = " to ".join(f"{each.astimezone(zone):%Y-%m-%d %H:%M}" for each in (report.start, report.end))
        yield _text(_RIGHT, self._y + 44, f"{span}, {report.timezone}", 'text-anchor="end" fill="#666"')
