"""Works out what a short file's code needs above it: headers, constants, helpers and extension functions."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from clrepro.export.c_text import braced, string
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Function, Parameter, find_function
from clrepro.opencl.types import HANDLES, scalar_name

_TEXT_OR_WORD = re.compile(
    r""""(?:[^"\\\n]+|\\.)*"|'(?:[^'\\\n]|\\.)*'|/\*.*?\*/|(\b[A-Za-z_]\w*)""", re.DOTALL
)
_HEADERS = {
    "CL/cl_half.h": "cl_half_from_double cl_half_to_float",
    "ctype.h": "tolower",
    "math.h": "fabs fma fmal isfinite isnan",
    "pthread.h": "pthread_barrier_t",
    "stdatomic.h": "atomic_int",
    "stdio.h": "fprintf",
    "stdlib.h": "exit _Exit",
    "string.h": "memcmp memcpy memset strcmp strlen strstr",
    "sys/mman.h": "mmap",
    "sys/wait.h": "wait",
    "time.h": "clock_gettime",
    "unistd.h": "dup2 fork sysconf usleep",
}
_BEYOND_C = frozenset("clock_gettime dup2 fork mmap pthread_barrier_t setenv sysconf usleep".split())  # noqa: SIM905
# By the last version of OpenCL that had them.
_DEPRECATED = {
    "1_0": "clSetCommandQueueProperty",
    "1_1": "clCreateImage2D clCreateImage3D clEnqueueMarker clEnqueueWaitForEvents clEnqueueBarrier "
    "clUnloadCompiler clGetExtensionFunctionAddress",
    "1_2": "clCreateCommandQueue clCreateSampler clEnqueueTask",
    "2_2": "clSetProgramReleaseCallback",
}
# The macros of those headers that an object's name could meet, and the printed code's own names.
_LIBRARY_WORDS = """
    stdin stdout stderr math_errhandling sched_priority sa_handler sa_sigaction si_pid si_uid si_addr
    si_status si_value si_int si_ptr si_fd si_band si_utime si_stime si_timerid si_overrun si_lower si_upper
    si_pkey si_syscall si_arch si_call_addr si_addr_lsb sigev_notify_function sigev_notify_attributes
    argc argv atoi atof code fileno fputs getenv i is_reference printed setenv tmpfile user_data
    callback_status callback_subject calls_to_come fflush
    choose_device chosen device_count device_name devices found matches platform_count platforms
"""
# <CL/cl.h> has none of these, and <CL/cl_ext.h> has them in one revision only, or not at all.
_OF_AN_EXTENSION = re.compile(r"_(KHR|EXT|AMD|NV|INTEL|ARM|khr|intel)$")


@cache
def _helpers() -> dict[str, list[str]]:
    parts = re.split(r"(?m)^//: (\w+)\n", Path(__file__).with_name("helpers.c").read_text("ascii"))
    return {name: text.splitlines() for name, text in zip(parts[1::2], parts[2::2], strict=True)}


def reserved_words() -> list[str]:
    """Returns the names that no object of a spec may have in a short file."""
    return [*_helpers(), *" ".join([_LIBRARY_WORDS, *_HEADERS.values()]).split()]


def words_in(lines: Iterable[str]) -> set[str]:
    """Returns the identifiers in C code, apart from its strings and comments."""
    code = (line for line in set(lines) if not line.lstrip().startswith(("/*", "*")))
    return set(_TEXT_OR_WORD.findall("\n".join(code)))


def is_needed(helper: str, words: set[str]) -> bool:
    """Returns whether code with these identifiers uses a helper, if only through another."""
    return helper in _with_helpers(words)


def _with_helpers(words: set[str]) -> set[str]:
    found = set(words)
    if any(row and row.extension for row in map(find_function, words)):
        found.add("look_up")
    for name, lines in reversed(_helpers().items()):
        if name in found:
            found |= words_in(lines)
    return found


def preamble(code: list[str], is_concurrent: bool) -> tuple[list[str], str]:
    """Returns the lines that go before the code, and the compiler's options for the libraries."""
    words = words_in(code)
    rows = [row for row in map(find_function, sorted(words)) if row and row.extension]
    parts = [_extension_function(row) for row in rows]
    words = _with_helpers(words | words_in(line for part in parts for line in part))
    parts[:0] = (lines for name, lines in _helpers().items() if name in words)
    if is_concurrent:  # from a driver's own thread, `exit` may wait for that very thread
        parts = [[line.replace(" exit(", " _Exit(") for line in part] for part in parts]
    lines = [
        *["#define _DEFAULT_SOURCE"] * bool(words & _BEYOND_C),
        "#define CL_TARGET_OPENCL_VERSION 300",
        *(f"#define CL_USE_DEPRECATED_OPENCL_{version}_APIS" for version in _mentioned(_DEPRECATED, words)),
        "#include <CL/cl.h>",
        *(f"#include <{header}>" for header in _mentioned(_HEADERS, words)),
        "",
        *(_declaration(word) for word in sorted(words) if _is_undeclared(word)),
    ]
    for part in parts:
        lines += [""] * (len(part) > 1 and lines[-1] != "") + part
    libraries = "-lOpenCL" + " -lm" * bool(words & {"fma", "fmal"}) + " -pthread" * ("together" in words)
    return lines, libraries


def _mentioned(words_by_key: Mapping[str, str], words: set[str]) -> list[str]:
    return [key for key, listed in words_by_key.items() if not words.isdisjoint(listed.split())]


def _is_undeclared(word: str) -> bool:
    return (word in VALUES or word.startswith("cl_")) and bool(_OF_AN_EXTENSION.search(word))


def _declaration(word: str) -> str:
    if word in VALUES:
        return f"#define {word} {VALUES[word]:#x}"
    return (
        f"typedef struct _{word} *{word};" if word in HANDLES else f"typedef cl_{scalar_name(word)} {word};"
    )


def _extension_function(row: Function) -> list[str]:
    """Returns a function of that name, which calls the driver's in the form that its revision has."""

    def call(without: Parameter | None) -> str:
        parameters = [parameter for parameter in row.parameters if parameter is not without]
        types, names = ", ".join(map(_type, parameters)), ", ".join(item.name for item in parameters)
        return f"return (({row.returns} (CL_API_CALL *)({types}))address)({names});"

    body = ["static void *address;", f"if (!address) address = look_up({string(row.name)});"]
    if added := row.added_parameter:
        older = f"revision < {added.since:#x}"
        body += [
            "static cl_version revision;",
            f"if (!revision) revision = revision_of({string(row.extension)});",
            f'if ({older} && {added.name} && *{added.name}) SKIP("this revision takes no properties\\n");',
            f"if ({older}) {call(added)}",
        ]
    declared = ", ".join(f"{_type(parameter)} {parameter.name}" for parameter in row.parameters)
    return braced(f"static {row.returns} {row.name}({declared})", [*body, call(None)])


def _type(parameter: Parameter) -> str:
    return "const " * parameter.const + parameter.ctype.replace("callback", "void*")
