"""Sets the times and the memory that results measured side by side."""

from collections.abc import Iterator
from functools import partial

from clrepro.plan import ops
from clrepro.report.blocks import Plot, Series, code
from clrepro.report.phrases import amount, bounded, device_name, driver_name, shortened
from clrepro.results.conditions import distinctions
from clrepro.results.measurement import Measurement, Quantity
from clrepro.results.result import Outcome, Result

_MOST_STEPS, _MOST_SERIES = 4, 8
_Key = tuple[Quantity, str]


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
        heading = (
            "Memory per round" if quantity == Quantity.MEMORY else "Time per round" if is_loop else "Time"
        )
        columns[heading + place] = [amount(quantity, own.value) if own else "" for own in found]
        if reference := next((own.reference for own in found if own and own.reference), None):
            columns[shortened(f"Ratio{place} to {reference}", 100)] = [
                f"{bounded(own.ratio):,.2f}" if own and own.ratio is not None else "" for own in found
            ]
    return columns


def plots(results: list[Result], plan: ops.Plan) -> Iterator[Plot]:
    """Yields a plot for each limit, with a line for each result."""
    steps = {
        step.name: step for step, _ in ops.walk(plan.steps) if step.timing or step.leak_limit is not None
    }
    for key in _limited_keys(results):
        quantity, step = key[0], steps.get(key[1])
        measured = [(name, result, _measured(result).get(key)) for name, result in _named(results)]
        series, references = [], []
        for name, result, own in measured:
            is_failing = bool(own and result.failure and result.failure.measurement == own)
            series += _series(name, own, is_failing and result.verdict.is_failure)
            if quantity == Quantity.TIME and step and step.timing and (is_failing or len(results) == 1):
                references += _reference_series(name, result, step.timing)
        if len(series) > _MOST_SERIES:
            series = sorted(series, key=lambda line: not line.is_failing)[:_MOST_SERIES]
        place = f"step {step.number if step else code(key[1])}"
        clock = "Processor time" if {own.clock for *_, own in measured if own} == {"processor"} else "Time"
        caption = f"Memory gained in {place}"
        if quantity == Quantity.TIME:
            caption = f"{clock} of each round of {place}, after the first"
        if series:
            yield Plot(caption, series + references[:1], partial(amount, quantity))


def _named(results: list[Result]) -> Iterator[tuple[str, Result]]:
    """Yields each result with the shortest name that tells it from the others."""
    names = [
        ", ".join(filter(None, (driver_name(result), result.label, distinction)))
        for result, distinction in zip(results, distinctions(results), strict=True)
    ]
    if len(set(names)) < len(names) and len(set(map(device_name, results))) > 1:
        names = [f"{name} on {device_name(result)}" for name, result in zip(names, results, strict=True)]
    return zip((shortened(name, 120) for name in names), results, strict=True)


def _reference_series(name: str, result: Result, timing: ops.Timing) -> list[Series]:
    """Returns the times of the step or the variant that a step is compared with."""
    if timing.of:
        return _series(f"{name}, step {code(timing.of)}", _measured(result).get((Quantity.TIME, timing.of)))
    if timing.variant and (variant := result.variants.get(timing.variant)):
        return _series(
            f"{name}, variant {code(timing.variant)}", _measured(variant).get((Quantity.TIME, timing.key))
        )
    return []


def _series(name: str, measurement: Measurement | None, is_failing: bool = False) -> list[Series]:
    """Returns a measurement's line, or nothing if it has too few samples for one."""
    pairs = (sample for sample in (measurement.samples if measurement else ()) if len(sample) == 2)
    points = sorted((bounded(number), bounded(value)) for number, value in pairs)
    if measurement and measurement.quantity == Quantity.TIME:
        del points[:1]  # it often compiles the kernel, and would dwarf the others
    return [Series(name, points, is_failing)] if len(points) > 1 else []
