"""Generates the layer's entry points, and its description of each function, from the function table."""

import struct
from enum import Enum

from clrepro.machine.switches import RECORDED_SWITCHES
from clrepro.opencl.functions import Action, Function, Parameter, Role, all_functions
from clrepro.opencl.types import HANDLES, PROPERTY_LISTS, STRUCTS, scalar_name, struct_code

ArgumentEncoding = Enum(
    "ArgumentEncoding", "AS_IS LIST TEXT TEXTS PROPERTIES WRITTEN OFFERED STATUS"
)  # as in layer.h

# Host memory and SVM: the journal has their addresses, and the layer's roles see to their contents.
_ADDRESS_ROLES = (Role.SOURCE, Role.TARGET, Role.MAPPED, Role.MAPPING, Role.HOST_MEMORY)
_OPAQUE_SIZES = {Role.FILL_COLOR: 16, Role.BUFFER_REGION: 16}
# The layer's `enum role`, where a function's action alone decides it.
_LAYER_ROLES = {
    Action.WRITE: "SENDS",
    Action.READ: "RECEIVES",
    Action.MAP: "MAPS",
    Action.UNMAP: "UNMAPS",
    Action.FREE: "FREES_SVM",
    Action.FINISH: "WAITS",
    Action.WAIT: "WAITS",
    Action.BUILD: "BUILDS",
    Action.SET_CALLBACK: "SETS_CALLBACK",
    Action.LOOK_UP: "FINDS_EXTENSION",
    Action.FILL: "FILLS",
    Action.LAUNCH: "LAUNCHES",
    Action.RUN_RECORDED: "LAUNCHES",
    Action.RECORD: "RECORDS",
}
_LAYER_ROLES_BY_NAME = {
    **dict.fromkeys(("clSVMAlloc", "clDeviceMemAllocINTEL"), "ALLOCATES_SVM"),
    **dict.fromkeys(("clHostMemAllocINTEL", "clSharedMemAllocINTEL"), "ALLOCATES_HOST_USM"),
    **dict.fromkeys(("clSVMFree", "clMemFreeINTEL", "clMemBlockingFreeINTEL"), "FREES_SVM"),
    **dict.fromkeys(("clEnqueueSVMMemcpy", "clEnqueueMemcpyINTEL"), "COPIES_SVM"),
    **dict.fromkeys(("clSetKernelArgSVMPointer", "clSetKernelArgMemPointerINTEL"), "SETS_ADDRESS"),
    **dict.fromkeys(("clCreateKernel", "clCloneKernel", "clCreateCommandBufferKHR"), "MAKES_USER"),
    "clGetEventInfo": "POLLS",
    "clGetEventProfilingInfo": "POLLS",
    "clGetProgramInfo": "QUERIES_PROGRAM",
    "clGetDeviceIDs": "LISTS_DEVICES",
    "clCreateKernelsInProgram": "CREATES_KERNELS",
}
_LAYER_FIELDS = {  # its `enum field`
    Role.SIZE: "BYTES",
    Role.MEMORY_FLAGS: "FLAGS",
    Role.MAP_FLAGS: "FLAGS",
    Role.BLOCKING: "BLOCKING",
    Role.EVENT: "EVENT",
    Role.IMAGE_SHAPE: "DESCRIPTION",
    Role.HOST_ORIGIN: "ORIGIN",
    Role.REGION: "REGION",
    Role.WIDTH: "WIDTH",
    Role.HEIGHT: "HEIGHT",
    Role.DEPTH: "DEPTH",
    Role.ROW_PITCH: "ROW_PITCH",
    Role.SLICE_PITCH: "SLICE_PITCH",
}
_LAYER_FIELDS_BY_TYPE = {"cl_kernel": "KERNEL", "cl_command_buffer_khr": "RECORDING"}
# The symbol versions under which loaders export extension functions, where that is not 1.0.
_SYMBOL_VERSIONS = {
    **dict.fromkeys(("clCreateSubDevicesEXT", "clRetainDeviceEXT", "clReleaseDeviceEXT"), "1.1"),
    "clCreateEventFromGLsyncKHR": "1.1",
    "clCreateFromGLTexture": "1.2",
    "clGetKernelSubGroupInfoKHR": "2.0",
}
_ROUTES = ("{}", "first_{}", "second_{}")  # the stand-in's own exports, and a layer for each of two loaders


def argument_encoding(owner: Function, parameter: Parameter) -> ArgumentEncoding:
    """Returns how the journal holds an argument."""
    role, element = parameter.role, parameter.element
    is_address = parameter.ctype == "void*" and (
        role in _ADDRESS_ROLES or role in (Role.SUBJECT, Role.ADDRESS)
    )
    if not parameter.is_pointer or is_address:
        return ArgumentEncoding.AS_IS
    if role is Role.STATUS:
        return ArgumentEncoding.STATUS
    if not parameter.const and role is not Role.TARGET:
        is_made = element in HANDLES or role is Role.SYNC_POINT
        return ArgumentEncoding.WRITTEN if is_made else ArgumentEncoding.OFFERED
    if element in PROPERTY_LISTS:
        return ArgumentEncoding.PROPERTIES
    if element in ("char*", "unsigned char*"):
        return ArgumentEncoding.TEXTS
    return ArgumentEncoding.TEXT if element == "char" else ArgumentEncoding.LIST


def element_code(parameter: Parameter) -> str:
    """Returns the layout of one element of a list, for `struct`."""
    if parameter.element in STRUCTS:
        return "@" + "".join(map(struct_code, STRUCTS[parameter.element].values()))
    return struct_code(parameter.element)


def _description(owner: Function, parameter: Parameter) -> str:
    encoding, length = argument_encoding(owner, parameter), parameter.length or "1"
    count = owner.position(length)
    if encoding is ArgumentEncoding.TEXTS:
        size = owner.position("lengths") or 0
    elif encoding is ArgumentEncoding.PROPERTIES:
        size = 1 if parameter.element == "cl_device_partition_property" else 2
    elif parameter.element == "void":
        size = _OPAQUE_SIZES.get(parameter.role, 1) if parameter.role else 1
    else:
        size = struct.calcsize(element_code(parameter)) * (int(length) if count is None else 1)
    return f"{{{encoding.name}, {size}, {-1 if count is None else count}}}"


def _layer_role(owner: Function) -> str:
    if Role.HOST_MEMORY in owner.by_role:
        return "CREATES_IMAGE" if Role.IMAGE_FORMAT in owner.by_role else "SENDS"
    if owner.returns == "cl_context":
        return "CREATES_CONTEXT"
    return _LAYER_ROLES_BY_NAME.get(owner.name) or _LAYER_ROLES.get(owner.action, "PLAIN")


def _fields(owner: Function) -> str:
    """Returns the positions, counted from 1, of the arguments that the layer's roles look for."""
    fields: dict[str, int] = {}
    for at, parameter in enumerate(owner.parameters, 1):
        if parameter.role in _ADDRESS_ROLES and parameter.ctype == "void*":
            fields["SOURCE" if "POINTER" in fields else "POINTER"] = at
        elif parameter.ctype in _LAYER_FIELDS_BY_TYPE:
            fields[_LAYER_FIELDS_BY_TYPE[parameter.ctype]] = at
        elif parameter.role in _LAYER_FIELDS:
            fields[_LAYER_FIELDS[parameter.role]] = at
        elif parameter.name in ("image", "event"):
            fields[parameter.name.upper()] = at
    for at, parameter in enumerate(owner.parameters, 1):
        if parameter.length and argument_encoding(owner, parameter) is ArgumentEncoding.WRITTEN:
            fields["FOUND"] = at + 1
    return ", ".join(f"[{field}] = {at}" for field, at in fields.items()) or "0"


def _entry_points(name: str, types: list[str], enter: str) -> list[str]:
    declared = ", ".join(f"{ctype} a{at}" for at, ctype in enumerate(types)) or "void"
    words = ", ".join(f"a{at}" for at in range(len(types))) or "0"
    return [
        f"{'static' if route else 'EXPORT'} word {spelling.format(name)}({declared}) "
        f"{{ return {enter}, {route}, (word[MOST_ARGUMENTS]){{{words}}}); }}"
        for route, spelling in enumerate(_ROUTES)
    ]


def _about(called: Function, number: int, slot: str) -> str:
    """Returns the definition of the function's `struct function`."""
    described = ", ".join(_description(called, parameter) for parameter in called.parameters) or "{0}"
    return (
        f'static const struct function about_{called.name} = {{"{called.name}", {number}, {slot}, '
        f"{_layer_role(called)}, {int(called.returns == 'cl_int')}, {len(called.parameters)}, "
        f"{{{described}}}, {{{_fields(called)}}}}};"
    )


def _extension_entry(called: Function) -> str:
    """Returns the function's `struct extension_function`."""
    widths = [scalar_name(parameter.ctype) for parameter in called.parameters]
    narrow = sum(1 << at for at, width in enumerate(widths) if width != "ulong")
    added = called.added_parameter
    revised = f"{called.parameters.index(added) + 1}, {added.since}" if added else "0, 0"
    return f'{{&about_{called.name}, "{called.extension}", {narrow}, {revised}}}, '


def wrappers_source() -> str:
    """Returns C that describes each function, with entry points for those that a dispatch table holds."""
    lines, slots, looked_up = ['#include "layer.h"'], {}, ""
    for number, called in enumerate(all_functions()):
        if called.dispatch_slot is None:
            if called.returns:
                lines.append(_about(called, number, "SLOTS"))
                looked_up += _extension_entry(called)
            continue
        name, slots[called.slot] = called.name, called.name
        if not called.returns:  # without a prototype, only its use is noted
            lines += _entry_points(name, ["word"] * 8, f'enter_foreign("{name}", {called.slot}')
            continue
        lines.append(_about(called, number, str(called.slot)))
        types = [
            "word" if scalar_name(parameter.ctype) == "ulong" else "uint32_t"
            for parameter in called.parameters
        ]
        lines += _entry_points(name, types, f"enter(&about_{name}")

    def table(spelling: str) -> str:
        return "{" + ", ".join(f"[{slot}] = {spelling.format(name)}" for slot, name in slots.items()) + "}"

    layers = ", ".join(table("(void *)" + spelling) for spelling in _ROUTES[1:])
    noted = RECORDED_SWITCHES - {"OPENCL_LAYERS"}  # which capture itself sets
    switches = "".join(f'"{name}", ' for name in sorted(noted))
    lines.append(f"void *const layer_tables[ROUTES - 1][SLOTS] = {{{layers}}};")
    lines.append("const char *const slot_names[SLOTS] = " + table('"{}"') + ";")
    lines.append(f"const struct extension_function extension_functions[] = {{{looked_up}{{0}}}};")
    lines.append(f"const char *const driver_switches[] = {{{switches}0}};")
    return "\n".join(lines) + "\n"


def version_script() -> str:
    """Returns the symbol versions of a Linux loader, which applications that were linked to one ask for."""
    versions: dict[str, list[str]] = {}
    for called in all_functions():
        if called.dispatch_slot is not None:
            version = _SYMBOL_VERSIONS.get(called.name) or "{}.{}".format(*called.since)
            versions.setdefault(version, []).append(called.name)
    return "".join(f"OPENCL_{version} {{ {'; '.join(names)}; }};\n" for version, names in versions.items())
