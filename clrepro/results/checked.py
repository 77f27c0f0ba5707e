"""Counts what a run that passes has checked."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from clrepro.plan.check import Run, Spec
from clrepro.plan.ops import (
    Callback,
    Called,
    Check,
    CheckNumber,
    CheckText,
    FromVariant,
    Loop,
    Step,
    Threads,
    inner_steps,
    walk,
)
from clrepro.results.json_object import JsonObject, json_dataclass


@json_dataclass
class Checked(JsonObject):
    """The checks of one attempt, with every round of a loop."""

    ALWAYS_WRITTEN = ("reads", "values", "inexact_values", "answers", "stdout")

    reads: int = 0
    values: int = 0
    inexact_values: int = 0  # those that have a tolerance
    answers: int = 0  # of queries
    stdout: bool = False
    callbacks: int = 0  # `called` steps
    measurements: int = 0  # against a limit

    @classmethod
    def of(cls, spec: Spec, run: Run = None) -> Self:
        """Returns the checks that a run makes on the way to its end, except any that an error can skip."""
        plan, counts = spec.plans[run], Counter[str]()
        operations = list(walk(plan.steps)) if plan.is_concurrent or plan.is_measured else []
        awaited = {op.name for _, op in operations if type(op) is Called and op.times}
        for step in (step for step, op in operations if op is step.ops[0]):
            is_limited = step.timing and step.timing.at_most and step.timing.variant != (run or "")
            counts["measurements"] += bool(is_limited) + (step.leak_limit is not None)

        def add(steps: Iterable[Step], rounds: int) -> None:
            for op in (op for step in steps for op in step.ops):
                if type(op) is Loop:
                    add(op.steps, rounds * op.count)
                elif type(op) is Threads or (type(op) is Callback and op.name in awaited):
                    add(inner_steps(op), rounds)
                elif type(op) is Called:
                    counts["callbacks"] += rounds
                elif type(op) is Check and op.expect is not None and op.expect != FromVariant(run or ""):
                    values = rounds * op.count * op.type.lanes
                    counts.update(reads=rounds, values=values, inexact_values=values if op.tolerance else 0)
                elif type(op) in (CheckText, CheckNumber):
                    counts["answers"] += rounds

        add(plan.steps, 1)
        stdout = "stdout" in spec.runs[run].get("expected", {})
        reads = counts["reads"], counts["values"], counts["inexact_values"]
        return cls(*reads, counts["answers"], stdout, counts["callbacks"], counts["measurements"])

    def describe_values(self) -> str:
        """Returns a phrase such as `2 reads (128 values, 64 within a tolerance)`."""
        share = "all" if self.inexact_values == self.values else f"{self.inexact_values:,}"
        inexact = f", {share} within a tolerance" if self.inexact_values else ""
        return f"{_counted(self.reads, 'read')} ({_counted(self.values, 'value')}{inexact})"

    def describe(self) -> str:
        """Returns the line that follows a pass."""
        parts = [self.describe_values()] if self.values else []
        parts += [_counted(self.answers, "answer")] if self.answers else []
        parts += [_counted(self.callbacks, "callback")] if self.callbacks else []
        parts += [_counted(self.measurements, "measurement")] if self.measurements else []
        parts += ["the printed text"] if self.stdout else []
        return f"checked {' and '.join(parts) or 'no values, only that the calls end as they should'}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
