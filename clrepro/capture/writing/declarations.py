"""Writes the making of an object as a declaration and a `create` step, where that gives the same call back.

A few calls count as the same because OpenCL defines them so: a source in several strings and in one, a build
for all of a context's one device and for that device, and flags or properties left to their defaults.
"""

from clrepro.analysis.stream import Call, CLObject, Kernel, Memory, Place, Program
from clrepro.capture.analysis.binaries import program_of
from clrepro.capture.analysis.objects import CapturedCall
from clrepro.capture.writing.builder import SpecBuilder
from clrepro.opencl.constants import GROUPS, VALUES, constant_name
from clrepro.opencl.extensions import USM_ALLOCATORS
from clrepro.opencl.images import pixel_layout
from clrepro.spec.problems import Document

_QUEUE_FLAGS = {"out_of_order": 1, "profiling": 2}
_FROM_TYPE = {
    VALUES[f"CL_DEVICE_TYPE_{kind.upper()}"]: kind for kind in ("gpu", "cpu", "accelerator", "default", "all")
}


def creation(builder: SpecBuilder, call: CapturedCall) -> Document | None:
    """Declares the object that the call makes and returns its step, or None if only `call` fits."""
    made = call.result
    if made is None or call.code:
        return None
    if isinstance(made, Kernel):
        return _kernel(builder, made) if call.name == "clCreateKernel" else None
    if made is builder.context:
        return _context(builder, call, made)
    is_in_main_context = call.values.get("context") is builder.context or call.name == "clCreateSubBuffer"
    section, describe = _DECLARED.get(call.name, ("", None))
    declaration = (
        describe(builder, call, made) if describe and is_in_main_context and builder.context else None
    )
    if declaration is None:
        return None
    return {"create": builder.declare(section, made, declaration)}


def _is_omitted(call: Call) -> bool:
    return isinstance(call, CapturedCall) and call.omitted


def is_for_the_device(builder: SpecBuilder, call: Call, program: CLObject) -> bool:
    """Returns whether a call about a program is for the spec's own device alone."""
    devices = call.values["device_list"]
    if devices is None and call.values["num_devices"] == 0:
        devices = program.made_with("device_list") or (builder.context and builder.context.made_with("found"))
    elif call.values["num_devices"] != 1:
        return False
    return bool(devices) and len(devices) == 1 and builder.is_selected(devices[0])


def _context(builder: SpecBuilder, call: CapturedCall, made: CLObject) -> Document | None:
    properties, devices = call.values["properties"] or [], call.values.get("devices") or []
    if call.values["user_data"] and not call.values["pfn_notify"]:
        return None
    if properties and not (
        len(properties) == 2 and isinstance(properties[1], CLObject) and builder.is_selected(properties[1])
    ):
        return None
    if call.values.get("device_type") in _FROM_TYPE:
        builder.declared_context = {"from_type": _FROM_TYPE[call.values["device_type"]]}
    elif len(devices) == 1 and builder.is_selected(devices[0]):
        builder.declared_context = True
    else:
        return None
    return {"create": builder.define(made)}


def _kernel(builder: SpecBuilder, made: Kernel) -> Document | None:
    """Returns the step that makes the one kernel object which a spec implies for each function."""
    if (
        made.program is None
        or made.is_used_after_release
        or made.was_retained
        or made in builder.explicit_kernels
        or not made.function.isidentifier()
    ):
        return None
    full = f"{builder.name(made.program)}.{made.function}"
    name = made.function if builder.counts["cl_program"] == 1 else full
    if name in builder.implied_kernels or name in ("context", "device", "platform"):
        return None
    builder.implied_kernels.add(name)
    made.name = name
    return {"create": full}


def _program(builder: SpecBuilder, call: CapturedCall, made: CLObject) -> Document | None:
    builds = made.builds if isinstance(made, Program) else []
    if not builds or builds[0].name != "clBuildProgram" or _is_omitted(builds[0]):
        return None
    if not is_for_the_device(builder, builds[0], made) or (builds[0].values["user_data"] and builds[0].code):
        return None
    stem, file = made.hint.removesuffix("_program") or "main", builder.payloads.file
    source, options = builder.portable_build(builds[0])
    declaration: Document
    if call.values.get("il"):
        declaration = {"il": file(call.values["il"], "programs", stem, ".spv")}
    elif source:
        declaration = {"source": file(source, "programs", stem, ".cl")}
    elif all(call.values.get("binaries") or [None]) and is_for_the_device(builder, call, made):
        if call.recipe and (call.recipe.link or call.recipe.builds[0].name != "clBuildProgram"):
            return None
        path = file(call.values["binaries"][0], "programs", stem, ".bin")
        declaration = {"binary": {builder.device.name: path}}
        if call.recipe:
            part = recipe_part(builder, call.recipe.builds[0], stem)
            source_options = part.pop("options", "")
            declaration |= part | ({"source_options": source_options} if source_options != options else {})
        else:
            builder.caveats.add("binaries", stem)
    else:
        return None
    if options or builds[0].values["options"] is not None:
        declaration["options"] = options
    return declaration


def recipe_part(builder: SpecBuilder, build: Call, stem: str) -> Document:
    """Writes the files of a build that led to a binary, and returns the keys that repeat that build."""
    file, program = builder.payloads.file, program_of(build)
    source, options = builder.portable_build(build)
    part: Document = (
        {"source": file(source, "programs", stem, ".cl")}
        if source
        else {"il": file(program.made_with("il"), "programs", stem, ".spv")}
    )
    given = build.values.get("header_include_names") or (), build.values.get("input_headers") or ()
    headers = {
        name.decode(errors="replace"): file(header.text, "programs", "header", ".h")
        for name, header in zip(*given, strict=False)
    }
    return part | ({"options": options} if options else {}) | ({"headers": headers} if headers else {})


def _queue(builder: SpecBuilder, call: CapturedCall, _: CLObject) -> Document | None:
    flags, with_properties = call.values["properties"] or 0, call.name == "clCreateCommandQueueWithProperties"
    if isinstance(flags, list):
        flags = flags[1] if flags[0] == VALUES["CL_QUEUE_PROPERTIES"] and len(flags) == 2 else -1
    if not builder.is_selected(call.values["device"]) or flags & ~3:
        return None
    switches = {key: True for key, bit in _QUEUE_FLAGS.items() if flags & bit}
    return switches | ({"with_properties": True} if with_properties else {})


def _contents(
    builder: SpecBuilder, call: CapturedCall, made: Memory, declaration: Document, count: bool = True
) -> Document | None:
    """Adds the flags and the data."""
    names = {VALUES[name]: name.removeprefix("CL_MEM_").lower() for name in GROUPS["cl_mem_flags"]}
    flags = [names.get(1 << bit) for bit in range(64) if made.flags >> bit & 1]
    host = call.values.get("host_ptr")
    if None in flags or isinstance(host, Place) or (host and not call.data) or not made.size:
        return None
    element = builder.elements[made] = builder.element(made, made.size, data=call.data)
    if count:
        made.element = made.element or (element if call.data else None)
        declaration = {"type": element.name, "count": made.size // element.size} | declaration
    implied = ("copy_host_ptr", "svm_fine_grain_buffer", "" if made.within else "read_write")
    if flags := [flag for flag in flags if flag not in implied]:
        declaration["flags"] = flags
    if call.data:
        declaration["data"] = builder.payloads.data(call.data, element, made.hint or "buffer")
    return declaration


def _buffer(builder: SpecBuilder, call: CapturedCall, made: CLObject) -> Document | None:
    assert isinstance(made, Memory)
    if made.usm:
        is_own = made.usm == "usm_host" or builder.is_selected(call.values["device"])
        is_plain = is_own and not (call.values["alignment"] or call.values["properties"])
        return _contents(builder, call, made, {"svm": made.usm}) if is_plain else None
    if made.is_svm:
        grain = "fine" if made.flags & VALUES["CL_MEM_SVM_FINE_GRAIN_BUFFER"] else "coarse"
        return None if call.values["alignment"] else _contents(builder, call, made, {"svm": grain})
    if call.name != "clCreateSubBuffer":
        return _contents(builder, call, made, {})
    if made.within is None or made.within.memory.name not in builder.declared["buffers"]:
        return None
    offset, rest = divmod(made.within.offset, builder.elements[made.within.memory].size)
    return None if rest else _contents(builder, call, made, {"of": made.within.memory.name, "offset": offset})


def _image(builder: SpecBuilder, call: CapturedCall, made: CLObject) -> Document | None:
    shape, codes = call.values["image_desc"], call.values["image_format"]
    if not (shape and codes and isinstance(made, Memory) and made.extent):
        return None
    order = constant_name("cl_channel_order", codes["image_channel_order"])
    channel = constant_name("cl_channel_type", codes["image_channel_data_type"])
    kind = constant_name("cl_mem_object_type", shape["image_type"])
    plain = not any(
        shape[key]
        for key in ("image_row_pitch", "image_slice_pitch", "num_mip_levels", "num_samples", "buffer")
    )
    if not (plain and "IMAGE" in kind and pixel_layout(order, channel)):
        return None
    sizes = (
        {"size": list(made.extent[:-1]), "layers": made.extent[-1]}
        if "ARRAY" in kind
        else {"size": list(made.extent)}
    )
    declaration = {**sizes, "order": order[3:].lower(), "channel": channel[3:].lower()}
    return _contents(builder, call, made, declaration, count=False)


def _sampler(_: SpecBuilder, call: CapturedCall, made: CLObject) -> Document | None:
    addressing = constant_name("cl_addressing_mode", call.values["addressing_mode"]).removeprefix(
        "CL_ADDRESS_"
    )
    filtering = constant_name("cl_filter_mode", call.values["filter_mode"]).removeprefix("CL_FILTER_")
    if not (addressing and filtering):
        return None
    normalized = bool(call.values["normalized_coords"])
    return {"normalized": normalized, "addressing": addressing.lower(), "filter": filtering.lower()}


_DECLARED = {
    "clCreateProgramWithSource": ("programs", _program),
    "clCreateProgramWithBinary": ("programs", _program),
    "clCreateProgramWithIL": ("programs", _program),
    "clCreateCommandQueue": ("queues", _queue),
    "clCreateCommandQueueWithProperties": ("queues", _queue),
    "clCreateBuffer": ("buffers", _buffer),
    "clCreateSubBuffer": ("buffers", _buffer),
    **dict.fromkeys(("clSVMAlloc", *USM_ALLOCATORS.values()), ("buffers", _buffer)),
    "clCreateImage": ("images", _image),
    "clCreateSampler": ("samplers", _sampler),
}
