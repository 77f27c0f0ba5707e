"""The steps of a plan as a list and as a picture, with those marked at which it fails."""

from collections.abc import Iterator
from dataclasses import replace

from clrepro.analysis.stream import Call
from clrepro.data.types import BYTE
from clrepro.opencl.functions import BUILDS, Action, function
from clrepro.plan import ops
from clrepro.plan.simulation import Simulation
from clrepro.report.blocks import Block, Drawing, ListedStep, Steps
from clrepro.report.outline import Entry, Site, outline
from clrepro.report.phrases import counted
from clrepro.report.queues import picture
from clrepro.report.words import Narrator
from clrepro.spec.files import Files

_NESTING = ops.Loop | ops.Threads | ops.Callback | ops.Called


def step_blocks(plan: ops.Plan, files: Files, marks: list[tuple[Site, str]]) -> Iterator[Block]:
    """Yields the list and the picture. Each mark is a site with a sentence about it, the chief one first."""
    sites = [site for site, _ in marks]
    rows = outline(plan, sites)
    simulation = _simulation(plan, files, [row.step for row in rows if isinstance(row, Entry)])
    calls = {id(site.op): call for site, call in simulation.operations() if isinstance(call, Call)}
    narrator = Narrator(plan, calls)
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
            listed.append(ListedStep(text, row.number, row.depth, sentences.get(row.step.where, "")))
    yield Steps(listed)
    drawn = picture(rows, sites, plan, calls, simulation.timeline.ordering)
    if drawn.boxes:
        # One column without arrows shows no more than the list.
        is_plain = len(drawn.lanes) == 1 and not drawn.arrows and not plan.is_concurrent
        yield Drawing("queues.html", drawn, "The calls as a picture" * is_plain)


def _simulation(plan: ops.Plan, files: Files, steps: list[ops.Step]) -> Simulation:
    """Returns a simulation of the steps alone, one after the other, since only they are told and drawn."""
    shown = {id(step) for step in steps}
    calls = [op for step in steps for op in ops.flatten(step.ops) if isinstance(op, ops.Call)]
    if has_bytes := any(map(_passes_bytes, calls)):  # only the source says what is in them
        shown |= {id(step) for step, op in ops.walk(plan.steps) if _makes_code(op, plan)}
    in_order = {id(step): step for step, _ in ops.walk(plan.steps) if id(step) in shown}
    flat = (
        replace(step, ops=tuple(op for op in step.ops if not isinstance(op, _NESTING)))
        for step in in_order.values()
    )
    return Simulation(replace(plan, steps=tuple(flat)), files if has_bytes else None)


def _passes_bytes(call: ops.Call) -> bool:
    value = call.args[-1] if function(call.function).action is Action.SET_ARGUMENT else None
    return isinstance(value, ops.Bytes) and value.type is BYTE and not value.members


def _makes_code(op: ops.Op, plan: ops.Plan) -> bool:
    return isinstance(op, ops.Call) and (
        op.function in BUILDS or plan.variables.get(op.result or "") in ("cl_program", "cl_kernel")
    )
