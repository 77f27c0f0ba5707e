"""Describes the object that a call makes, and the arguments that kernels are given."""

import math
from collections.abc import Iterable

from clrepro.analysis.accesses import access_to
from clrepro.analysis.source.facts import KernelFacts, ProgramFacts
from clrepro.analysis.source.reader import HeaderLookup, NoHeaders, read_program
from clrepro.analysis.stream import (
    UNKNOWN_SIZE,
    Argument,
    Call,
    CLObject,
    Kernel,
    Mapping,
    Memory,
    Place,
    Program,
)
from clrepro.data.types import TYPES
from clrepro.opencl.constants import VALUES, constant_name
from clrepro.opencl.extensions import INDIRECT_ACCESS, USM_ALLOCATORS
from clrepro.opencl.functions import Action, Role
from clrepro.opencl.images import image_extent, pixel_layout

_WIDEST_ELEMENT = 16  # bytes; assumed of a parameter whose type is not known


def describe_object(ctype: str, call: Call) -> CLObject:
    """Returns the object of that type which the call makes."""
    if call.action is Action.MAP:
        return CLObject(ctype, call) if ctype == "cl_event" else _mapping(call)
    if ctype == "cl_mem" and Role.IMAGE_FORMAT in call.function.by_role:
        return _image(call)
    if ctype in ("cl_mem", "void*") and call.action is Action.CREATE:
        return _buffer(ctype, call)
    if ctype == "cl_program":
        return _program(call)
    if ctype == "cl_kernel":
        return _kernel(call)
    return CLObject(ctype, call, is_counted=call.action is not Action.LIST)


def is_out_of_order(queue: CLObject) -> bool:
    """Returns whether the queue was made to run its commands in any order."""
    properties = queue.origin.get(Role.QUEUE_PROPERTIES) if queue.origin else None
    if isinstance(properties, list | tuple):
        pairs = dict(zip(properties[::2], properties[1::2], strict=False))
        properties = pairs.get(VALUES["CL_QUEUE_PROPERTIES"])
    return isinstance(properties, int) and bool(properties & VALUES["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"])


def describe_build(call: Call, headers: HeaderLookup | None) -> None:
    """Notes a build of a program, and reads its source unless there is no way to look up its headers."""
    program, values = call.get(Role.SUBJECT), call.values
    if not isinstance(program, Program):
        return
    program.builds.append(call)
    if headers is not None and program.text:
        given = zip(values.get("header_include_names") or (), values.get("input_headers") or (), strict=False)
        embedded = {_as_text(name): header.text for name, header in given if isinstance(header, Program)}
        program.facts = read_program(program.text, _as_text(call.get(Role.OPTIONS)), headers, embedded)


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else ""


def describe_argument(argument: Argument) -> None:
    """Works out what a launch may do to the memory that the argument leads to."""
    memory, parameter = argument.passed_object, argument.parameter
    if not isinstance(memory, Memory):
        return
    writes = (not parameter or parameter.is_writable) and not memory.flags & VALUES["CL_MEM_READ_ONLY"]
    if memory.extent:
        elements = math.prod(memory.extent[:2])
    else:
        elements = memory.size // (
            parameter.element.size if parameter and parameter.element else _WIDEST_ELEMENT
        )
    argument.access = access_to(memory, writes, is_exact=False)._replace(elements=elements)


def describe_exec_info(call: Call, kernel: Kernel, switch: bytes | None) -> None:
    """Notes the memory that a kernel may reach through stored pointers. `switch` is the value, if known."""
    name, given = call.values["param_name"], call.get(Role.EXEC_INFO)
    if isinstance(given, list) and all(isinstance(place, Place | None) for place in given):
        kernel.reachable[name] = [place.memory for place in given if place]
    else:
        kernel.reachable[name] = [] if switch is not None and not any(switch) else None
    kernel.has_exec_info = any(
        listed != [] for name, listed in kernel.reachable.items() if name not in INDIRECT_ACCESS
    )


def indirect_arguments(kernel: Kernel, allocations: Iterable[Memory]) -> tuple[Argument, ...]:
    """Returns an argument for each of the live SVM and USM allocations that a launch may reach."""
    accesses = {}
    for name, listed in kernel.reachable.items():
        opened = INDIRECT_ACCESS.get(name or 0)
        for memory in allocations if listed is None else listed:
            if memory.references > 0 and opened in (None, memory.usm):
                access = access_to(memory, writes=True, is_exact=False)._replace(is_unlikely=bool(opened))
                accesses[access] = Argument(kernel, 0, None, None, access, is_indirect=True)
    return tuple(accesses.values())


def _buffer(ctype: str, call: Call) -> Memory:
    made = Memory(ctype, call, flags=call.get(Role.MEMORY_FLAGS) or 0, is_svm=ctype == "void*")
    if call.function.ability in USM_ALLOCATORS:
        made.usm = call.function.ability
    size, parent = call.get(Role.SIZE), call.get(Role.PARENT)
    if region := call.get(Role.BUFFER_REGION):
        size = region["size"]
        made.within = Place(parent, region["origin"] or 0) if isinstance(parent, Memory) else None
    made.size = UNKNOWN_SIZE if size is None else size
    return _with_storage(made, call)


def _with_storage(made: Memory, call: Call) -> Memory:
    if made.flags & VALUES["CL_MEM_USE_HOST_PTR"] and isinstance(host := call.get(Role.HOST_MEMORY), Place):
        made.within = host
    return made


def _image(call: Call) -> Memory:
    shape, image_format = call.get(Role.IMAGE_SHAPE) or call.values, call.get(Role.IMAGE_FORMAT) or {}
    channel = constant_name("cl_channel_type", image_format.get("image_channel_data_type") or 0)
    layout = pixel_layout(
        constant_name("cl_channel_order", image_format.get("image_channel_order") or 0), channel
    )
    scalar, channels = layout or ("uchar", 1)
    pixel_size, extent = channels * TYPES[scalar].size, image_extent(shape)
    made = Memory(
        "cl_mem",
        call,
        size=math.prod(extent) * pixel_size or UNKNOWN_SIZE,
        flags=call.get(Role.MEMORY_FLAGS) or 0,
        within=Place(shape["buffer"], 0) if isinstance(shape.get("buffer"), Memory) else None,
        element=TYPES[scalar],
        extent=extent,
        pixel_size=pixel_size if layout else 0,
        is_normalized="NORM_INT" in channel,
    )
    return _with_storage(made, call)


def _mapping(call: Call) -> Mapping:
    mapped, parameter = call.get(Role.MAPPED), call.function.by_role[Role.MAPPED]
    made = Mapping("void*", call, flags=call.get(Role.MAP_FLAGS) or 0, size=call.get(Role.SIZE) or 0)
    if isinstance(mapped, Place):
        made.place = mapped
    elif isinstance(mapped, Memory) and Role.REGION in call.function.by_role:
        region = [length or 0 for length in call.get(Role.REGION) or [0]]
        made.place, made.size = Place(mapped, 0), math.prod(region) * mapped.pixel_size
    elif isinstance(mapped, Memory):
        made.place = Place(mapped, call.values[parameter.offset or ""] or 0)
    return made


def _program(call: Call) -> Program:
    parts = [part for part in call.values.get("input_programs") or () if isinstance(part, Program)]
    texts = [part.text for part in parts] or call.values.get("strings") or ()
    made = Program("cl_program", call, text=b"".join(text for text in texts if isinstance(text, bytes)))
    if len(parts) == 1:
        made.facts = parts[0].facts
    elif parts:  # a kernel may call into another part
        whole = read_program(made.text, "", NoHeaders())
        kernels = {
            name: facts._replace(
                may_print=True, depends_on_order=facts.depends_on_order or whole.kernel(name).depends_on_order
            )
            for part in parts
            for name, facts in part.facts.kernels.items()
        }
        made.facts = ProgramFacts(kernels, any(part.facts.has_program_variables for part in parts))
    return made


def _kernel(call: Call) -> Kernel:
    if isinstance(model := call.values.get("source_kernel"), Kernel):
        made = Kernel(
            "cl_kernel", call, program=model.program, facts=model.facts, has_exec_info=model.has_exec_info
        )
        made.bound, made.reachable = dict(model.bound), dict(model.reachable)
        return made
    program, name = (
        call.values.get("program"),
        (call.values.get("kernel_name") or b"").decode(errors="replace"),
    )
    if not isinstance(program, Program):
        return Kernel("cl_kernel", call, facts=KernelFacts(name))
    return Kernel("cl_kernel", call, program=program, facts=program.facts.kernel(name))
