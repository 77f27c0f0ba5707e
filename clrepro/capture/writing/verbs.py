"""Writes a call as a verb, where lowering that verb gives the same call back."""

from collections.abc import Callable
from typing import Any

from clrepro.analysis.stream import Argument, CLObject, Mapping, Memory, Place, Program
from clrepro.capture.analysis.objects import (
    CapturedCall,
    origin_of,
)
from clrepro.capture.analysis.queries import is_kept, query_name
from clrepro.capture.writing.builder import SpecBuilder
from clrepro.data.spelling import spell_element
from clrepro.data.types import BYTE, TYPES, ElementType
from clrepro.opencl.constants import GROUPS, VALUES
from clrepro.opencl.extensions import function_for
from clrepro.opencl.functions import Action, Role, names_with
from clrepro.spec.problems import Document

_Writer = Callable[[SpecBuilder, CapturedCall], Document | None]
_WRITERS: dict[str, _Writer] = {}
_UNSIGNED = {
    1: "uchar",
    2: "ushort",
    4: "uint",
    8: "ulong",
    16: "uint4",
    32: "uint8",
    64: "uint16",
    128: "ulong16",
}
_FREES = ("clSVMFree", "clMemFreeINTEL")
_MAP_FLAGS = {VALUES[name]: name.removeprefix("CL_MAP_").lower() for name in GROUPS["cl_map_flags"]}


def _writes(*names: str) -> Callable[[_Writer], _Writer]:
    def register(writer: _Writer) -> _Writer:
        _WRITERS.update(dict.fromkeys(names, writer))
        return writer

    return register


def as_verb(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    """Returns the call as a step with a verb, or None if no verb makes the same call."""
    values, writer = call.values, _WRITERS.get(call.name)
    if writer is None:
        return _query(builder, call) if call.action is Action.QUERY else None
    if "event_wait_list" not in values:
        return writer(builder, call)
    queue, waits = values["command_queue"], values["event_wait_list"]
    if (
        queue is None
        or len(waits or ()) != values["num_events_in_wait_list"]
        or waits == []
        or None in (waits or ())
    ):
        return None
    on, after = builder.name(queue), [builder.name(event) for event in waits or ()]
    step = writer(builder, call)
    if step is None:
        return None
    if builder.counts["cl_command_queue"] > 1 and "marker" not in step and "barrier" not in step:
        step["queue"] = on
    if Role.BLOCKING in call.function.by_role and not call.blocks and "copy" not in step:
        step["blocking"] = False
    if after:
        step["after"] = after
    if values["event"] is not None:
        step["event"] = builder.define(call.event or CLObject("cl_event", call))
    return step


def spelled_argument(builder: SpecBuilder, argument: Argument) -> Any:
    """Returns the argument as a step spells it, or NotImplemented where only `call` can pass it."""
    if argument not in builder.spelled_arguments:
        builder.spelled_arguments[argument] = _argument(builder, argument)
    return builder.spelled_arguments[argument]


def _argument(builder: SpecBuilder, argument: Argument) -> Any:
    value, declared = argument.value, argument.parameter
    if isinstance(value, Place):
        if value.offset and value.memory.usm:
            return {"of": builder.name(value.memory), "offset": value.offset}
        return NotImplemented if value.offset else builder.name(value.memory)
    if isinstance(value, CLObject):
        return builder.name(value)
    if argument.size is None or value == b"":
        return NotImplemented
    if value is None:
        return {"local_bytes": argument.size}
    if declared and declared.is_object and value == bytes(8):
        return None
    element = declared.element if declared and not declared.is_object else None
    number = spell_element(value, element) if element else None
    return {element.name: number} if element and number is not None else {"hex": value.hex()}


@_writes(*names_with(Action.SET_ARGUMENT))
def _set_argument(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    if not call.sets:
        return None
    (argument,) = call.sets
    kernel, value = builder.name(argument.kernel), spelled_argument(builder, argument)
    if value is not NotImplemented:
        return {"set_arg": kernel, "index": argument.index, "value": value}
    place, arguments = argument.value, {"kernel": kernel, "arg_index": argument.index}
    if argument.size is not None:
        return {"call": "clSetKernelArg", "args": arguments | {"arg_size": 0, "arg_value": {"uchar": 0}}}
    address = {"of": builder.name(place.memory), "offset": place.offset} if isinstance(place, Place) else None
    return {"call": "clSetKernelArgSVMPointer", "args": arguments | {"arg_value": address}}


@_writes("clEnqueueNDRangeKernel")
def _launch(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    values = call.values
    if values["kernel"] is None or not 0 < len(values["global_work_size"] or ()) <= 16:
        return None
    step: Document = {"kernel": builder.name(values["kernel"])}
    if call.sets:
        step["args"] = [spelled_argument(builder, argument) for argument in call.sets]
        if NotImplemented in step["args"]:
            return None
    for key, name in (
        ("global", "global_work_size"),
        ("local", "local_work_size"),
        ("offset", "global_work_offset"),
    ):
        if sizes := values[name]:
            step[key] = sizes[0] if len(sizes) == 1 else list(sizes)
    return step


def _place(call: CapturedCall, buffer: str, offset: str, pointer: str) -> Place | None:
    """Returns where the call's range starts, if it lies inside its buffer."""
    values = call.values
    place = (
        Place(values[buffer], values[offset])
        if isinstance(values.get(buffer), Memory)
        else values.get(pointer)
    )
    fits = (
        isinstance(place, Place)
        and not place.memory.extent
        and bool(place.memory.usm) == bool(call.function.extension)  # the verb goes by the memory's kind
        and 0 < values["size"] <= place.memory.size - place.offset
    )
    return place if fits else None


def _range(builder: SpecBuilder, verb: str, place: Place, size: int, element: ElementType) -> Document:
    step: Document = {verb: builder.name(place.memory)}
    if element is not builder.elements.get(place.memory, BYTE):
        step["type"] = element.name
    if place.offset:
        step["offset"] = place.offset // element.size
    if size != place.memory.size:
        step["count"] = size // element.size
    return step


@_writes("clEnqueueReadBuffer", "clEnqueueWriteBuffer", "clEnqueueSVMMemcpy", "clEnqueueMemcpyINTEL")
def _transfer(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    values, size = call.values, call.values["size"]
    if isinstance(values.get("src_ptr"), Place) and isinstance(values["dst_ptr"], Place):
        return None if call.blocks else _copy(builder, call)
    reads = call.action is Action.READ or isinstance(values.get("src_ptr"), Place)
    place = _place(call, "buffer", "offset", "src_ptr" if reads else "dst_ptr")
    host = values.get("ptr") or values.get("dst_ptr" if reads else "src_ptr")
    if place is None or type(host) is not int or not (reads or call.data):
        return None
    element = builder.element(place.memory, place.offset, size, data=call.data)
    return _with_data(
        builder, call, place, element, _range(builder, "read" if reads else "write", place, size, element)
    )


def _with_data(
    builder: SpecBuilder, call: CapturedCall, place: Place, element: ElementType, step: Document
) -> Document:
    if "read" in step:
        step |= builder.expectation(call, place.memory, element, place.offset, step)
    elif call.data:
        step["data"] = builder.payloads.data(call.data, element, place.memory.name)
    return step


@_writes("clEnqueueReadImage", "clEnqueueWriteImage")
def _pixels(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    values, reads = call.values, call.action is Action.READ
    image, is_pitched = values["image"], call.get(Role.ROW_PITCH) or call.get(Role.SLICE_PITCH)
    if call.code or is_pitched or type(values["ptr"]) is not int or not (reads or call.data):
        return None
    if (
        image is None
        or image.name not in builder.declared["images"]
        or not (values["origin"] and values["region"])
    ):
        return None
    step: Document = {"read" if reads else "write": image.name}
    if any(values["origin"]) or values["region"] != (*image.extent, 1, 1)[:3]:
        step |= {"origin": list(values["origin"]), "region": list(values["region"])}
    return _with_data(builder, call, Place(image, hash(values["origin"])), image.element, step)


@_writes("clEnqueueCopyBuffer")
def _copy(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    source, target = (_place(call, f"{end}_buffer", f"{end}_offset", f"{end}_ptr") for end in ("src", "dst"))
    if source is None or target is None:
        return None
    element, size = builder.elements.get(source.memory, BYTE), call.values["size"]
    to_offset, rest = divmod(target.offset, builder.elements.get(target.memory, BYTE).size)
    if rest or source.offset % element.size or size % element.size:
        return None
    step = _range(builder, "copy", source, size, element) | {"to": builder.name(target.memory)}
    return step | ({"to_offset": to_offset} if to_offset else {})


@_writes("clEnqueueFillBuffer", "clEnqueueSVMMemFill", "clEnqueueMemFillINTEL")
def _fill(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    place, pattern, size = (
        _place(call, "buffer", "offset", call.function.name_of(Role.TARGET)),
        call.values["pattern"] or b"",
        call.values["size"],
    )
    if place is None or len(pattern) not in _UNSIGNED or place.offset % len(pattern) or size % len(pattern):
        return None
    element = builder.element(place.memory)
    if spell_element(pattern, element) is None:
        element = TYPES[_UNSIGNED[len(pattern)]]
    return _range(builder, "fill_buffer", place, size, element) | {"value": spell_element(pattern, element)}


def host_access_steps(builder: SpecBuilder, call: CapturedCall) -> list[Document]:
    """Returns the step for a store to USM or a check of it, unless there is nothing to store or to check."""
    place, size = call.values["ptr"], call.values["size"]
    if call.omitted or not place.memory.name:
        return []
    element = builder.element(place.memory, place.offset, size, data=call.data)
    step = _range(builder, call.name, place, size, element)
    if call.action is Action.READ:
        step |= builder.expectation(call, place.memory, element, place.offset, step)
        return [step] if "expect" in step else []
    data = builder.payloads.data(call.data, element, place.memory.name) if call.data else {"fill": 0}
    return [step | {"data": data}]


def mapped_element(builder: SpecBuilder, mapping: Mapping) -> ElementType:
    """Returns the best type for what passes through a mapping."""
    assert mapping.place
    carrier = mapping.origin if mapping.is_for_reading or not mapping.unmap else mapping.unmap
    data = carrier.data if isinstance(carrier, CapturedCall) else None
    return builder.element(mapping.place.memory, mapping.place.offset, mapping.size, data=data)


def mapped_expectation(builder: SpecBuilder, mapping: Mapping, step: Document) -> Document:
    """Returns the step with the check of what was read through the mapping."""
    origin = origin_of(mapping)
    if not (mapping.is_for_reading and origin and mapping.place):
        return step
    memory, offset = mapping.place
    offset = hash(mapping.made_with("origin")) if memory.extent else offset
    return step | builder.expectation(origin, memory, mapped_element(builder, mapping), offset, step) | step


def mapped_data(builder: SpecBuilder, mapping: Mapping, unmap: CapturedCall) -> Document:
    """Returns the key with what the host wrote through the mapping, if it wrote anything."""
    if not (unmap.data and mapping.place) or unmap.code:
        return {}
    return {
        "data": builder.payloads.data(unmap.data, mapped_element(builder, mapping), mapping.place.memory.name)
    }


@_writes("clEnqueueMapBuffer", "clEnqueueSVMMap")
def _map(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    mapping, place = call.result, _place(call, "buffer", "offset", "svm_ptr")
    if not isinstance(mapping, Mapping):
        return None
    flags = [name for bit, name in _MAP_FLAGS.items() if mapping.flags & bit]
    if place is None or not 0 < mapping.flags < 8 or call.code or mapping in builder.mapped_by_call:
        return None
    step = _range(builder, "map", place, mapping.size, mapped_element(builder, mapping)) | {"flags": flags}
    mapping.name = place.memory.name
    return mapped_expectation(builder, mapping, step) if call.blocks else step


@_writes("clEnqueueUnmapMemObject", "clEnqueueSVMUnmap")
def _unmap(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    mapping = call.unmapped
    if not (mapping and mapping not in builder.mapped_by_call and mapping.origin):
        return None
    step: Document = {"unmap": builder.name(mapping)}
    return (step if mapping.origin.blocks else mapped_expectation(builder, mapping, step)) | mapped_data(
        builder, mapping, call
    )


@_writes("clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList", "clFinish", "clFlush")
def _on_queue(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    return (
        {call.action.value: builder.name(call.queue)} if call.queue else None
    )  # each verb is named for its action


@_writes("clCreateUserEvent")
def _user_event(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    is_in_main_context = builder.context is not None and call.values["context"] is builder.context
    return (
        {"user_event": builder.define(call.result)}
        if is_in_main_context and call.result and not call.code
        else None
    )


@_writes("clSetUserEventStatus")
def _signal(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    event, status = call.values["event"], call.values["execution_status"]
    if event is None or 0 < status < 2**31:
        return None
    return {"signal": builder.name(event), **({"status": status - 2**32} if status else {})}


@_writes("clWaitForEvents")
def _wait(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    return (
        {"wait": [builder.name(event) for event in call.waits]}
        if call.waits and None not in call.waits
        else None
    )


@_writes("clBuildProgram")
def _build(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    program = call.values["program"]
    is_first = isinstance(program, Program) and program.builds[0] is call
    return {"build": program.name} if is_first and program.name in builder.declared["programs"] else None


@_writes(*names_with(Action.RELEASE) - {"clReleaseDevice", "clMemBlockingFreeINTEL", *_FREES})
def _release(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    (cl_object,) = call.values.values()
    return {"release": builder.name(cl_object)} if cl_object and not call.code else None


@_writes(*_FREES)
def _free(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    place = call.get(Role.SUBJECT)
    is_whole = isinstance(place, Place) and not place.offset and call.values["context"] is builder.context
    return (
        {"release": builder.name(place.memory)}
        if is_whole and call.name == function_for(place.memory.usm, "clSVMFree")
        else None
    )


def _query(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    subject = next(iter(call.values.values()), None)
    if not (subject and is_kept(call)) or (
        call.values.get("device") and not builder.is_selected(call.values["device"])
    ):
        return None
    return {"query": query_name(call.name, call.values["param_name"]), "of": builder.name(subject)}
