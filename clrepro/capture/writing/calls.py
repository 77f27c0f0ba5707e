"""Writes any call as a `call` step, driven by the function table."""

import math
from typing import Any

from clrepro.analysis.stream import CLObject, Mapping, Memory, Place, Program
from clrepro.capture.analysis.objects import (
    CapturedCall,
)
from clrepro.capture.recording.wrappers import ArgumentEncoding, argument_encoding
from clrepro.capture.writing.builder import SpecBuilder, UnnamedObject
from clrepro.capture.writing.declarations import recipe_part
from clrepro.capture.writing.verbs import mapped_data, mapped_element, mapped_expectation
from clrepro.data.types import BYTE
from clrepro.limits import MIB
from clrepro.opencl.constants import GROUPS, constant_name
from clrepro.opencl.functions import BUILDS, Function, Parameter, Role, function
from clrepro.opencl.types import BITFIELDS, HANDLES, STRUCTS, scalar_name
from clrepro.spec.problems import Document

_MOST_FILLER = 64 * MIB  # host memory for a call that failed, and so never used it
_MOST_OUTPUTS = 256
_DEFAULTS = {"context": "context", "device": "device", "platform": "platform", "in_device": "device"}
_PROPERTY_KEYS = {
    "cl_queue_properties": "cl_command_queue_info",
    "cl_sampler_properties": "cl_sampler_info",
}


def as_calls(builder: SpecBuilder, call: CapturedCall) -> tuple[list[Document], Document]:
    """Returns the steps, and the one among them that makes the call."""
    called, step = function(call.name), dict[str, Any](call=call.name)
    outputs = [
        declared
        for declared in called.parameters
        if argument_encoding(called, declared) is ArgumentEncoding.WRITTEN
    ]
    if call.values.get("strings") and isinstance(call.result, Program) and call.result.builds:
        _point_at_copied_headers(builder, call, call.result)
    given: Document = {}
    for parameter in (*(declared for declared in called.parameters if declared not in outputs), *outputs):
        given[parameter.name] = _argument(
            builder, call, parameter, argument_encoding(called, parameter), step
        )
    _reconcile(builder, call, given)
    arguments = {
        declared.name: given[declared.name]
        for declared in called.parameters
        if not _is_default(called, declared, given)
    }
    step |= {"args": arguments} if arguments else {}
    if call.name == "clCreateProgramWithBinary" and not call.code:
        step |= _built_from(builder, call)
    made, shape = call.result, ""
    if isinstance(made, Mapping):
        made.hint = "mapping"
        builder.mapped_by_call.add(made)
    elif isinstance(made, Memory):
        if call.data and not call.code:
            builder.elements[made] = builder.element(made, call.data.size, data=call.data)
        shape = f"{made.size} {builder.elements.get(made)}"  # which later verbs rely on
    if made and not call.code and called.returns != "cl_int":
        step["result"] = builder.define(made, shape)
    if (mapping := call.unmapped) and mapping.origin:
        before = [] if mapping.origin.blocks or call.code else _on_mapping(builder, "verify", mapping, call)
        return [*before, *_on_mapping(builder, "store", mapping, call), step], step
    if isinstance(call.result, Mapping) and call.blocks:
        return [step, *_on_mapping(builder, "verify", call.result, call)], step
    return [step], step


def _point_at_copied_headers(builder: SpecBuilder, creation: CapturedCall, program: Program) -> None:
    """Changes the source that the call passes, if it spells out the absolute path of a header."""
    source = builder.portable_build(program.builds[0]).source
    if source != program.text:
        creation.values |= {"count": 1, "strings": [source]}


def _built_from(builder: SpecBuilder, load: CapturedCall) -> Document:
    """Returns the key that says how the application built the binary, or notes that it did not."""
    stem = (load.result.hint.removesuffix("_program") if load.result else "") or "program"
    if not (recipe := load.recipe):
        builder.caveats.add("binaries", stem)
        return {}
    built_from: Document = {"parts": [recipe_part(builder, build, stem) for build in recipe.builds]}
    if recipe.link:
        options = (recipe.link.get(Role.OPTIONS) or b"").decode(errors="replace")
        built_from |= {"by": "link"} | ({"options": options} if options else {})
    elif recipe.builds[0].name == "clCompileProgram":
        built_from["by"] = "compile"
    return {"built_from": built_from}


def _on_mapping(builder: SpecBuilder, verb: str, mapping: Mapping, call: CapturedCall) -> list[Document]:
    if not (mapping.place and mapping.size) or call.code:
        return []
    memory, offset = mapping.place
    element = mapped_element(builder, mapping)
    step: Document = {verb: builder.name(memory if memory.is_svm else mapping), "type": element.name}
    step |= {"offset": offset // element.size if memory.is_svm else 0, "count": mapping.size // element.size}
    step = (
        mapped_expectation(builder, mapping, step)
        if verb == "verify"
        else step | mapped_data(builder, mapping, call)
    )
    return [step] if "expect" in step or "data" in step else []


def _is_default(called: Function, parameter: Parameter, given: Document) -> bool:
    value = given[parameter.name]
    is_recorded_queue = called.records and parameter.ctype == "cl_command_queue"
    if parameter.is_pointer or parameter.is_callback or is_recorded_queue:
        return value is None
    # Left out, a count would be taken from what it counts.
    counted = (given[other.name] for other in called.parameters if other.length == parameter.name)
    is_zero = value == 0 and parameter.is_optional and not any(argument is not None for argument in counted)
    return is_zero or _DEFAULTS.get(parameter.name, "") == value


def _reconcile(builder: SpecBuilder, call: CapturedCall, given: Document) -> None:
    for parameter in function(call.name).parameters:
        listed, counter = given[parameter.name], parameter.length or ""
        if isinstance(listed, list) and counter in given and parameter.element != "void":
            given[counter] = min(given[counter], len(listed))
    if "user_data" in given and (call.values.get("pfn_notify") or not call.code):
        given["user_data"] = None  # without a callback it would be an error
    if call.name in BUILDS:
        given["options"] = builder.portable_build(call).options or given["options"]
    if given.get("strings") and call.values["lengths"]:
        given["lengths"] = [len(text or b"") for text in call.values["strings"]]
    if call.name == "clGetDeviceIDs" and not given["platform"]:
        given["platform"] = "platform"
    if call.name == "clCreateContextFromType" and not given["properties"]:
        given["properties"] = ["CL_CONTEXT_PLATFORM", "platform"]  # or else the loader would choose one


def _argument(
    builder: SpecBuilder, call: CapturedCall, parameter: Parameter, encoding: ArgumentEncoding, step: Document
) -> Any:
    value = call.values[parameter.name]
    if value is None or parameter.is_callback or encoding is ArgumentEncoding.STATUS:
        return None
    match encoding:
        case ArgumentEncoding.AS_IS if type(value) is int and parameter.is_pointer:
            return _host_memory(builder, call, parameter, step)
        case ArgumentEncoding.OFFERED:
            return _room(call, parameter) if value else None
        case ArgumentEncoding.WRITTEN:
            count = min(call.values.get(parameter.length or "", 1), _MOST_OUTPUTS)
            spare = [CLObject(parameter.element, call) for _ in range(max(count, 1) - len(value))]
            names = [builder.define(cl_object) for cl_object in (*map(_listed_as, value), *spare)]
            return names if parameter.length else names[0]
        case ArgumentEncoding.TEXT:
            return value.decode(errors="replace")
        case ArgumentEncoding.TEXTS:
            return [_text(builder, call, parameter, text) for text in value] or [None]
        case ArgumentEncoding.PROPERTIES:
            return _properties(builder, parameter, value)
        case ArgumentEncoding.LIST if isinstance(value, bytes):
            return _bytes(builder, parameter, value)
        case ArgumentEncoding.LIST if parameter.role is Role.BUFFER_REGION:
            return value
        case ArgumentEncoding.LIST if isinstance(value, dict):
            fields = STRUCTS[parameter.element]
            return {key: _scalar(builder, field, fields[key]) for key, field in value.items() if field}
        case ArgumentEncoding.LIST:  # an empty one stands for a pointer that comes with a count of zero
            filler = [0 if parameter.element == "size_t" else None]
            return [_scalar(builder, item, parameter.element) for item in value] or filler
    return _scalar(builder, value, parameter.ctype)


def _listed_as(cl_object: CLObject) -> CLObject:
    """Returns the object to name. One that has a name already gets a second, which nothing uses."""
    return CLObject(cl_object.ctype) if cl_object.name else cl_object


def _scalar(builder: SpecBuilder, value: Any, ctype: str) -> Any:
    if isinstance(value, Mapping) and value.place and value.place.memory.is_svm:
        value = value.place
    if isinstance(value, Place):
        return (
            {"of": builder.name(value.memory), "offset": value.offset}
            if value.offset
            else builder.name(value.memory)
        )
    if isinstance(value, CLObject):
        return builder.name(value)
    if ctype in HANDLES or ctype == "void*":
        return None
    if ctype == "cl_bool" and value in (0, 1):
        return bool(value)
    if ctype in BITFIELDS and value and not constant_name(ctype, value):
        flags = [constant_name(ctype, 1 << bit) or 1 << bit for bit in range(64) if value >> bit & 1]
        return flags if len(flags) <= 8 else value
    if ctype in GROUPS and value:
        return constant_name(ctype, value) or value
    return value - 2**32 if scalar_name(ctype) == "int" and value >= 2**31 else value


def _properties(builder: SpecBuilder, parameter: Parameter, items: list[Any]) -> list[Any]:
    keys = _PROPERTY_KEYS.get(parameter.element, parameter.element)
    spelled = [builder.name(item) if isinstance(item, CLObject) else item for item in items]
    is_paired = parameter.element != "cl_device_partition_property"
    for at in range(0, len(items) if is_paired else len(items[:1]), 2):
        spelled[at] = constant_name(keys, items[at]) or items[at]
    return spelled


def _bytes(builder: SpecBuilder, parameter: Parameter, content: bytes) -> Document:
    if parameter.name == "il" and content:
        return {"file": builder.payloads.file(content, "programs", "module", ".spv")}
    return {"hex": content.hex() or "00"}


def _text(builder: SpecBuilder, call: CapturedCall, parameter: Parameter, content: bytes | None) -> Any:
    if content is None:
        return None
    if parameter.name == "header_include_names":
        return content.decode(errors="replace")
    if not content:
        return "" if parameter.name == "strings" else {"hex": "00"}
    stem = (call.result.hint.removesuffix("_program") if call.result else "") or "program"
    return {
        "file": builder.payloads.file(
            content, "programs", stem, ".cl" if parameter.name == "strings" else ".bin"
        )
    }


def _room(call: CapturedCall, parameter: Parameter) -> Document:
    """Returns memory for an answer that nothing checks."""
    if parameter.length is None and parameter.element != "void":
        return {}
    count = call.values.get(parameter.length or "", 1) * (2 if parameter.element in STRUCTS else 1)
    return _filler(count) if parameter.element == "void" else _filler(count) | {"type": "uint"}


def _filler(count: int) -> Document:
    if count > _MOST_FILLER:
        raise UnnamedObject(CLObject("void*"))
    return {"count": max(count, 1), "data": {"fill": 0}}


def _host_memory(builder: SpecBuilder, call: CapturedCall, parameter: Parameter, step: Document) -> Document:
    subject = call.result or next(
        (value for value in call.values.values() if isinstance(value, Memory | Place)), None
    )
    memory = subject.memory if isinstance(subject, Place) else subject
    receives = not parameter.const and parameter.role is not Role.HOST_MEMORY
    if call.code or not call.data or (receives and not call.taken):
        if receives and isinstance(memory, Memory):
            builder.expectation(call, memory, BYTE, 0, step)
        size = _reach(call)
        return {"count": size} if receives and call.code == 0 and size else _filler(size)
    element = builder.element(memory, call.data.size, data=call.data) if isinstance(memory, Memory) else BYTE
    spelled: Document = {"type": element.name, "count": call.data.size // element.size}
    if not (receives and isinstance(memory, Memory)):
        return spelled | {
            "data": builder.payloads.data(call.data, element, (memory and memory.hint) or "host")
        }
    # The layer keeps zeros for what lies between a rectangle's rows.
    spelled |= {"data": {"fill": 0}} if "region" in call.values else {}
    place = hash(
        call.values.get("buffer_origin") or call.values.get("origin") or call.values.get("offset", 0)
    )
    return spelled | builder.expectation(call, memory, element, place, step)


def _reach(call: CapturedCall) -> int:
    """Returns no less than the host memory that the call describes."""
    values = {**call.values, **(call.values.get("image_desc") or {})}
    if "size" in values:
        return int(values["size"])
    shaped = [values.get(f"image_{key}") or 1 for key in ("width", "height", "depth", "array_size")]
    origin, region = (
        values.get("host_origin") or (0, 0, 0),
        values.get("region") or (*shaped[:2], math.prod(shaped[2:])),
    )
    pitches = [
        call.get(role) or values.get(f"image_{role}") or 0 for role in (Role.ROW_PITCH, Role.SLICE_PITCH)
    ]
    width, height, depth = (start + length for start, length in zip(origin, region, strict=True))
    row = max([width * (1 if "host_origin" in values else 16), *pitches[:1]])
    return int(max([row * height, *pitches[1:]]) * (depth + 1))
