"""Lays out values by round: as lines for the HTML page, and as rows of bars for the other formats."""

import math
from bisect import bisect_left
from typing import NamedTuple

from clrepro.report.blocks import Plot, Series, Table

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 400, 220, 56, 396, 10, 194
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 20
_FAILING_COLOURS, _OTHER_COLOURS = ("#c4221a", "#d9730d", "#a3329c"), ("#0a62c9", "#1a7f37", "#59626d")
_DASHES = ("none", "7 4", "2 4")  # so that lines which lie on each other still show


class Line(NamedTuple):
    name: str
    points: str  # as SVG has them
    colour: str
    dashes: str


class Chart(NamedTuple):
    lines: list[Line]
    value_ticks: list[tuple[float, str]]
    round_ticks: list[tuple[float, str]]


def chart(plot: Plot) -> Chart:
    """Returns a plot's lines and labels, at their places in the picture."""
    (first, last), (least, most) = _ranges(plot)
    magnitude = 10.0 ** math.floor(math.log10((most - least) / 4))
    step = next(magnitude * factor for factor in (1, 2, 5, 10, 20) if 5 * magnitude * factor >= most - least)
    ticks = [step * number for number in range(math.floor(least / step), math.ceil(most / step) + 1)]

    def x_of(round_number: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (round_number - first) / (last - first), 1)

    def y_of(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    lines = []
    for position, series in enumerate(plot.series):
        rank = sum(earlier.is_failing == series.is_failing for earlier in plot.series[:position])
        colour = (_FAILING_COLOURS if series.is_failing else _OTHER_COLOURS)[rank % 3]
        points = " ".join(f"{x_of(round_number)},{y_of(value)}" for round_number, value in series.points)
        lines.append(Line(series.name, points, colour, _DASHES[(rank + rank // 3) % 3]))
    round_ticks = [(x_of(first), f"round {first:,.0f}"), (x_of(last), f"{last:,.0f}")]
    return Chart(lines, [(y_of(tick), plot.spell(tick)) for tick in ticks], round_ticks)


def as_table(plot: Plot) -> Table:
    """Returns a row for each series, with bars whose heights share one scale."""
    (first, last), (least, most) = _ranges(plot)
    count = min(max(len(series.points) for series in plot.series), _MOST_BARS)
    rounds = [first + (last - first) * position / (count - 1) for position in range(count)]
    rows = []
    for series in plot.series:
        shares = ((_value_at(series, round_number) - least) / (most - least) for round_number in rounds)
        bars = "".join(_BARS[round(share * (len(_BARS) - 1))] for share in shares)
        rows.append([series.name, plot.spell(series.points[0][1]), bars, plot.spell(series.points[-1][1])])
    return Table(["Run", "First", f"Rounds {first:,.0f} to {last:,.0f}", "Last"], rows)


def _value_at(series: Series, round_number: float) -> float:
    position = bisect_left(series.points, round_number - 0.5, key=lambda point: point[0])
    return series.points[min(position, len(series.points) - 1)][1]


def _ranges(plot: Plot) -> tuple[tuple[float, float], tuple[float, float]]:
    """Returns the range of the rounds and that of the values, which includes zero. Neither is empty."""
    rounds, values = zip(*(point for series in plot.series for point in series.points), strict=True)
    least, most = min(*values, 0), max(*values, 0)
    return (min(rounds), max(*rounds, min(rounds) + 1)), (least, most if most - least > 1e-12 else least + 1)
