"""Compares the results of two files, for `diff`."""

from clrepro.machine.differences import Difference, Section, between_facts
from clrepro.report.phrases import what_happened, where
from clrepro.results.conditions import differing_conditions, distinctions
from clrepro.results.result import Result


def between_results(a: list[Result], b: list[Result]) -> tuple[list[Section], list[Section]]:
    """Returns how the outcomes differ, and how the conditions do, in sections that are not empty.

    A single result is compared with each one on the other side, whatever ran them. Where both sides have
    several, those of one device, driver and experiment are compared.
    """
    if not (a and b):
        return [], []
    if len(a) == len(b) == 1:
        facts, pairs = [_outcome_facts(*a), _outcome_facts(*b)], {"Conditions": (a[0], b[0])}
    else:
        in_a, in_b = _by_name(a), _by_name(b)
        facts = [_verdicts(in_a), _verdicts(in_b)]
        lone_a, lone_b = (side if len(side) == 1 else [] for side in (a, b))
        pairs = {
            f"Conditions on {name}": (own[-1], other[-1])
            for name in in_a | in_b
            if (own := lone_a or in_a.get(name)) and (other := lone_b or in_b.get(name))
        }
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
