"""The steps of a plan as a list and as a picture, with those marked at which it fails."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from clrepro.analysis.source.facts import KernelParameter
from clrepro.analysis.stream import Call, Kernel
from clrepro.data.types import BYTE
from clrepro.opencl.functions import BUILDS, Action, function
from clrepro.plan import ops
from clrepro.plan.check import Spec
from clrepro.plan.programs import NoBinary
from clrepro.plan.simulation import Simulation
from clrepro.report.blocks import Block, Drawing, ListedStep, Steps
from clrepro.report.outline import Entry, FailureSite, outline
from clrepro.report.phrases import counted
from clrepro.report.queues import picture
from clrepro.report.words import Narrator

_NESTING = ops.Loop | ops.Threads | ops.Callback | ops.Called
_NO_DEVICE = "?"  # no binary is for it, so each source stands in


def step_blocks(spec: Spec, plan: ops.Plan, marks: list[tuple[FailureSite, str]]) -> Iterator[Block]:
    """Yields the list and the picture. Each mark is a site with a sentence about it, the chief one first."""
    sites = [site for site, _ in marks]
    rows = outline(plan, sites)
    steps = [row.step for row in rows if isinstance(row, Entry) and not row.thread]
    has_bytes = any(_passes_bytes(op) for step in steps for op in ops.flatten(step.ops))
    narrator = Narrator(plan, _kernel_parameters(spec, plan) if has_bytes else {})
    sentences = {site.step.where: sentence for site, sentence in reversed(marks)}
    listed = []
    for row in rows:
        if isinstance(row, int):
            listed.append(
                ListedStep(f"({counted(row, 'step')} not shown; the spec has them all)", is_gap=True)
            )
        elif row.thread:
            listed.append(ListedStep(f"On thread {row.thread}:", row.number, row.depth))
        else:
            text = narrator.sentence(row.step)
            text = f"At the end, {text[0].lower()}{text[1:]}" if row.step.where == ("end",) else text
            if (mark := sentences.get(row.step.where, "")) and text.endswith(":"):
                text = f"{text[:-1]}."
            listed.append(ListedStep(text, row.number, row.depth, mark))
    yield Steps(listed)
    has_gaps = any(isinstance(row, int) for row in rows)
    simulation = Simulation(_flat_plan(plan, steps) if has_gaps else plan, None)
    calls: dict[int, Call] = {}  # by the id of the operation, in its first round
    for simulated_site, call in simulation.operations():
        if isinstance(call, Call):
            calls.setdefault(id(simulated_site.op), call)
    drawn = picture(rows, sites, plan, calls, simulation.timeline.ordering)
    if drawn.boxes:
        # One column without arrows shows no more than the list.
        is_plain = len(drawn.lanes) == 1 and not drawn.arrows and not plan.is_concurrent
        yield Drawing("queues.html", drawn, "The calls as a picture" * is_plain)


def _flat_plan(plan: ops.Plan, steps: list[ops.Step]) -> ops.Plan:
    """Returns a plan of these steps alone. It is quick to simulate, and an arrow needs both its ends."""
    flat = (replace(step, ops=tuple(op for op in step.ops if not isinstance(op, _NESTING))) for step in steps)
    return replace(plan, steps=tuple(flat))


def _kernel_parameters(spec: Spec, plan: ops.Plan) -> dict[str, tuple[KernelParameter, ...]]:
    """Returns the parameters of each kernel object, as its source or that of its binary declares them."""
    with suppress(NoBinary):
        plan = spec.plan_for(None, _NO_DEVICE, allow_source=True)
    making = (
        replace(step, ops=(replace(op, on_success=()),))
        for step, op in ops.walk(plan.steps)
        if isinstance(op, ops.Call)
        and (op.function in BUILDS or plan.variables.get(op.result or "") in ("cl_program", "cl_kernel"))
    )
    objects = Simulation(replace(plan, steps=tuple(making)), spec.files).run().objects
    return {name: made.facts.parameters for name, made in objects.items() if isinstance(made, Kernel)}


def _passes_bytes(op: ops.Op) -> bool:
    """Returns whether an operation gives a kernel bytes of which only its source says what they are."""
    is_setting = isinstance(op, ops.Call) and function(op.function).action is Action.SET_ARGUMENT
    value = op.args[-1] if is_setting and isinstance(op, ops.Call) else None
    return isinstance(value, ops.Bytes) and value.type is BYTE and not value.members
