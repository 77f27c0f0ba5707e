"""Decides whether a plan runs in the Python worker or as compiled C."""

from collections.abc import Iterable

from clrepro.plan.ops import Call, Loop, Plan, Step, step_count

# So many calls in loops pay for compiling, unless the steps are too many to compile quickly.
LONG_LOOP_CALLS, MOST_COMPILED_STEPS = 20_000, 2_000


def needs_c(plan: Plan) -> bool:
    """Returns whether the plan has threads, callbacks or measurements, which only the C runtime has."""
    return plan.is_concurrent or plan.is_measured


def prefers_c(plan: Plan) -> bool:
    """Returns whether the plan has loops so long that their calls should come at C's rate."""
    loops = [step for step in plan.steps if type(step.ops[0]) is Loop]
    return _calls(loops) >= LONG_LOOP_CALLS and step_count(plan.steps) <= MOST_COMPILED_STEPS


def _calls(steps: Iterable[Step]) -> int:
    return sum(
        op.count * _calls(op.steps) if type(op) is Loop else type(op) is Call
        for step in steps
        for op in step.ops
    )
