"""Finds the steps at which a plan failed, or is reported to, and chooses which to show of a long plan."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from clrepro.opencl.functions import BUILDS
from clrepro.plan import ops
from clrepro.results.failure import Failure
from clrepro.results.verdict import Symptom
from clrepro.spec.problems import Document, as_list

_ALL_UP_TO = 50
_PAST_ANY_PLAN = 2**31
_FIRST, _BEFORE_FAILURE, _AFTER_FAILURE, _LAST = 15, 12, 3, 4
_MOST_REPORTED_STEPS = 3  # a signature that fits more does not say where the failure is
_MOST_MARKED_STEPS = 16


class FailureSite(NamedTuple):
    step: ops.Step
    op: ops.Op


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A step, or one of the threads of a step whose threads differ."""

    step: ops.Step
    parent: "Entry | None"
    thread: int = 0  # counted from 1, if it stands for one

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def number(self) -> str:
        return f"{self.step.number}.{self.thread}" if self.thread else self.step.number


def outline(plan: ops.Plan, sites: list[FailureSite]) -> list[Entry | int]:
    """Chooses the steps to show: all of a short plan, or else its ends and those at and around the sites.

    A number counts the steps that are left out there.
    """
    entries = list(_entries(plan.steps, None))
    wanted = {site.step.where: rank for rank, site in reversed(list(enumerate(sites[:_MOST_MARKED_STEPS])))}
    chosen = {*entries[: None if len(entries) <= _ALL_UP_TO else _FIRST], *entries[-_LAST:]}
    for position, entry in enumerate(entries):
        if (rank := wanted.get(entry.step.where)) is not None:
            before, after = (0, 0) if rank else (_BEFORE_FAILURE, _AFTER_FAILURE)
            chosen.update(entries[max(position - before, 0) : position + after + 1])
    for entry in reversed(entries):
        chosen.update([entry.parent] if entry.parent and entry in chosen else [])
    rows: list[Entry | int] = []
    for entry in entries:
        if entry in chosen:
            rows.append(entry)
        elif isinstance(rows[-1], int):
            rows[-1] += 1
        else:
            rows.append(1)
    return rows


def _entries(steps: Iterable[ops.Step], parent: Entry | None) -> Iterator[Entry]:
    for step in steps:
        yield (entry := Entry(step, parent))
        for op in step.ops:
            if not isinstance(op, ops.Threads):
                yield from _entries(ops.inner_steps(op), entry)
            elif op.are_copies:
                yield from _entries(op.bodies[0], entry)
            else:
                for number, body in enumerate(op.bodies, 1):
                    yield (thread := Entry(step, entry, number))
                    yield from _entries(body, thread)


def failing_site(plan: ops.Plan, failure: Failure) -> FailureSite | None:
    """Finds the step and the operation that failed."""
    return site_at(plan, failure.step, failure.position, failure.call)


def site_at(plan: ops.Plan, name: str | None, position: int | None, call: str | None) -> FailureSite | None:
    """Finds an operation of the named step.

    The position counts only if the step there has that name, since a result may come from another plan.
    """
    position = _PAST_ANY_PLAN if position is None else int(min(position, _PAST_ANY_PLAN))
    for step, op in islice(ops.walk(plan.steps), position, position + 1):
        if step.name == name:
            return FailureSite(step, op)
    for step, op in ops.walk(plan.steps):
        if step.name == name and isinstance(op, ops.Call) and call in (None, op.function):
            return FailureSite(step, op)
    return None


def reported_sites(plan: ops.Plan, signature: Document) -> list[FailureSite]:
    """Returns a site in each step at which a failure would match the signature, unless there are many."""
    names, calls = set(as_list(signature.get("step", []))), as_list(signature.get("call", []))
    symptoms = as_list(signature.get("symptom", [Symptom.WRONG_RESULT] if "got" in signature else []))
    sites: dict[object, FailureSite] = {}
    named = None  # the first step of one of the names, which may be a repeat around many
    for step, op in ops.walk(plan.steps):
        if names and names.isdisjoint(step.names):
            continue
        named = named or (FailureSite(step, op) if names else None)
        if any(_can_fail(step, op, symptom, calls) for symptom in symptoms or [None]):
            sites.setdefault(step.where, FailureSite(step, op))
    is_vague = not (names or calls) and bool({Symptom.HANG, Symptom.CRASH, Symptom.ERROR} & set(symptoms))
    if sites and len(sites) <= (_MOST_REPORTED_STEPS if symptoms or calls else 1) and not is_vague:
        return list(sites.values())
    return [named] if named else []


def _can_fail(step: ops.Step, op: ops.Op, symptom: str | None, calls: list[str]) -> bool:
    match symptom:
        case Symptom.LEAK:
            return step.leak_limit is not None
        case Symptom.SLOWDOWN:
            return bool(step.timing and step.timing.at_most)
        case Symptom.WRONG_OUTPUT:
            return False
        case Symptom.WRONG_RESULT:
            is_check = isinstance(op, ops.CheckText | ops.CheckNumber | ops.Called) or (
                isinstance(op, ops.Check) and op.expect is not None
            )
            own_calls = (call.function for call in ops.flatten(step.ops) if isinstance(call, ops.Call))
            return is_check and (not calls or any(function in calls for function in own_calls))
    if not isinstance(op, ops.Call) or (calls and op.function not in calls):
        return False
    if symptom == Symptom.BUILD_FAILURE:
        return op.function in BUILDS
    # Where the signature names no call, it most likely means the step's own, which is its last.
    return bool(calls) or op is [call for call in ops.flatten(step.ops) if isinstance(call, ops.Call)][-1]
