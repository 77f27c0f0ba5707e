"""Writes calls as steps: a declaration or a verb where one fits, and else a `call` step."""

from collections import Counter

from clrepro import limits
from clrepro.analysis.lifetime import reference_changes
from clrepro.analysis.stream import CLObject, Mapping, Memory
from clrepro.capture.analysis.objects import (
    CapturedCall,
    finish_of,
    marker_for,
    origin_of,
    setting_of,
)
from clrepro.capture.analysis.refusals import other_answers
from clrepro.capture.analysis.usm import STORE, VERIFY
from clrepro.capture.writing.builder import SECTIONS, SpecBuilder, UnnamedObject
from clrepro.capture.writing.calls import as_calls
from clrepro.capture.writing.declarations import creation
from clrepro.capture.writing.verbs import as_verb, host_access_steps
from clrepro.opencl.constants import spelled_error
from clrepro.opencl.functions import Action, Role
from clrepro.spec.problems import Document

_MOST_STEPS = 4 * limits.STEPS  # before folding


def write_steps(builder: SpecBuilder, calls: list[CapturedCall]) -> None:
    """Writes the calls into the builder's steps and declarations."""
    _choose_mappings(builder, calls)
    for call in calls:
        if len(builder.steps) > _MOST_STEPS:
            builder.caveats.add("cut")
            break
        _write(builder, call)
    builder.steps = _without_implied_creations(builder)


def _choose_mappings(builder: SpecBuilder, calls: list[CapturedCall]) -> None:
    """Takes the verbs from mappings that are not undone latest first, or that the driver refused to undo."""
    open_maps: dict[Memory, list[Mapping]] = {}
    for call in calls:
        if isinstance(made := call.result, Mapping) and made.place and not call.code:
            open_maps.setdefault(made.place.memory, []).append(made)
        elif (mapping := call.unmapped) and mapping.place:
            stack = open_maps.get(mapping.place.memory, [])
            if stack[-1:] != [mapping] or call.omitted or call.code:
                builder.mapped_by_call.add(mapping)
            if mapping in stack and not call.code:
                stack.remove(mapping)


def _write(builder: SpecBuilder, call: CapturedCall) -> None:
    """Writes a call. Of a command that is left out, its arguments and its place in the order remain."""
    if call.function in (STORE, VERIFY):
        builder.steps += host_access_steps(builder, call)
        return None
    if not call.omitted:
        try:
            return _write_unchanged(builder, call)
        except UnnamedObject as missing:
            if _write_listing(builder, missing.cl_object):
                return _write(builder, call)
            builder.caveats.add("unknown", call.name)
    queue, event = call.queue, call.event
    for argument in call.sets if call.action is not Action.SET_ARGUMENT else ():
        _write(builder, setting_of(argument))
    if not (queue and queue.name) or call.code or not call.returned:
        return None
    if (event or call.waits) and call.name != "clEnqueueMarkerWithWaitList":
        _write(
            builder, marker_for(queue, [awaited for awaited in call.waits if awaited and awaited.name], event)
        )
    if call.get(Role.BLOCKING):
        _write(builder, finish_of(queue))
    return None


def _write_unchanged(builder: SpecBuilder, call: CapturedCall) -> None:
    step = as_verb(builder, call) or creation(builder, call)
    if step is not None:
        builder.steps.append(step)
    else:
        for argument in call.sets:
            _write(builder, setting_of(argument))
        call.sets = ()
        if step := as_verb(builder, call):
            builder.steps.append(step)
        else:
            steps, step = as_calls(builder, call)
            builder.steps += steps
    if call.keys:
        step |= call.keys
    elif call.code or call.also_accepts:
        _add_returns(builder, call, step)
    for counted, change in reference_changes(call):
        if (
            counted.ctype != "void*" or call.action is Action.RELEASE
        ):  # a mapping has no name of its own to give again
            builder.count_reference(counted, change)


def _add_returns(builder: SpecBuilder, call: CapturedCall, step: Document) -> None:
    accepted = [call.code, *call.also_accepts, *other_answers(call.name, call.code)]
    spelled = list(map(spelled_error, accepted))
    step["returns"] = spelled if len(spelled) > 1 else spelled[0]
    if call.code:
        builder.caveats.add("errors", f"{call.name} ({spelled[0]})")


def _write_listing(builder: SpecBuilder, cl_object: CLObject) -> bool:
    """Writes the call that listed a further device or platform, when a step first needs it."""
    listing = origin_of(cl_object)
    if listing is None or listing.action is not Action.LIST or listing.omitted:
        return False
    for listed in listing.values.get("devices") or listing.values["platforms"]:
        if builder.is_selected(listed):
            builder.name(listed)
    _write(builder, listing)
    listing.omitted = True
    return bool(cl_object.name)


def _without_implied_creations(builder: SpecBuilder) -> list[Document]:
    """Leaves out the `create` steps that a spec implies."""
    steps, remaining = builder.steps, list[Document]()
    made = Counter(step["create"] for step in steps if "create" in step)
    for before, step, after in zip([{}, *steps], steps, [*steps[1:], {}], strict=False):
        if "build" in step and before == {"create": step["build"]} and made[step["build"]] == 1:
            remaining[-1] = {"create": step["build"]} | {
                key: value for key, value in step.items() if key != "build"
            }
        elif not (
            len(step) == 1 and made.get(step.get("create")) == 1 and _is_first_use(step["create"], after)
        ):
            remaining.append(step)
    first = int(bool(remaining) and remaining[0].get("result") == "context")
    if not first and remaining[:1] != [{"create": "context"}]:
        return remaining
    built = {step["build"] for step in remaining if "build" in step}
    ranks = {name: rank for rank, section in enumerate(SECTIONS) for name in builder.declared[section]}
    last, rank = 1, 0
    for step in remaining[1:]:
        name = step.get("create", "")
        if len(step) > 1 or ranks.get(name, -1) < rank or made[name] > 1 or name in built:
            break
        last, rank = last + 1, ranks[name]
    return remaining[:first] + remaining[last:]


def _is_first_use(made: str, step: Document) -> bool:
    return "." in made and (step.get("kernel") or step.get("set_arg")) in (made, made.partition(".")[2])
