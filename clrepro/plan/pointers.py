"""The pointer parameters of a spelled-out call: lists, structs, strings, memory and outputs."""

from dataclasses import dataclass, field
from typing import Any

from clrepro.data.types import BYTE, TYPES, ElementType
from clrepro.data.values import Data, File
from clrepro.errors import suggestion
from clrepro.opencl.constants import ANSWERS
from clrepro.opencl.functions import Parameter, Role
from clrepro.opencl.types import HANDLES, POINTER_SIZE, PROPERTY_LISTS, STRUCTS, scalar_name
from clrepro.plan.answers import answer, find_handle
from clrepro.plan.arguments import read_value
from clrepro.plan.constants import known_value, read_number, size_of
from clrepro.plan.data import check, need_count, read_data, read_expectation
from clrepro.plan.extents import REGION_SIZE
from clrepro.plan.ops import Array, Constant, Op, Out, Scalar, Store, Struct, Text, Value, Variable
from clrepro.plan.programs import text_of
from clrepro.plan.state import ADDRESS, Lowering, Object, noun
from clrepro.spec.problems import Document, LoweringError, SpecPath, as_list, describe_value
from clrepro.spec.validation import InvalidValue, validate_value
from clrepro.value_class import value_class

_MEMORY_KEYS = {"type", "count", "data", "expect", "tolerance"}
_TAKE_ADDRESSES = (
    "CL_PROGRAM_BINARIES",
    "CL_KERNEL_EXEC_INFO_SVM_PTRS",
    "CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL",
)


@dataclass
class Pointer:
    value: Value
    length: int | Constant | None = None  # in elements, or in bytes for void
    checks: list[Op] = field(default_factory=list)
    element: ElementType = BYTE
    parts: list["Pointer"] = field(default_factory=list)  # of a list of pointers
    file: str | None = None
    wants_size: Out | None = None
    is_named: bool = False  # memory from elsewhere, of which a call may well use only a part


@value_class
class MemoryUse:
    """How the call treats the host memory that it is given."""

    query: str | None  # its `param_name`
    blocks: bool
    copies_host_ptr: bool


def validated(state: Lowering, given: Any, definition: str, at: SpecPath) -> Any:
    """Validates a parameter's value against a definition, since the schema cannot know its type."""
    faults = state.problems.errors
    value = validate_value(given, f"spec#/definitions/{definition}", (*state.where, *at), state.problems)
    if isinstance(value, InvalidValue) or state.problems.errors > faults:
        state.tainted = True
        raise LoweringError("")
    return value


def read_scalar(state: Lowering, given: Any, ctype: str, at: SpecPath) -> Scalar:
    """Reads a number or the name of an object."""
    if ctype not in HANDLES:
        return read_number(state, given, ctype, *at)
    return (
        None if given is None else find_handle(state, validated(state, given, "name", at), ctype, *at).value
    )


def read_pointer(state: Lowering, parameter: Parameter, given: Any, use: MemoryUse, at: SpecPath) -> Pointer:
    """Reads what a spec gives for a pointer parameter."""
    element = parameter.element
    if given is None:
        return Pointer(None)
    if element == "char":
        return _string(state, given, at)
    if element.endswith("*"):
        return _pointers(state, element, as_list(given), parameter, use, at)
    if parameter.name == "param_value" and use.query in _TAKE_ADDRESSES:  # any other bytes would be followed
        return _untyped(state, parameter, as_list(given), use, at)
    if _is_address(state, given):
        pointer = _address(state, given, at)
        room = known_value(pointer.length)
        length = room and room // _element_size(element)
        return Pointer(pointer.value, length, element=pointer.element, is_named=True)
    if element == "void":
        return _untyped(state, parameter, given, use, at)
    if parameter.const:
        return _struct(state, element, given, at) if element in STRUCTS else _list(state, element, given, at)
    return _output(state, parameter, given, use, at)


def _element_size(ctype: str) -> int:
    if ctype in STRUCTS:
        return {"cl_image_desc": 72, "cl_image_format": 8}[ctype]
    return 1 if ctype == "void" else size_of(ctype).value


def _is_address(state: Lowering, given: Any) -> bool:
    if isinstance(given, str):
        return given in state.objects and state.objects[given].ctype == ADDRESS
    return isinstance(given, dict) and "of" in given


def _address(state: Lowering, given: Any, at: SpecPath) -> Pointer:
    given = validated(state, given if isinstance(given, dict) else {"of": given}, "address", at)
    found, offset = state.find(given["of"], (ADDRESS,), *at), given.get("offset", 0)
    room = None if found.size is None else max(0, found.size - offset)
    return Pointer(Variable(found.name, offset), room, element=found.element)


def _string(state: Lowering, given: Any, at: SpecPath) -> Pointer:
    if not isinstance(given, str):
        raise LoweringError(f"this takes text, not {describe_value(given)}; put quotes around it", *at)
    text = text_of(given, *at)
    return Pointer(text, len(text.content))


def _pointers(
    state: Lowering, ctype: str, items: list[Any], parameter: Parameter, use: MemoryUse, at: SpecPath
) -> Pointer:
    parts = []
    for position, item in enumerate(items):
        inner = (*at, position)
        if item is None:
            parts.append(Pointer(None))
        elif ctype == "char*" and not isinstance(item, dict):
            parts.append(_string(state, item, inner))
        elif isinstance(item, dict) and "of" not in item:
            parts.append(_memory(state, parameter, item, use, inner))
        else:
            parts.append(_address(state, item, inner))
    values = tuple(
        part.value for part in parts if part.value is None or isinstance(part.value, Variable | Text)
    )
    return Pointer(
        Array(ctype, values), len(parts), [op for part in parts for op in part.checks], parts=parts
    )


def _untyped(state: Lowering, parameter: Parameter, given: Any, use: MemoryUse, at: SpecPath) -> Pointer:
    if parameter.role is Role.BUFFER_REGION:
        return Pointer(_struct(state, "cl_buffer_region", given, at).value, REGION_SIZE)
    if isinstance(given, list):
        if not all(item is None or isinstance(item, str | dict) for item in given):
            raise LoweringError("values need their type, as in {type: uint, data: [1, 2]}", *at)
        pointers = _pointers(state, ADDRESS, given, parameter, use, at)
        pointers.length = len(given) * POINTER_SIZE
        return pointers
    if not isinstance(given, dict):
        kinds = (*HANDLES, ADDRESS) if parameter.role is Role.VALUE else (ADDRESS,)
        found = state.find(validated(state, given, "name", at), kinds, *at)
        return Pointer(Array(found.ctype, (found.value,)), size_of(found.ctype))
    if not parameter.const and use.query in ANSWERS and given.keys() <= {"expect", "result"}:
        return _answered(state, use.query or "", ANSWERS[use.query or ""], given, at)
    if given.keys() & _MEMORY_KEYS or given.keys() & {"file", "hex"}:
        return _memory(state, parameter, given, use, at)
    value = read_value(validated(state, given, "value", at), *at)
    if not parameter.const or not use.blocks:  # the driver may use it after the call
        return _memory(state, parameter, {"hex": value.content.hex()}, use, at)
    return Pointer(value, len(value.content), element=value.type)


def _answered(state: Lowering, subject: str, ctype: str, given: Document, at: SpecPath) -> Pointer:
    room = answer(state, subject, ctype, validated(state, given, "output", at), *at)
    return Pointer(room.pointer, room.size, room.checks, wants_size=room.length)


def _memory(state: Lowering, parameter: Parameter, given: Document, use: MemoryUse, at: SpecPath) -> Pointer:
    is_short = bool(given.keys() & {"file", "hex"})
    given = (
        {"data": validated(state, given, "data", at)} if is_short else validated(state, given, "memory", at)
    )
    is_typed = parameter.element != "void" and not parameter.element.endswith("*")
    element = TYPES[given.get("type", scalar_name(parameter.element) if is_typed else "uchar")]
    count, data = given.get("count"), None
    if "data" in given:
        data = read_data(state, given["data"], element, count, *at, *(() if is_short else ("data",)))
        count = data.count
    expect, count = read_expectation(state, given, element, count, *at)
    size = need_count(count, element, *at) * element.size
    address = _room(state, parameter, size, data, use, f"{parameter.name}@memory")
    checks: list[Op] = []
    if expect is not None:
        checks.append(check(state, parameter.name, address, element, count, expect, given, not use.blocks))
    length = size // _element_size(parameter.element) if is_typed else size
    file = data.source.path if data and isinstance(data.source, File) else None
    return Pointer(address, length, checks, element, file=file)


def _room(
    state: Lowering, parameter: Parameter, size: int, data: Data | None, use: MemoryUse, hint: str
) -> Variable:
    if data and (parameter.const or (parameter.role is Role.HOST_MEMORY and use.copies_host_ptr)):
        return state.constant_memory(data, hint)
    if not use.blocks or parameter.role is Role.HOST_MEMORY:
        return state.fresh_memory(size, data, hint)
    address = state.scratch_memory(size, f"{parameter.name}{len(state.ops) or ''}")
    if data:
        state.ops.append(Store(address, data, is_preparation=data.type is BYTE))
    else:
        state.poison(address, size)
    return address


def _struct(state: Lowering, ctype: str, given: Any, at: SpecPath) -> Pointer:
    fields = STRUCTS[ctype]
    if not isinstance(given, dict):
        raise LoweringError(f"a {ctype} is a mapping of its fields: {', '.join(fields)}", *at)
    given = {"buffer" if key == "mem_object" else key: value for key, value in given.items()}
    for key in given.keys() - fields.keys():
        raise LoweringError(
            f"a {ctype} has no field {describe_value(key)}{suggestion(key, fields)}", *at, key
        )
    values = tuple(
        read_scalar(state, given.get(key, None if kind in HANDLES else 0), kind, (*at, key))
        for key, kind in fields.items()
    )
    return Pointer(Struct(ctype, values), 1)


def _list(state: Lowering, ctype: str, given: Any, at: SpecPath) -> Pointer:
    if ctype not in PROPERTY_LISTS:
        items = tuple(
            read_scalar(state, item, ctype, (*at, place)) for place, item in enumerate(as_list(given))
        )
        return Pointer(Array(ctype, items), len(items))
    flat = [part for pair in given.items() for part in pair] if isinstance(given, dict) else as_list(given)
    values = [
        read_number(state, item, ctype, *at, place, is_property=True) for place, item in enumerate(flat)
    ]
    is_closed = bool(values) and known_value(values[-1]) == 0
    if ctype == "cl_device_partition_property":
        by_counts = Constant(0x1087, "CL_DEVICE_PARTITION_BY_COUNTS").value in map(known_value, values[:1])
        values += [0] * (1 + (by_counts and not is_closed))
    elif len(values) % 2 == 0:
        values.append(0)
    elif not is_closed:
        raise LoweringError("a property list holds pairs of a key and a value", *at)
    return Pointer(Array(ctype, tuple(values)), len(values))


def _output(state: Lowering, parameter: Parameter, given: Any, use: MemoryUse, at: SpecPath) -> Pointer:
    ctype = parameter.element
    if not isinstance(given, dict):
        if ctype in STRUCTS:
            raise LoweringError("this takes memory, such as {type: uint, count: 512}", *at)
        names = as_list(validated(state, given, "names", at))
        if len(names) > 1 and parameter.length is None:
            raise LoweringError(f"the call writes one {noun(ctype)} here, so this takes one name", *at)
        made = [state.define(Object(name, ctype), *at, place).name for place, name in enumerate(names)]
        return Pointer(Out(ctype, tuple(made)), len(made))
    is_one = given.keys() <= {"expect", "result"} and not isinstance(given.get("expect"), list)
    if is_one and ctype not in STRUCTS:
        pointer = _answered(state, parameter.name, ctype, given, at)
        pointer.length = 1
        return pointer
    return _memory(state, parameter, given, use, at)
