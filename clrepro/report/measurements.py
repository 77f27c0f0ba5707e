"""Sets the times and the memory that results measured side by side."""

from collections.abc import Iterator
from functools import partial

from clrepro.report.blocks import Plot, Series, code
from clrepro.report.phrases import device_name, driver_name, shortened
from clrepro.results.conditions import distinctions
from clrepro.results.measurement import Measurement, Quantity
from clrepro.results.result import Outcome, Result

_MOST_STEPS, _MOST_SERIES = 4, 8
_LARGEST = 1e15  # no measurement is this large, but a stranger's result may say so
_UNITS = {
    Quantity.TIME: ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    Quantity.MEMORY: ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
}
_Key = tuple[Quantity, str]


def amount(quantity: Quantity, value: float) -> str:
    """Returns seconds or bytes with three digits, in the unit that suits them."""
    value = _bounded(value)
    size, unit = next(
        (unit for unit in _UNITS[quantity] if abs(value) >= 0.9995 * unit[0]), _UNITS[quantity][-1]
    )
    return f"{float(f'{value / size:.3g}'):g} {unit}" if abs(value) >= 0.05 * size else "0"


def _bounded(value: float) -> float:
    return max(-_LARGEST, min(value, _LARGEST))


def _measured(outcome: Outcome) -> dict[_Key, Measurement]:
    failed = outcome.failure.measurement if outcome.failure else None
    own = [*outcome.measurements, *([failed] if failed else [])]
    return {(measurement.quantity, measurement.step): measurement for measurement in own}


def _limited_keys(results: list[Result]) -> list[_Key]:
    """Returns what was measured against a limit in any result. The rest is only there for comparison."""
    pairs = (pair for result in results for pair in _measured(result).items())
    return list(dict.fromkeys(key for key, measured in pairs if measured.at_most is not None))[:_MOST_STEPS]


def measurement_columns(results: list[Result]) -> dict[str, list[str]]:
    """Returns the columns that the table of results has for measurements, by their headings."""
    columns: dict[str, list[str]] = {}
    keys = _limited_keys(results)
    for quantity, step in keys:
        found = [_measured(result).get((quantity, step)) for result in results]
        place = f" in step {step}" * (sum(other == quantity for other, _ in keys) > 1)
        is_loop = any(measurement and measurement.rounds > 1 for measurement in found)
        heading = "Growth a round" if quantity == Quantity.MEMORY else "Time a round" if is_loop else "Time"
        columns[heading + place] = [amount(quantity, own.value) if own else "" for own in found]
        if reference := next((own.reference for own in found if own and own.reference), None):
            columns[shortened(f"Ratio{place} to {reference}", 100)] = [
                f"{_bounded(own.ratio):,.2f}" if own and own.ratio is not None else "" for own in found
            ]
    return columns


def plots(results: list[Result], numbers: dict[str, str]) -> Iterator[Plot]:
    """Yields a plot for each limit, with a line for each result. `numbers` has the steps' by their names."""
    several_devices = len({device_name(result) for result in results if result.device}) > 1
    names = [
        ", ".join(filter(None, (driver_name(result), result.label, distinction)))
        for result, distinction in zip(results, distinctions(results), strict=True)
    ]
    if several_devices and len(set(names)) < len(names):
        names = [f"{name} on {device_name(result)}" for name, result in zip(names, results, strict=True)]
    for quantity, step in _limited_keys(results):
        series, clocks = [], set()
        for name, result in zip(names, results, strict=True):
            own = _measured(result).get((quantity, step))
            if own and len(points := _points(own)) > 1:
                is_failing = bool(
                    result.verdict.is_failure and result.failure and result.failure.measurement == own
                )
                series.append(Series(shortened(name, 120), points, is_failing))
                clocks.add(own.clock)
        series = (
            sorted(series, key=lambda one: not one.is_failing)[:_MOST_SERIES]
            if len(series) > _MOST_SERIES
            else series
        )
        place = f"step {numbers[step]}" if step in numbers else f"step {code(step)}"
        clock = "Processor time" if clocks == {"processor"} else "Time"
        subject = "Memory gained in" if quantity == Quantity.MEMORY else f"{clock} of each round of"
        if series:
            yield Plot(f"{subject} {place}", series, partial(amount, quantity))


def _points(measurement: Measurement) -> list[tuple[float, float]]:
    pairs = (sample for sample in measurement.samples if len(sample) == 2)
    return sorted(
        (number, value) for number, value in pairs if abs(number) < _LARGEST and abs(value) < _LARGEST
    )
