"""call: any function that has a prototype, driven by the function table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clrepro.errors import suggestion
from clrepro.opencl.constants import VALUES
from clrepro.opencl.extensions import INDIRECT_ACCESS, USM_ALLOCATORS
from clrepro.opencl.functions import REFERENCE_CHANGES, Action, Function, Parameter, Role, function
from clrepro.plan import extents
from clrepro.plan.constants import known_value, listed_property, queue_flags
from clrepro.plan.includes import with_headers
from clrepro.plan.ops import Array, Constant, Status, Struct, Text, Value, Variable, variables_in
from clrepro.plan.pointers import MemoryUse, Pointer, read_pointer, read_scalar
from clrepro.plan.stand_ins import lower_in_place_of
from clrepro.plan.state import ADDRESS, Lowering, Object
from clrepro.plan.verbs.common import verb
from clrepro.spec.files import read
from clrepro.spec.problems import Document, LoweringError, Problem, describe_value

_CALLBACK_HINT = "only the verb 'callback' gives one, to an event, a buffer, an image or a context"


@verb("call")
def call(state: Lowering, step: Document) -> None:
    """Lowers a call that the spec spells out parameter by parameter."""
    called, given = function(step["call"]), step.get("args", {})
    if called.needs_callback:
        raise LoweringError(f"{called.name} does nothing without a callback; {_CALLBACK_HINT}", "call")
    given = _by_parameter(state, called, given)
    if called.action is Action.CREATE and Role.QUEUES in called.by_role and "queues" not in given:
        given["queues"] = [state.first_queue().name]
    values: dict[str, Value] = {}
    pointers: dict[str, Pointer] = {}
    # Numbers first: they say how the memory is used. Outputs last: a call cannot wait for its own event.
    for parameter in sorted(
        called.parameters, key=lambda declared: (declared.is_pointer, not declared.const)
    ):
        if parameter.name in given:
            try:
                _read(state, called, parameter, given[parameter.name], values, pointers)
            except LoweringError as mistake:
                state.complain(str(mistake), *mistake.at)
    if state.tainted or not given.keys() <= values.keys():
        state.tainted = True
        raise LoweringError("")
    _imply(called, values, pointers)
    for parameter in called.parameters:
        if parameter.name not in values:
            values[parameter.name] = _default(state, called, parameter)
    _refuse_overruns(state, called, values, pointers)
    result = _name_result(state, step, called, values, pointers)
    if lower_in_place_of(state, step, called.name, values, result):
        return
    state.call(called.name, *(values[parameter.name] for parameter in called.parameters), result=result)
    state.ops += [op for pointer in pointers.values() for op in pointer.checks]
    _note_effects(state, called, values, pointers, result)


def _by_parameter(state: Lowering, called: Function, given: Document) -> Document:
    names = [parameter.name for parameter in called.parameters]
    known = {}
    for key, value in given.items():
        # The headers and the specification spell these two differently.
        name = (
            key if key in names else {"arg_index": "arg_indx", "buffer_offset": "buffer_origin"}.get(key, key)
        )
        if name in names:
            known[name] = value
        else:
            message = f"{called.name} has no parameter {describe_value(key)}{suggestion(key, names)}"
            state.problems.add(Problem((*state.where, "args", key), message, on_key=True))
            state.tainted = True
    return known


def _read(
    state: Lowering,
    called: Function,
    parameter: Parameter,
    given: Any,
    values: dict[str, Value],
    pointers: dict[str, Pointer],
) -> None:
    name, at = parameter.name, ("args", parameter.name)
    if parameter.is_callback or parameter.role is Role.STATUS:
        if given is not None:
            hint = "'returns' judges the code" if parameter.role else _CALLBACK_HINT
            raise LoweringError(f"'{name}' can only be null or left out: {hint}", *at)
        values[name] = None
    elif parameter.is_pointer:
        use = _use(called, values)
        is_recorded_target = called.action is Action.RECORD and parameter.role is Role.TARGET
        if is_recorded_target and isinstance(given, dict) and "expect" in given:
            raise LoweringError("this only records the command; name memory here, and 'verify' it later", *at)
        if _is_used_later(called, parameter):
            parameter, use = replace(parameter, const=False), replace(use, blocks=False)
        pointers[name] = read_pointer(state, parameter, given, use, at)
        values[name] = pointers[name].value
    else:
        values[name] = read_scalar(state, given, parameter.ctype, at)


def _is_used_later(called: Function, parameter: Parameter) -> bool:
    """Returns whether the device uses the memory after the call, though no parameter says so."""
    roles = {
        Action.FILL: (Role.TARGET,),
        Action.SET_ARGUMENT: (Role.ADDRESS,),
        Action.RECORD: (Role.SOURCE, Role.TARGET),
    }
    return parameter.role in roles.get(called.action, ())


def _use(called: Function, values: dict[str, Value]) -> MemoryUse:
    query, blocking = values.get("param_name"), called.name_of(Role.BLOCKING)
    return MemoryUse(
        query=query.spelling if isinstance(query, Constant) else None,
        blocks=blocking not in values or bool(known_value(values[blocking])),
        copies_host_ptr=not (known_value(values.get("flags")) or 0) & VALUES["CL_MEM_USE_HOST_PTR"],
    )


def _imply(called: Function, values: dict[str, Value], pointers: dict[str, Pointer]) -> None:
    """Fills in the counts and sizes that lists and memory imply."""
    for counter in (parameter.name for parameter in called.parameters if parameter.name not in values):
        counted = (pointers.get(other.name) for other in called.parameters if other.length == counter)
        sized = [
            (pointer.length, pointer.is_named)
            for pointer in counted
            if pointer and pointer.length is not None
        ]
        # The longest that is spelled out, so that a shorter one is refused rather than the rest dropped.
        if spelled := [length for length, is_named in sized if not is_named]:
            values[counter] = max(spelled, key=lambda length: known_value(length) or 0)
        elif sized:
            values[counter] = min(known_value(length) or 0 for length, _ in sized)
    for pointer in pointers.values():
        if pointer.wants_size and "param_value_size_ret" not in values:
            values["param_value_size_ret"] = pointer.wants_size
        elif pointer.wants_size:
            del pointer.checks[0]  # the spec has its own use for the size
    if "binaries" in pointers and "lengths" not in values:
        values["lengths"] = Array("size_t", tuple(part.length or 0 for part in pointers["binaries"].parts))


def _default(state: Lowering, called: Function, parameter: Parameter) -> Value:
    if parameter.role is Role.STATUS:
        return Status()
    if parameter.is_pointer or parameter.is_callback:
        return None
    if parameter.name == "context":
        return state.context()
    if parameter.name == "command_queue":
        return None if called.action is Action.RECORD else state.first_queue().value
    if parameter.name in ("platform", "device", "in_device"):
        return Variable(parameter.name.removeprefix("in_"))
    if parameter.is_optional:
        return 0
    raise LoweringError(f"{called.name} needs '{parameter.name}', a {parameter.ctype}", "args")


def _refuse_overruns(
    state: Lowering, called: Function, values: dict[str, Value], pointers: dict[str, Pointer]
) -> None:
    for parameter in called.parameters:
        name, counter = parameter.name, parameter.length or ""
        room = known_value(pointers[name].length) if name in pointers else None
        needed = int(counter) if counter.isdigit() else known_value(values.get(counter))
        if needed is None:
            needed = extents.implied_length(state, parameter, values)
        # A command is refused for a range beyond its SVM or USM, which a spec may mean to test.
        is_allocation = name == "svm_ptr" or any(held.usm for held in _objects_in(state, values[name]))
        if room is not None and needed > room and not (is_allocation and "returns" in state.step):
            unit = "bytes" if parameter.element == "void" else "items"
            raise LoweringError(
                f"the call would use {needed} {unit} of '{name}', which has {room}", "args", name
            )
        if (
            parameter.role is Role.HOST_MEMORY
            and room is not None
            and (padded := extents.padded_image(values)) > room
        ):
            message = (
                f"a driver may read {padded} bytes here, with the last row's padding, and this has {room}"
            )
            state.complain(message, "args", name, warning=True)
    lengths, texts = values.get("lengths"), pointers.get("strings") or pointers.get("binaries")
    if texts and isinstance(lengths, Array):
        for length, part in zip(lengths.items, texts.parts, strict=False):
            if part.length is not None and (known_value(length) or 0) > (known_value(part.length) or 0):
                raise LoweringError(
                    f"a length of {length} is more than the {part.length} bytes given", "args", "lengths"
                )


def _objects_in(state: Lowering, value: Value) -> list[Object]:
    return [state.objects[passed.name] for passed in variables_in(value) if passed.name in state.objects]


def _name_result(
    state: Lowering, step: Document, called: Function, values: dict[str, Value], pointers: dict[str, Pointer]
) -> str | None:
    if called.returns in ("cl_int", "void"):
        if "result" in step:
            hint = "what it writes is named under 'args', and 'returns' judges its code"
            raise LoweringError(f"{called.name} returns no object; {hint}", "result")
        return None
    if "result" not in step:
        return state.temporary(f"{called.name}@result", called.returns).name
    made = Object(step["result"], called.returns, size=known_value(values.get("size")))
    if isinstance(region := values.get("buffer_create_info"), Struct):
        made.size = known_value(region.fields[1])
    made.svm = called.returns == ADDRESS and called.action is Action.CREATE
    made.usm = called.ability if called.ability in USM_ALLOCATORS else ""
    if image := extents.created_image(values):
        made.element, made.image = image
    elif called.name == "clEnqueueMapImage" and (mapped := extents.mapped_rows(state, made.value, values)):
        made.element, made.rows = mapped
        made.size = made.rows.size
    elif "host_ptr" in pointers and not (made.size or 0) % pointers["host_ptr"].element.size:
        made.element = pointers["host_ptr"].element
    if called.returns == "cl_command_queue":
        made.on_device = bool(queue_flags(values["properties"]) & VALUES["CL_QUEUE_ON_DEVICE"])
        made.is_out_of_order = "out_of_order" in _abilities(state, called, values)
    return state.define(made, "result").name


def _abilities(state: Lowering, called: Function, values: dict[str, Value]) -> Iterator[str]:
    """Yields the optional features without which the call's failure would be no bug."""
    flags = known_value(values.get(called.name_of(Role.MEMORY_FLAGS))) or 0
    if called.ability == "svm_coarse":
        yield "svm_fine" if flags & VALUES["CL_MEM_SVM_FINE_GRAIN_BUFFER"] else "svm_coarse"
        if flags & VALUES["CL_MEM_SVM_ATOMICS"]:
            yield "svm_atomics"
    elif called.ability:
        yield called.ability
    if (
        called.action is Action.SET_EXEC_INFO
        and (name := known_value(values["param_name"])) in INDIRECT_ACCESS
    ):
        yield INDIRECT_ACCESS[name]
    if called.ability == "command_buffers":
        flags = listed_property(values["properties"], "CL_COMMAND_BUFFER_FLAGS_KHR")
        if flags & VALUES["CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR"]:
            yield "simultaneous_command_buffers"
        if flags & VALUES["CL_COMMAND_BUFFER_MUTABLE_KHR"]:
            yield "mutable_command_buffers"
        if any(queue.is_out_of_order for queue in _objects_in(state, values["queues"])):
            yield "out_of_order_command_buffers"
    flags = queue_flags(values.get(called.name_of(Role.QUEUE_PROPERTIES)))
    if flags & VALUES["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"] and not flags & VALUES["CL_QUEUE_ON_DEVICE"]:
        yield "out_of_order"


def _note_effects(
    state: Lowering,
    called: Function,
    values: dict[str, Value],
    pointers: dict[str, Pointer],
    result: str | None,
) -> None:
    """Notes what later steps, `end` and the archive need to know about the call."""
    subject = values.get(called.name_of(Role.SUBJECT))
    held = state.objects.get(subject.name) if isinstance(subject, Variable) else None
    role, change = REFERENCE_CHANGES.get(called.action, (Role.SUBJECT, 0))
    for counted in variables_in(values.get(called.name_of(role))) if change else ():
        if counted.name in state.objects and counted.name != "device":  # a whole device has no count
            state.count_reference(state.objects[counted.name], change)
    for ability in _abilities(state, called, values):
        state.need(ability)
    for part in pointers["binaries"].parts if "binaries" in pointers else ():
        if part.file and result:
            state.binaries.append((result, part.file))
    if result and "strings" in pointers:
        texts = (
            read(state.files, part.file)
            if part.file
            else part.value.content
            if isinstance(part.value, Text)
            else b""
            for part in pointers["strings"].parts
        )
        state.called_sources[result] = b"".join(texts)
    if held and held.name in state.called_sources and called.action is Action.BUILD:
        options = values["options"].content.decode() if isinstance(values["options"], Text) else ""
        with_headers(state, state.called_sources[held.name], "", options, "args", "options")
