"""Joins the hand-written runtime and OpenCL's declarations into the one header beside repro.c."""

import re
from pathlib import Path

from clrepro.data.types import TYPES
from clrepro.export.c_text import string, wrapped
from clrepro.machine.switches import DRIVER_SWITCHES
from clrepro.opencl.constants import ANSWERS, GROUPS, VALUES
from clrepro.opencl.functions import Function, function, function_names
from clrepro.opencl.types import HANDLES, STRUCTS, scalar_name

RUNTIME = Path(__file__).with_name("runtime")
# Handles, and what changes from moment to moment.
_NOT_FACTS = ("CL_DEVICE_PLATFORM", "CL_DEVICE_PARENT_DEVICE", "CL_DEVICE_REFERENCE_COUNT")


def header() -> str:
    """The same for every spec."""
    generated = {"opencl.h": _declarations(), "tables.h": _tables()}

    def content(found: re.Match[str]) -> str:
        lines = generated.get(found[1])
        return "\n".join(lines) + "\n" if lines else (RUNTIME / found[1]).read_text("ascii")

    return re.sub(r'(?m)^#include "(.*)"\n', content, (RUNTIME / "repro.h").read_text("ascii"))


def _declarations() -> list[str]:
    functions = [function(name) for name in function_names()]
    lines = ["/* ---- OpenCL 3.0, so that no SDK is needed ---- */", ""]
    for name, element in TYPES.items():
        if element.lanes == 1:
            plain = f"{'u' * (name[0] in 'uh')}int{8 * element.size}_t"
            lines.append(f"typedef {name if element.code in 'fd' else plain} cl_{name};")
    lines += [f"typedef struct _{name} *{name};" for name in HANDLES]
    named = {each.ctype for called in functions for each in called.parameters} | {*ANSWERS.values()}
    named |= {kind for members in STRUCTS.values() for kind in members.values()}
    for name in sorted(
        {name.rstrip("*[]") for name in named if name.startswith("cl_")} - {*HANDLES, *STRUCTS}
    ):
        if name[3:] not in TYPES:
            lines.append(f"typedef cl_{scalar_name(name)} {name};")
    for name, members in STRUCTS.items():
        lines += [
            "typedef struct {",
            *(f"    {kind} {member};" for member, kind in members.items()),
            f"}} {name};",
        ]
    lines += ["", *(f"#define {name} {_constant(value)}" for name, value in VALUES.items()), ""]
    lines += ["#ifdef REPRO_LOAD_OPENCL", "#define REPRO_API(returns, name) returns (*name)", "#else"]
    lines += ["#define REPRO_API(returns, name) returns name", "#endif"]
    return lines + [part for each in functions for part in wrapped(_prototype(each))]


def _constant(value: int) -> str:
    return f"({value})" if value < 0 else f"{value:#x}"


def _prototype(called: Function) -> str:
    parameters = [
        f"{'const ' * each.const}{each.ctype.replace('callback', 'void*')} {each.name}"
        for each in called.parameters
    ]
    return f"REPRO_API({called.returns}, {called.name})({', '.join(parameters) or 'void'});"


def _tables() -> list[str]:
    functions = [function(name) for name in function_names()]
    queries = [
        name for name in GROUPS["cl_platform_info"] + GROUPS["cl_device_info"] if name not in _NOT_FACTS
    ]
    lists = {
        "FUNCTIONS": [f"X({each.name}, {each.slot}, {each.since[0]}, {each.since[1]})" for each in functions],
        "ERRORS": [f"X({name})" for name in GROUPS["error"]],
        "QUERIES": [f"X({name}, {string(_answer(ANSWERS[name]))})" for name in queries],
        "SWITCHES": [f'X("{name}")' for name in sorted(DRIVER_SWITCHES)],
    }
    lines = [
        "/* ---- Lists of functions (with dispatch slot and version), codes, queries and switches ---- */"
    ]
    for name, items in lists.items():
        lines += ["", " \\\n    ".join([f"#define REPRO_{name}(X)", *items])]
    return lines


def _answer(ctype: str) -> str:
    if ctype == "cl_uchar[]":  # the only bytes that a platform or device answers with
        return "cl_name_version"
    return ctype if ctype == "text" else scalar_name(ctype.removesuffix("[]")) + "[]" * ctype.endswith("[]")
