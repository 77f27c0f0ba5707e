"""Rewrites a spec so that the main thread makes all its calls, in one of the orders that the spec allows.

Threads run one after another, and a callback's steps run as soon as it is due, after a wait for its event.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from clrepro.errors import InputError
from clrepro.plan.check import Spec, check_document
from clrepro.plan.findings import FindingKind
from clrepro.plan.lowering import all_steps
from clrepro.plan.ops import Plan
from clrepro.plan.simulation import Simulation, Trigger
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document, SpecPath

ONE_THREAD = "one-thread"  # the variant of a capture that shows whether concurrency matters
_MEASURING = ("time", "leak")


def in_one_thread(spec: Spec) -> Spec | None:
    """Returns the main run alone, without threads, callbacks and measurements, and so without `observed`.

    It returns None if the threads have to take turns, or their names clash. A plain spec stays as it is.
    """
    plan = spec.plans[None]
    if not (plan.is_concurrent or plan.is_measured):
        return spec
    document = {key: value for key, value in spec.draft.raw.items() if key not in ("variants", "observed")}
    if (steps := one_thread_steps(plan, document["steps"])) is None:
        return None
    steps = _unmeasured(steps)
    try:
        plain = check_document(document | {"steps": steps or [{"repeat": 0, "steps": []}]}, spec.files)
    except InputError:
        return None
    return (
        None
        if _deadlocks(plain) and not _deadlocks(spec)
        else replace(plain, further_options=spec.further_options)
    )


def one_thread_steps(plan: Plan, steps: list[Document]) -> list[Document] | None:
    """Returns the steps of the plan without threads and callbacks, or None if a loop is in the way."""
    rewriting = _Rewriting(plan, steps)
    return rewriting.of(steps, ("steps",)) if rewriting.is_possible else None


def _unmeasured(steps: list[Document]) -> list[Document]:
    plain = ({key: value for key, value in step.items() if key not in _MEASURING} for step in steps)
    return [with_inner_lists(step, _unmeasured) for step in plain]


def _deadlocks(spec: Spec) -> bool:
    findings = spec.findings(None, spec.plans[None])
    return any(finding.kind is FindingKind.DEADLOCK and not finding.is_quiet for finding in findings)


class _Rewriting:
    def __init__(self, plan: Plan, steps: list[Document]) -> None:
        self._document, simulation = {"steps": steps}, Simulation(plan, None)
        self._last_turns: dict[SpecPath, int] = {}  # of each thread, by the path of its list of steps
        for turn, (site, _) in enumerate(simulation.operations()):
            if "threads" in (where := site.step.where):
                self._last_turns[where[: where.index("threads") + 2]] = turn
        self._awaited = {step["called"] for step in all_steps(steps) if "called" in step}
        self._triggers = {
            trigger.registration.step.where: trigger for trigger in reversed(simulation.triggers)
        }
        self._set_off_by: defaultdict[SpecPath, list[Trigger]] = defaultdict(list)
        for trigger in reversed(self._triggers.values()):
            self._set_off_by[trigger.cause.step.where].append(trigger)
        self.is_possible = all(
            trigger.registration.loops == trigger.cause.loops or not self._is_needed(trigger)
            for trigger in simulation.triggers
        )

    def of(self, steps: list[Document], where: SpecPath) -> list[Document]:
        """Returns the steps that stand for the list at that path."""
        result = []
        for at, step in enumerate(steps):
            result += self._step(step, (*where, at))
            for trigger in filter(self._is_needed, self._set_off_by.get((*where, at), ())):
                result += self._callback(trigger)
        return result

    def _step(self, step: Document, where: SpecPath) -> list[Document]:
        if "callback" in step:
            trigger = self._triggers.get(where)
            is_held = trigger and trigger.is_released and self._is_needed(trigger)
            return [{"call": "clRetainEvent", "args": {"event": step["of"]}}] if is_held else []
        if "called" in step:
            return []
        step = dict(step)
        if isinstance(threads := step.pop("threads", None), list):
            paths = [(*where, "threads", at) for at in range(len(threads))]
            paths.sort(
                key=lambda path: self._last_turns.get(path, 0)
            )  # one that waits for another ends later
            return _as_group(step, [inner for path in paths for inner in self.of(self._at(path), path)])
        if "steps" in step:
            step = ({"repeat": threads} if threads else {}) | step
            step["steps"] = self.of(step["steps"], (*where, "steps"))
        return [step]

    def _callback(self, trigger: Trigger) -> list[Document]:
        step = self._at(where := trigger.registration.step.where)
        wait = [{"wait": step["of"]}] if trigger.follows_command else []
        release = [{"release": step["of"]}] if trigger.is_released else []
        return _as_group(step, [*wait, *self.of(step.get("steps", []), (*where, "steps")), *release])

    def _is_needed(self, trigger: Trigger) -> bool:
        step = self._at(trigger.registration.step.where)
        return bool(step.get("steps") or (trigger.follows_command and step["callback"] in self._awaited))

    def _at(self, where: SpecPath) -> Any:
        found: Any = self._document
        for part in where:
            found = found[part]
        return found


def _as_group(container: Document, steps: list[Document]) -> list[Document]:
    """Returns the steps, inside a repeat of one round if their container gave them a timeout."""
    return (
        [{"repeat": 1, "timeout": container["timeout"], "steps": steps}] if "timeout" in container else steps
    )
