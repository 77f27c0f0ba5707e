"""Writes calls as steps: a declaration or a verb where one fits, and else a `call` step."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from clrepro import limits
from clrepro.analysis.callbacks import awaited_status
from clrepro.analysis.lifetime import reference_changes
from clrepro.analysis.stream import CLObject, Kernel, Mapping, Memory
from clrepro.capture.analysis.conflicts import objects_of
from clrepro.capture.analysis.objects import (
    Called,
    CapturedCall,
    CapturedCallback,
    Entry,
    Pause,
    Threads,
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
from clrepro.opencl.constants import VALUES, spelled_error
from clrepro.opencl.functions import Action, Role
from clrepro.plan.lowering import all_steps
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document

_MOST_STEPS = 4 * limits.STEPS  # before folding
_EARLY_STATUSES = {VALUES["CL_RUNNING"]: "running", VALUES["CL_SUBMITTED"]: "submitted"}
_PROMPT_SECONDS = 5  # for a callback that has nothing left to wait for
_PAUSE = {"repeat": 100_000, "steps": [{"query": "CL_DEVICE_TYPE"}]}


def write_steps(builder: SpecBuilder, calls: list[CapturedCall], entries: Sequence[Entry]) -> None:
    """Writes the entries, which hold the calls, into the builder's steps and declarations."""
    _choose_mappings(builder, calls)
    for entry in entries:
        for call in _calls_inside(entry):
            builder.explicit_kernels.update(used for used in objects_of(call) if isinstance(used, Kernel))
    steps = _written(builder, entries, None)
    made = Counter(step["create"] for step in all_steps(steps) if "create" in step)
    builder.steps = _without_first_creations(builder, _with_merged_creations(steps, made), made)


def _calls_inside(entry: Entry) -> list[CapturedCall]:
    """Returns the calls that the entry leaves to other threads, or to a callback."""
    if isinstance(entry, Threads):
        return [inner for call in entry.calls for inner in (call, *_calls_inside(call))]
    return entry.callback.body if isinstance(entry, CapturedCall) and entry.callback else []


def _written(builder: SpecBuilder, entries: Sequence[Entry], scope: object) -> list[Document]:
    """Returns the steps of one thread or callback, whose new objects have names of their own."""
    outer = builder.steps, builder.names.scope
    builder.steps, builder.names.scope = steps, _ = list[Document](), scope
    for entry in entries:
        if len(steps) > _MOST_STEPS:
            builder.caveats.add("cut")
            break
        if isinstance(entry, CapturedCall):
            _write(builder, entry)
        elif isinstance(entry, Threads):
            steps.append({"threads": [_written(builder, body, object()) for body in entry.bodies]})
        elif isinstance(entry, Pause):
            steps.append(dict(_PAUSE))
        elif entry.callback.name:
            steps.append(_called(entry))
    builder.steps, builder.names.scope = outer
    return steps


def _callback(builder: SpecBuilder, callback: CapturedCallback) -> Document:
    subject, status = builder.name(callback.subject), awaited_status(callback.registration)
    callback.name = builder.leaked_name("noted" if callback.subject.ctype == "cl_event" else "gone")
    step: Document = {"callback": callback.name, "of": subject}
    step |= {"status": _EARLY_STATUSES[status]} if status else {}
    steps = _written(builder, callback.body, callback)
    return step | ({"steps": steps} if steps else {})


def _called(called: Called) -> Document:
    step: Document = {"called": called.callback.name, "times": 1}
    step |= {} if called.status is None else {"status": called.status}
    return step | ({"timeout": _PROMPT_SECONDS} if called.is_prompt else {})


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
    step = (
        _callback(builder, call.callback)
        if call.callback
        else as_verb(builder, call) or creation(builder, call)
    )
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


def _with_merged_creations(steps: list[Document], made: Counter[str]) -> list[Document]:
    """Leaves out the `create` steps that the next step implies. `made` counts those of each name."""
    remaining = list[Document]()
    for before, step, after in zip([{}, *steps], steps, [*steps[1:], {}], strict=False):
        if "build" in step and before == {"create": step["build"]} and made[step["build"]] == 1:
            remaining[-1] = {"create": step["build"]} | {
                key: value for key, value in step.items() if key != "build"
            }
        elif not (
            len(step) == 1 and made[step.get("create", "")] == 1 and _is_first_use(step["create"], after)
        ):
            is_nested = "threads" in step
            remaining.append(
                with_inner_lists(step, partial(_with_merged_creations, made=made)) if is_nested else step
            )
    return remaining


def _without_first_creations(
    builder: SpecBuilder, remaining: list[Document], made: Counter[str]
) -> list[Document]:
    """Leaves out the `create` steps at the start that the declarations imply."""
    first = int(bool(remaining) and remaining[0].get("result") == "context")
    if not first and remaining[:1] != [{"create": "context"}]:
        return remaining
    built = {step["build"] for step in all_steps(remaining) if "build" in step}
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
