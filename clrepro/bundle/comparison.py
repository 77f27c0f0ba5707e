"""Compares the results of two files, for `diff`."""

from clrepro.machine.differences import Difference, Section, between_facts
from clrepro.report.phrases import what_happened, where
from clrepro.results.conditions import differing_conditions, distinctions
from clrepro.results.result import Result, own_results


def between_results(a: list[Result], b: list[Result]) -> tuple[list[Section], list[Section]]:
    """Returns how the outcomes differ, and how the conditions do, in sections that are not empty.

    A single result is compared with each one on the other side, whatever ran them. Where both sides have
    several, those of one device and driver are compared.
    """
    if not (a and b):
        return [], []
    if len(a) == len(b) == 1:
        facts, pairs = [_outcome_facts(*a), _outcome_facts(*b)], {"Conditions": (a[0], b[0])}
    else:
        in_a, in_b = _by_name(a), _by_name(b)
        facts = [_verdicts(in_a), _verdicts(in_b)]
        pairs = {}
        for name, results in (in_a | in_b).items():
            own, other = (_counterpart(name, results[-1], side) for side in (in_a, in_b))
            if own and other and (own, other) not in pairs.values():
                pairs[f"Conditions on {name}"] = own, other
    outcomes = list(between_facts(*facts, absence_counts=True))
    conditions = [
        Section(heading, [Difference(subject, *values) for subject, values in found.items()])
        for heading, pair in pairs.items()
        if (found := differing_conditions(pair))
    ]
    return [Section("Outcome", outcomes)] * bool(outcomes), conditions


def _by_name(results: list[Result]) -> dict[str, list[Result]]:
    named: dict[str, list[Result]] = {}
    for result, distinction in zip(results, distinctions(results), strict=True):
        named.setdefault(where(result) + f", {distinction}" * bool(distinction), []).append(result)
    return named


def _counterpart(name: str, result: Result, side: dict[str, list[Result]]) -> Result | None:
    """Returns the side's latest result of that name, or else of that device and driver, or its only one."""
    every = [other for results in side.values() for other in results]
    alike = [other for other in every if where(other) == where(result)]
    found = side.get(name) or own_results(alike) or alike or (every if len(every) == 1 else [])
    return found[-1] if found else None


def _verdicts(named: dict[str, list[Result]]) -> dict[str, str]:
    return {
        f"verdict on {name}": ", ".join(sorted({result.verdict for result in results}))
        for name, results in named.items()
    }


def _outcome_facts(result: Result) -> dict[str, str]:
    return {
        "bundle": result.bundle[:12],
        "verdict": result.verdict + " (an experiment)" * bool(result.experiment),
        "failure": what_happened(result.failure) if result.failure else "none",
        **{f"variant {name}": variant.verdict for name, variant in result.variants.items()},
    }
