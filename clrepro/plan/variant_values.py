"""`variant` under `expect` and `time`: which runs give values to which, and whether they can."""

from collections import Counter
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from clrepro.plan.ops import Check, FromVariant, Plan, Step, Timing, walk
from clrepro.spec.problems import Problem

Plans = Mapping[str | None, Plan]


def _checks(plan: Plan) -> Iterator[tuple[Step, Check]]:
    return ((step, op) for step, op in walk(plan.steps) if type(op) is Check)


def reference_variants(plan: Plan) -> dict[str, set[str]]:
    """Returns the variants whose values the plan expects, each with the keys of the checks concerned."""
    found: dict[str, set[str]] = {}
    for _, check in _checks(plan):
        if isinstance(check.expect, FromVariant):
            found.setdefault(check.expect.name, set()).add(check.key)
    for _, timing in timings(plan):
        if timing.variant is not None:
            found.setdefault(timing.variant, set()).add(time_key(timing))
    return found


def timings(plan: Plan) -> Iterator[tuple[Step, Timing]]:
    """Yields the steps that are timed."""
    for step, op in walk(plan.steps) if plan.is_measured else ():
        if step.timing and op is step.ops[0]:
            yield step, step.timing


def time_key(timing: Timing) -> str:
    """Returns the key under which one run hands a step's time to another. No check has such a key."""
    return f"{timing.key}#time"


def run_order(plans: Plans) -> list[str | None]:
    """Returns the runs in the file's order, except that each comes after those whose values it expects."""
    if len(plans) == 1:
        return list(plans)
    needs: dict[str | None, list[str]] = {
        run: [name for name in reference_variants(plan) if name != run and name in plans]
        for run, plan in plans.items()
    }
    TopologicalSorter(needs).prepare()  # raises on a cycle
    order: dict[str | None, None] = {}

    def add(run: str | None) -> None:
        if run not in order:
            for name in needs[run]:
                add(name)
            order[run] = None

    for run in plans:
        add(run)
    return list(order)


def faulty_references(plans: Plans) -> Iterator[tuple[str | None, Problem]]:
    """Yields a problem for each expectation of a variant's values that cannot be met."""
    if len(plans) == 1:
        return
    by_key = {run: {check.key: check for _, check in _checks(plan)} for run, plan in plans.items()}
    turns = {run: Counter(key.rpartition("#")[0] for key in keys) for run, keys in by_key.items()}
    for run, plan in plans.items():
        for step, timing in timings(plan):
            if timing.variant and all(other.key != timing.key for _, other in timings(plans[timing.variant])):
                fault = (
                    f"variant '{timing.variant}' has no step that is clearly this one; give both the same id"
                )
                yield run, Problem((*step.where, "time"), fault)
        for step, check in _checks(plan):
            if not isinstance(check.expect, FromVariant):
                continue
            name, subject = check.expect.name, check.key.rpartition("#")[0]
            other = by_key[name].get(check.key)
            if other is None or (subject and turns[name][subject] != turns[run][subject]):
                fault = f"variant '{name}' has no read that is clearly this one; give both the same id"
            elif (other.type, other.count) != (check.type, check.count):
                fault = (
                    f"variant '{name}' reads {other.count} {other.type.name} values here, not {check.count}"
                )
            else:
                continue
            yield run, Problem((*step.where, "expect"), fault)
    try:
        run_order(plans)
    except CycleError as error:
        names = ", ".join(f"'{name}'" for name in error.args[1][1:])
        yield None, Problem(("variants",), f"variants {names} each wait for another's values")
