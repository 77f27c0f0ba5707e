"""Lowers the objects that a spec declares: the context, queues, buffers, images, samplers and host memory."""

import math

from clrepro.data.types import TYPES
from clrepro.data.values import Data
from clrepro.machine.likeness import Likeness
from clrepro.opencl.extensions import USM_ALLOCATORS, function_for
from clrepro.opencl.images import pixel_layout
from clrepro.plan import programs
from clrepro.plan.constants import constant, joined, prefixed, truth
from clrepro.plan.data import need_count, pixel_type, read_data
from clrepro.plan.ops import Array, Constant, Status, Store, Struct, Value, Variable
from clrepro.plan.state import ADDRESS, Image, Lowering, Object, Section
from clrepro.spec.problems import Document, LoweringError, as_list, describe_value

_DEVICE = Variable("device")


def _context(state: Lowering, made: Object, declared: Document) -> None:
    if "from_type" not in declared:
        devices = Array("cl_device_id", (_DEVICE,))
        state.call("clCreateContext", None, 1, devices, None, None, Status(), result=made.name)
        return
    kind = declared["from_type"]
    if state.target.likeness == Likeness.NONE:  # a capture does not insist on its own type of device
        kind = "all"
    is_device_open = "captured_on" in state.document and state.target.likeness is None
    if kind not in ("all", "default") and not is_device_open:
        state.need(kind)
    properties = Array("cl_context_properties", (constant("CL_CONTEXT_PLATFORM"), Variable("platform"), 0))
    arguments = properties, prefixed("CL_DEVICE_TYPE_", kind), None, None, Status()
    state.call("clCreateContextFromType", *arguments, result=made.name)


def _program(state: Lowering, made: Object, _: Document) -> None:
    programs.create(state, made.name)
    if made.name not in state.named_by["build"]:
        programs.build(state, made.name)


def _queue(state: Lowering, made: Object, declared: Document) -> None:
    switches = {
        "out_of_order": "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE",
        "profiling": "CL_QUEUE_PROFILING_ENABLE",
    }
    flags = joined(constant(flag) for key, flag in switches.items() if declared.get(key))
    if declared.get("out_of_order"):
        state.need("out_of_order")
        made.is_out_of_order = True
    function = "clCreateCommandQueue"
    listing: Value = flags
    if declared.get("with_properties"):
        function += "WithProperties"
        listing = (
            Array("cl_queue_properties", (constant("CL_QUEUE_PROPERTIES"), flags, 0)) if flags.value else None
        )
    state.call(function, state.context(), _DEVICE, listing, Status(), result=made.name)


def _contents(state: Lowering, made: Object, declared: Document, count: int | None) -> Data | None:
    """Reads `data`, and settles the object's size."""
    data = read_data(state, declared["data"], made.element, count, "data") if "data" in declared else None
    if data is None and count is None:
        raise LoweringError("'count' is needed, since no list or file implies it")
    made.size = data.size if data else (count or 0) * made.element.size
    if made.size >= 2**64:
        raise LoweringError(f"{made.size} bytes do not fit a size_t")
    return data


def _flags(declared: Document) -> list[str]:
    flags = as_list(declared.get("flags", []))
    return flags if {"read_write", "read_only", "write_only"} & set(flags) else ["read_write", *flags]


def _mem_flags(flags: list[str]) -> Constant:
    return joined(prefixed("CL_MEM_", flag) for flag in flags)


def _host_side(
    state: Lowering, made: Object, declared: Document, data: Data | None
) -> tuple[Constant, Value]:
    """Returns the flags and the host pointer of a buffer or an image."""
    flags, hint = _flags(declared), f"{made.name}@data"
    if "use_host_ptr" in flags:
        size = need_count((made.size or 0) // made.element.size, made.element) * made.element.size
        return _mem_flags(flags), state.fresh_memory(size, data, hint)
    if data is None:
        return _mem_flags(flags), None
    return _mem_flags([*flags, "copy_host_ptr"]), state.constant_memory(data, hint)


def _buffer(state: Lowering, made: Object, declared: Document) -> None:
    if isinstance(declared.get("count"), str):
        return _buffer_of_answered_size(state, made, declared)
    if "of" in declared:
        return _sub_buffer(state, made, declared)
    if "offset" in declared:
        raise LoweringError("'offset' is for a sub-buffer, which names its parent with 'of'", "offset")
    if "type" not in declared:
        raise LoweringError("a buffer needs a 'type', such as float or uint4")
    made.element = TYPES[declared["type"]]
    data = _contents(state, made, declared, declared.get("count"))
    if "svm" in declared:
        return _svm_buffer(state, made, declared, data)
    flags, pointer = _host_side(state, made, declared, data)
    return state.call(
        "clCreateBuffer", state.context(), flags, made.size, pointer, Status(), result=made.name
    )


def _buffer_of_answered_size(state: Lowering, made: Object, declared: Document) -> None:
    if declared["count"] not in state.objects and made.name not in state.named_by["create"]:
        advice = f"for a query's answer, put a step 'create: {made.name}' after the query"
        raise LoweringError(
            f"'count' must be a whole number, not {describe_value(declared['count'])}; {advice}", "count"
        )
    size, flags = state.answer(declared["count"], "count"), _flags(declared)
    if (
        declared.get("type") not in ("char", "uchar")
        or declared.keys() - {"type", "count", "flags"}
        or "use_host_ptr" in flags
    ):
        raise LoweringError("an answer can only be the count of a plain uchar buffer with no data", "count")
    made.element = TYPES[declared["type"]]
    state.call("clCreateBuffer", state.context(), _mem_flags(flags), size, None, Status(), result=made.name)


def _svm_buffer(state: Lowering, made: Object, declared: Document, data: Data | None) -> None:
    made.svm = True
    (_allocate_usm if declared["svm"] in USM_ALLOCATORS else _allocate_svm)(state, made, declared)
    if data and declared["svm"] not in ("coarse", "usm_device"):
        state.ops.append(Store(made.value, data))
    elif data:
        source = state.constant_memory(data, f"{made.name}@data")
        arguments = state.first_queue().value, truth(True), made.value, source, data.size, 0, None, None
        state.call(function_for(made.usm, "clEnqueueSVMMemcpy"), *arguments)


def _allocate_svm(state: Lowering, made: Object, declared: Document) -> None:
    state.need(f"svm_{declared['svm']}")
    if "svm_atomics" in _flags(declared):
        state.need("svm_atomics")
    flags = _mem_flags(_flags(declared) + ["svm_fine_grain_buffer"] * (declared["svm"] == "fine"))
    state.call("clSVMAlloc", state.context(), flags, made.size, 0, result=made.name)


def _allocate_usm(state: Lowering, made: Object, declared: Document) -> None:
    made.usm = declared["svm"]
    if "flags" in declared:
        raise LoweringError("USM has no such flags; for its properties, allocate it with 'call'", "flags")
    state.need(made.usm)
    owners = (state.context(),) if made.usm == "usm_host" else (state.context(), _DEVICE)
    state.call(USM_ALLOCATORS[made.usm], *owners, None, made.size, 0, Status(), result=made.name)


def _sub_buffer(state: Lowering, made: Object, declared: Document) -> None:
    for key in ("data", "svm"):
        if key in declared:
            raise LoweringError(f"a sub-buffer shares its parent's memory, so it has no '{key}'", key)
    parent = state.find(declared["of"], ("cl_mem",), "of")
    made.element = TYPES[declared["type"]] if "type" in declared else parent.element
    origin = declared.get("offset", 0) * parent.element.size
    rest = max(0, (parent.size or 0) - origin) // made.element.size
    _contents(state, made, declared, declared.get("count", rest))
    if origin >= 2**64:
        raise LoweringError(f"{origin} bytes do not fit a size_t", "offset")
    region = Struct("cl_buffer_region", (origin, made.size))
    flags = _mem_flags(as_list(declared.get("flags", [])))  # none means the parent's
    arguments = parent.value, flags, constant("CL_BUFFER_CREATE_TYPE_REGION"), region, Status()
    state.call("clCreateSubBuffer", *arguments, result=made.name)


def _image(state: Lowering, made: Object, declared: Document) -> None:
    order, channel = prefixed("CL_", declared.get("order", "rgba")), prefixed("CL_", declared["channel"])
    size, layers = as_list(declared["size"]), [declared["layers"]] if "layers" in declared else []
    layout = pixel_layout(order.spelling, channel.spelling)
    if layout is None:
        raise LoweringError("clrepro does not know this format's layout; make the image with `call`", "order")
    if len(size + layers) > 3:
        raise LoweringError("there are no arrays of 3D images", "layers")
    width, height, depth = (*size, *layers, 1, 1)[:3]
    made.element = TYPES[layout[0]]
    made.image = Image((width, height, depth), layout[1], len(size) == len(layers), channel.spelling)
    scalar, made.element = made.element, pixel_type(declared, made.element, made.image.channels)
    data = _contents(
        state, made, declared, math.prod(made.image.extent) * made.image.channels // made.element.lanes
    )
    made.element = scalar
    flags, pointer = _host_side(state, made, declared, data)
    kind = constant(f"CL_MEM_OBJECT_IMAGE{len(size)}D{'_ARRAY' * len(layers)}")
    shape = Struct("cl_image_desc", (kind, *(*size, 0, 0)[:3], *(layers or [0]), 0, 0, 0, 0, None))
    state.need("images")
    arguments = flags, Struct("cl_image_format", (order, channel)), shape, pointer, Status()
    state.call("clCreateImage", state.context(), *arguments, result=made.name)


def _sampler(state: Lowering, made: Object, declared: Document) -> None:
    addressing = prefixed("CL_ADDRESS_", declared.get("addressing", "clamp_to_edge"))
    arguments = truth(declared.get("normalized", False)), addressing
    state.need("images")
    filtering = prefixed("CL_FILTER_", declared.get("filter", "nearest"))
    state.call("clCreateSampler", state.context(), *arguments, filtering, Status(), result=made.name)


def _host(state: Lowering, made: Object, declared: Document) -> None:
    made.element = TYPES[declared["type"]]
    data = _contents(state, made, declared, declared.get("count"))
    size = need_count((made.size or 0) // made.element.size, made.element) * made.element.size
    state.allocate(made.name, size, data)


# In the order of their making.
SECTIONS = (
    Section("host", ADDRESS, _host),
    Section("context", "cl_context", _context),
    Section("programs", "cl_program", _program),
    Section("queues", "cl_command_queue", _queue),
    Section("buffers", "cl_mem", _buffer),
    Section("images", "cl_mem", _image),
    Section("samplers", "cl_sampler", _sampler),
)


def declarations(document: Document, section: Section) -> Document:
    """Returns the section's objects by name, with the defaults filled in."""
    if document.get(section.key) is False:
        return {}
    declared = document.get(section.key) if document.get(section.key) is not True else None
    if section.key == "context":
        return {"context": declared or {}}
    if section.key == "queues" and not declared and document.get("context") is not False:
        return {"queue": {}}
    return {name: {} if options is None else options for name, options in (declared or {}).items()}


def place(section: Section, name: str) -> tuple[str, ...]:
    return (section.key,) if section.key == "context" else (section.key, name)


def make(state: Lowering, name: str) -> None:
    """Makes a declared object. Its faults are reported at its declaration, wherever it is made."""
    section, declared = state.declared[name]
    made, here, was_tainted = state.objects[name], state.where, state.tainted
    state.note_making(name)
    made.made, made.references, made.rounds = True, 1, state.rounds
    if made.broken:
        state.tainted = True
        return
    state.where = place(section, name)
    try:
        section.make(state, made, declared)
    except LoweringError as mistake:
        state.complain(str(mistake), *mistake.at)
        state.tainted = True
    finally:
        state.where = here
    made.broken = state.tainted and not was_tainted
