"""The failures of a captured spec that show what a device lacks, and so are no fault of its driver."""

from collections.abc import Iterator
from typing import NamedTuple

from clrepro.machine.likeness import Likeness
from clrepro.opencl.constants import VALUES, constant_name
from clrepro.opencl.functions import BUILDS, LAUNCHES, Action, names_with
from clrepro.opencl.types import STRUCTS
from clrepro.plan.constants import known_value
from clrepro.plan.ops import Call, Plan, Struct, Variable, arguments_of, walk
from clrepro.results.verdict import Symptom
from clrepro.spec.problems import Document

_LACKS = "the device lacks something that the capture needs: "
_BINARY_REFUSED = (
    "the binary of program '{program}' was made by driver {driver}, and another version need not load it; "
    "to get its source, capture again with --cold"
)
_IMAGE_COMMANDS = ["clEnqueueReadImage", "clEnqueueWriteImage", "clEnqueueFillImage", "clEnqueueMapImage"]
_IMAGE_CREATIONS = ["clCreateImage", "clCreateImage2D", "clCreateImage3D", "clCreateImageWithProperties"]
# PoCL answers CL_INVALID_OPERATION for any image that it cannot make.
_FORMAT_ERRORS = [
    "CL_IMAGE_FORMAT_NOT_SUPPORTED",
    "CL_INVALID_IMAGE_FORMAT_DESCRIPTOR",
    "CL_INVALID_OPERATION",
]
_LEAST_IMAGE_LIMIT = 2048  # pixels that every device allows in each dimension
# Every device with images has these channel types in CL_RGBA, for 2D images, and CL_UNORM_INT8 in CL_BGRA.
_MANDATORY_CHANNELS = ("UNORM_INT8", "UNORM_INT16", "HALF_FLOAT", "FLOAT")
_MANDATORY_FORMATS = {
    ("CL_BGRA", "CL_UNORM_INT8"),
    *(("CL_RGBA", f"CL_{channel}") for channel in _MANDATORY_CHANNELS),
    *(("CL_RGBA", f"CL_{sign}SIGNED_INT{bits}") for sign in ("", "UN") for bits in (8, 16, 32)),
}
# What is lacking, the calls that may say so (any if there are none), and their errors.
# CL_OUT_OF_RESOURCES from a wait or a read is not here: that is how some drivers report a faulting kernel.
_LIMITS: list[tuple[str, list[str], str]] = [
    (
        "work-groups of this size for this kernel",
        sorted(LAUNCHES),
        "INVALID_WORK_GROUP_SIZE INVALID_WORK_ITEM_SIZE",
    ),
    ("registers or local memory for this launch", sorted(LAUNCHES), "OUT_OF_RESOURCES"),
    ("a range of this size", sorted(LAUNCHES), "INVALID_GLOBAL_WORK_SIZE"),
    ("allocations of this size", ["clCreateBuffer", "clCreateBufferWithProperties"], "INVALID_BUFFER_SIZE"),
    ("shared virtual memory of this size or alignment", ["clSVMAlloc"], "RETURNED_NULL"),
    ("pipes of this size", ["clCreatePipe"], "INVALID_PIPE_SIZE"),
    ("free memory", [], "MEM_OBJECT_ALLOCATION_FAILURE OUT_OF_HOST_MEMORY"),
    ("resources for this object", sorted(names_with(Action.CREATE)), "OUT_OF_RESOURCES"),
    ("sub-buffers at this alignment", [], "MISALIGNED_SUB_BUFFER_OFFSET"),
    ("images of this size", [], "INVALID_IMAGE_SIZE"),
    ("this use of an image format", [*sorted(LAUNCHES), *_IMAGE_COMMANDS], "IMAGE_FORMAT_NOT_SUPPORTED"),
    ("queues with these properties", [], "INVALID_QUEUE_PROPERTIES"),
    ("a property that this call asks for", [], "INVALID_PROPERTY"),
    (
        "this partition into sub-devices",
        ["clCreateSubDevices"],
        "DEVICE_PARTITION_FAILED INVALID_DEVICE_PARTITION_COUNT INVALID_VALUE",
    ),
    ("this built-in kernel", ["clCreateProgramWithBuiltInKernels"], "INVALID_VALUE"),
    ("a compiler or a linker", [], "COMPILER_NOT_AVAILABLE LINKER_NOT_AVAILABLE"),
]
# How NVIDIA's, AMD's and Intel's compilers say that a kernel's arrays do not fit.
_FULL_MEMORY_MESSAGES = [
    "uses too much shared data",
    "uses too much global constant data",
    "local memory limit exceeded",
    "error: local memory (",
    "Total size of shared local memory",
]


class Refusal(NamedTuple):
    """A failure that makes an attempt `skipped`."""

    reason: str
    signature: Document  # as under `observed`
    positions: tuple[int, ...] = ()  # if there are any, the failing operation must be one of them
    overrules_observed: bool = False  # it holds even for the failure that `observed` describes


def allowed_refusals(document: Document, plan: Plan, likeness: Likeness) -> Iterator[Refusal]:
    """Yields the refusals that a device of that likeness may meet a captured spec with."""
    captured_on = document["captured_on"]
    if likeness < Likeness.DRIVER and plan.binaries:
        yield from _binary_refusals(plan, captured_on["driver"])
    for reliance in captured_on.get("relies_on", ()):
        if likeness < Likeness[reliance.get("of", "platform").upper()]:
            signature = {key: value for key, value in reliance.items() if key not in ("feature", "of")}
            yield Refusal(_LACKS + reliance["feature"], signature, overrules_observed=True)
    yield from _image_refusals(plan)
    yield from _device_refusals(plan)
    for lack, calls, errors in _LIMITS:
        codes = [error if error == "RETURNED_NULL" else f"CL_{error}" for error in errors.split()]
        yield Refusal(_LACKS + lack, {"error": codes} | ({"call": calls} if calls else {}))
    if likeness < Likeness.DEVICE:
        signature = {"symptom": Symptom.BUILD_FAILURE.value, "message": _FULL_MEMORY_MESSAGES}
        yield Refusal(_LACKS + "local or constant memory for a kernel's arrays", signature)


def _calls(plan: Plan) -> Iterator[tuple[int, Call]]:
    return ((position, op) for position, (_, op) in enumerate(walk(plan.steps)) if isinstance(op, Call))


def _binary_refusals(plan: Plan, driver: str) -> Iterator[Refusal]:
    """Yields, for each binary, the failures of the calls that load it."""
    positions: dict[str, list[int]] = {name: [] for name, _ in plan.binaries}
    loaded: set[str] = set()  # a name may pass to a program with source
    for position, call in _calls(plan):
        if call.function == "clCreateProgramWithBinary" and call.result in positions:
            positions[call.result].append(position)
            loaded.add(call.result)
        elif call.result in loaded:
            loaded.remove(call.result)
        elif call.function in BUILDS:
            program = arguments_of(call).get("program")
            if isinstance(program, Variable) and program.name in loaded:
                positions[program.name].append(position)
    for name, places in positions.items():
        reason = _BINARY_REFUSED.format(program=name, driver=driver)
        errors = {"symptom": [Symptom.ERROR.value, Symptom.BUILD_FAILURE.value]}
        yield Refusal(reason, errors, tuple(places), overrules_observed=True)
        yield Refusal(reason, {"symptom": Symptom.CRASH.value}, tuple(places))


def _device_refusals(plan: Plan) -> Iterator[Refusal]:
    """Yields the lack of a type of device. The spec's own device was found, so a list of all has one."""
    positions = tuple(
        position
        for position, call in _calls(plan)
        if (kind := arguments_of(call).get("device_type")) is not None
        and not (call.function == "clGetDeviceIDs" and known_value(kind) == VALUES["CL_DEVICE_TYPE_ALL"])
    )
    lack = _LACKS + "an available device of this type"
    yield from [Refusal(lack, {"error": ["CL_DEVICE_NOT_FOUND"]}, positions)] if positions else []
    yield Refusal(lack, {"error": ["CL_DEVICE_NOT_AVAILABLE"]})


def _image_refusals(plan: Plan) -> Iterator[Refusal]:
    """Yields the refusal of each image whose format or size OpenCL leaves optional."""
    positions: dict[str, list[int]] = {}
    for position, call in _calls(plan):
        if call.function in _IMAGE_CREATIONS and (lack := _optional_part_of_image(call)):
            positions.setdefault(lack, []).append(position)
    for lack, places in positions.items():
        yield Refusal(_LACKS + lack, {"error": _FORMAT_ERRORS}, tuple(places))


def _optional_part_of_image(call: Call) -> str:
    """Returns what a device may lack for the image that the call makes, or an empty text."""
    arguments = arguments_of(call)
    for struct in [value for value in arguments.values() if isinstance(value, Struct)]:
        arguments |= dict(zip(STRUCTS[struct.ctype], struct.fields, strict=True))

    def number(name: str) -> int:
        return known_value(arguments.get(f"image_{name}")) or 0

    order = constant_name("cl_channel_order", number("channel_order")) or hex(number("channel_order"))
    channel = constant_name("cl_channel_type", number("channel_data_type")) or hex(
        number("channel_data_type")
    )
    longest = max(map(number, ("width", "height", "depth", "array_size")))
    lacks = []
    if (order, channel) not in _MANDATORY_FORMATS or number("depth") > 1:
        lacks.append(f"the image format {order} with {channel}")
    if longest > _LEAST_IMAGE_LIMIT:
        lacks.append(f"images with a side of {longest}")
    return ", or ".join(lacks)
