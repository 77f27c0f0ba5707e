"""Joins the hand-written runtime and OpenCL's declarations into the one header beside repro.c."""

import re
from pathlib import Path

from clrepro.data.types import TYPES
from clrepro.export.c_text import string, wrapped
from clrepro.export.constants import constant_definitions, enum_definitions
from clrepro.machine.privacy import PRIVATE_KEY
from clrepro.opencl.constants import ANSWERS, GROUPS, VALUES
from clrepro.opencl.extensions import EXTENSION_ABILITIES
from clrepro.opencl.functions import Function, Parameter, core_function_names, function, function_names
from clrepro.opencl.types import HANDLES, STRUCTS, scalar_name

RUNTIME = Path(__file__).with_name("runtime")
# These answer with handles, or with what changes from moment to moment.
_UNRECORDED_QUERIES = ("CL_DEVICE_PLATFORM", "CL_DEVICE_PARENT_DEVICE", "CL_DEVICE_REFERENCE_COUNT")
_ANSWERS_OF_EXTENSIONS = ("_MEM_CAPABILITIES_INTEL", "_COMMAND_BUFFER_")  # no part of a machine record


def header() -> str:
    """Returns the text of repro.h, which is the same for every spec."""
    parts = {path.name: path.read_text("ascii") for path in RUNTIME.glob("*.h")}
    used_names = set(re.findall(r"\bREPRO_(\w+)", "".join(parts.values())))
    generated = {
        "opencl.h": _declarations(),
        "extension_calls.h": _extension_calls(),
        "tables.h": _tables(),
        "constants.h": _constants(used_names),
    }
    parts |= {name: "\n".join(lines) + "\n" for name, lines in generated.items()}
    return re.sub(r'(?m)^#include "(.*)"\n', lambda include: parts[include[1]], parts["repro.h"])


def _constants(used_names: set[str]) -> list[str]:
    definitions = [
        " \\\n".join(wrapped(f"#define REPRO_{name}{definition}"))
        for name, definition in constant_definitions().items()
        if name in used_names
    ]
    enums = [part for line in enum_definitions() for part in wrapped(line)]
    return [
        "/* ---- clrepro's own names, limits, messages and privacy rules ---- */",
        "",
        *enums,
        "",
        *definitions,
    ]


def _declarations() -> list[str]:
    functions = [function(name) for name in function_names()]
    lines = ["/* ---- OpenCL, so that no SDK is needed ---- */", ""]
    for name, element in TYPES.items():
        if element.lanes == 1:
            plain = f"{'u' * (name[0] in 'uh')}int{8 * element.size}_t"
            lines.append(f"typedef {name if element.code in 'fd' else plain} cl_{name};")
    lines += [f"typedef struct _{name} *{name};" for name in HANDLES]
    used_types = {parameter.ctype for row in functions for parameter in row.parameters} | {*ANSWERS.values()}
    used_types |= {kind for members in STRUCTS.values() for kind in members.values()}
    for name in sorted(
        {name.rstrip("*[]") for name in used_types if name.startswith("cl_")} - {*HANDLES, *STRUCTS}
    ):
        if name[3:] not in TYPES:
            lines.append(f"typedef cl_{scalar_name(name)} {name};")
    for name, members in STRUCTS.items():
        lines += [
            "typedef struct {",
            *(f"    {kind} {member};" for member, kind in members.items()),
            f"}} {name};",
        ]
    lines += ["", *(f"#define {name} {_constant_value(value)}" for name, value in VALUES.items()), ""]
    lines += [
        "#ifdef REPRO_LOAD_OPENCL",
        "#define REPRO_API(returns, name) REPRO_GLOBAL returns (*name)",
        "#else",
    ]
    lines += ["#define REPRO_API(returns, name) returns name", "#endif"]
    return lines + [part for row in functions if not row.extension for part in wrapped(_prototype(row))]


def _constant_value(value: int) -> str:
    return f"({value})" if value < 0 else f"{value:#x}"


def _prototype(row: Function) -> str:
    return f"REPRO_API({row.returns}, {row.name})({_parameter_list(row)});"


def _parameter_list(row: Function, without: Parameter | None = None) -> str:
    parameters = [
        f"{'const ' * parameter.const}{parameter.ctype.replace('callback', 'void*')} {parameter.name}"
        for parameter in row.parameters
        if parameter is not without
    ]
    return ", ".join(parameters) or "void"


def _extension_calls() -> list[str]:
    """Returns a function for each extension function, which looks the driver's up at its first call."""
    lines = []
    for row in (row for row in map(function, function_names()) if row.extension):
        lines += [
            "",
            f"static inline {row.returns} {row.name}({_parameter_list(row)})",
            "{",
            f'    static repro_extension_function found = {{"{row.name}", "{row.extension}", 0, NULL}};',
            "    repro_look_up(&found);",
        ]
        if added := row.added_parameter:
            lines += [f"    if (repro_is_older(&found, {added.since:#x}, {added.name}))"]
            lines += [f"        return {_call_through_address(row, added)};"]
        lines += [f"    return {_call_through_address(row)};", "}"]
    return [part for line in lines for part in wrapped(line)]


def _call_through_address(row: Function, without: Parameter | None = None) -> str:
    arguments = ", ".join(parameter.name for parameter in row.parameters if parameter is not without)
    return f"(({row.returns} (*)({_parameter_list(row, without)}))found.address)({arguments})"


def _tables() -> list[str]:
    functions = [function(name) for name in core_function_names()]
    queries = [
        name
        for name in GROUPS["cl_platform_info"] + GROUPS["cl_device_info"]
        if name not in _UNRECORDED_QUERIES and not PRIVATE_KEY.fullmatch(name)
        if not any(part in name for part in _ANSWERS_OF_EXTENSIONS)
    ]
    lists = {
        "FUNCTIONS": [
            f"X({row.name}, {row.slot}, {row.since[0]}, {row.since[1]}, {int(not row.may_be_null)})"
            for row in functions
        ],
        "EXTENSION_ABILITIES": [
            f'X("{ability}", "{extension}", {query}, {bits})'
            for ability, extension, query, bits in EXTENSION_ABILITIES
        ],
        "ERRORS": [f"X({name})" for name in GROUPS["error"]],
        "QUERIES": [f"X({name}, {string(_answer_type(ANSWERS[name]))})" for name in queries],
    }
    lines = [
        "/* ---- Functions (with dispatch slot, version, and whether required), codes and queries ---- */",
        "",
        f"#define REPRO_FUNCTION_COUNT {len(functions)}",
    ]
    for name, items in lists.items():
        lines += ["", " \\\n    ".join([f"#define REPRO_{name}(X)", *items])]
    return lines


def _answer_type(ctype: str) -> str:
    if ctype == "cl_uchar[]":  # the only bytes that a platform or device answers with
        return "cl_name_version"
    return ctype if ctype == "text" else scalar_name(ctype.removesuffix("[]")) + "[]" * ctype.endswith("[]")
