"""Lowers programs: the choice of a binary, creation, building or linking, and kernels at their first use."""

import re
from difflib import get_close_matches
from typing import TYPE_CHECKING

from clrepro.data.types import BYTE
from clrepro.data.values import Data, Raw
from clrepro.errors import suggestion
from clrepro.machine.likeness import Likeness
from clrepro.plan.data import file_bytes
from clrepro.plan.includes import with_headers
from clrepro.plan.ops import Array, Status, Text, Value, Variable
from clrepro.plan.state import Lowering, Object
from clrepro.spec.files import read
from clrepro.spec.problems import (
    Document,
    LoweringError,
    Problem,
    SpecPath,
    as_list,
    describe_value,
    items_under,
)

if TYPE_CHECKING:
    from clrepro.analysis.source.facts import ProgramFacts

ONLY_A_BINARY = (
    "program '{program}' is only a binary for {device}, which no other device is given; "
    "to get its source, capture again with --cold"
)
_DEVICE = Array("cl_device_id", (Variable("device"),))
_PLAIN_KERNEL = re.compile(rb"kernel\b[^;{}]{0,300}?\bvoid\s+(\w+)")


class NoBinary(Exception):
    """The spec has no binary for this device, so the run cannot be judged."""


def text_of(value: str, *at: str | int) -> Text:
    """Returns a spec's string as a C string."""
    if "\0" in value:
        raise LoweringError("a C string cannot hold a NUL character", *at)
    return Text(value.encode(errors="replace"))


def validate(state: Lowering, name: str, program: Document) -> None:
    """Checks every file that the program names, whichever of them this run will use."""
    origins = [key for key in ("source", "code", "il", "link") if key in program]
    if len(origins) > 1 or (not origins and "binary" not in program) or {"link", "binary"} <= program.keys():
        raise LoweringError(
            "a program has one of source, code, il and link, or a binary, or a binary and its source"
        )
    if "headers" in program and name not in _linked(state):
        state.complain("'headers' are for a program that another links; for a build, use -I", "headers")
    for key in ("options", "source_options"):
        text_of(program.get(key, ""), key)
    binary = program.get("binary", {})
    named: list[tuple[str, SpecPath]] = [(program[key], (key,)) for key in ("source", "il") if key in program]
    named += [(binary, ("binary",))] if isinstance(binary, str) else []
    for key, paths in (("binary", binary), ("headers", program.get("headers", {}))):
        named += [(path, (key, inner)) for inner, path in paths.items()] if isinstance(paths, dict) else []
    for path, at in named:
        try:
            file_bytes(state, path, *at)
            state.further_headers.discard(state.file(path))
        except LoweringError as error:
            state.complain(str(error), *error.at)
            state.objects[name].broken = True
    if not state.objects[name].broken and program.keys() & {"source", "code"}:
        path = state.file(program["source"]) if "source" in program else ""
        text, options = _source_text(state, program), _source_options(program)
        if text[:2] in (b"\xff\xfe", b"\xfe\xff"):
            state.complain(f"'{path}' is UTF-16, which drivers do not read; save it as UTF-8", warning=True)
        state.sources[name] = with_headers(
            state, text, path, options, "options", embedded=_embedded_headers(state, program)
        )


def _source_text(state: Lowering, program: Document) -> bytes:
    if "source" in program:
        return read(state.files, state.file(program["source"]))
    return str(program["code"]).encode(errors="replace")


def _source_options(program: Document) -> str:
    return str(program.get("source_options", program.get("options", "")))


def _embedded_headers(state: Lowering, program: Document) -> dict[str, bytes]:
    """Returns the headers that are passed to clCompileProgram, by their include names."""
    return {name: read(state.files, state.file(path)) for name, path in program.get("headers", {}).items()}


def _linked(state: Lowering) -> set[str]:
    """Returns the names of the programs that another program links."""
    if state.linked is None:
        programs = [program for program in state.document["programs"].values() if isinstance(program, dict)]
        state.linked = {name for program in programs for name in as_list(program.get("link", []))}
    return state.linked


def _source(state: Lowering, program: Document) -> Data | None:
    if "code" in program:
        code = program["code"].encode(errors="replace")
        return Data(BYTE, len(code), Raw(code))
    return file_bytes(state, program["source"]) if "source" in program else None


def _binary(state: Lowering, name: str, program: Document) -> str | None:
    """Returns the path of the binary for the target device, or None if the program is built from source."""
    by_device, device = program.get("binary"), state.target.device_name
    if not isinstance(by_device, dict):
        return by_device
    if device is None:
        return str(next(iter(by_device.values())))
    from clrepro.binaries.binary import fitting_names
    from clrepro.binaries.identify import identify

    has_source = bool(program.keys() & {"source", "code", "il"})
    reason = f"program '{name}' has binaries for {', '.join(by_device)}, and none for '{device}'"
    likeness = state.target.likeness
    if likeness is not None and likeness < (Likeness.DRIVER if has_source else Likeness.DEVICE):
        captured_device = state.document["captured_on"]["name"]
        by_device = {key: path for key, path in by_device.items() if key != captured_device}
        reason = reason if by_device else ONLY_A_BINARY.format(program=name, device=captured_device)
    for key in fitting_names(by_device, device):
        binary = identify(read(state.files, state.file(by_device[key])))
        if not binary.contradicts(device):
            return str(by_device[key])
        reason = f"the binary of program '{name}' is for {binary.target}, and the device is {device}"
    if not (has_source and (state.target.allow_source or likeness is not None)):
        raise NoBinary(reason + ("; --allow-source lets its source stand in" if has_source else ""))
    state.from_source.append(name)
    return None


def create(state: Lowering, name: str) -> None:
    """Lowers the call that creates a program. A linked program is made by `build` alone."""
    program, context = state.document["programs"][name], state.context()
    if path := _binary(state, name, program):
        binary = file_bytes(state, path)
        state.binaries.append((name, state.file(path)))
        lengths = Array("size_t", (binary.size,))
        binaries = Array("unsigned char*", (state.program_memory(binary, f"{name}@binary"),))
        arguments = context, 1, _DEVICE, lengths, binaries, None, Status()
        state.call("clCreateProgramWithBinary", *arguments, result=name)
    elif "il" in program:
        create_from_il(state, context, name, program["il"])
    elif source := _source(state, program):
        create_from_source(state, context, name, source)


def create_from_il(state: Lowering, context: Value, name: str, path: str) -> None:
    """Lowers the call that creates a program from a SPIR-V file."""
    module = file_bytes(state, path)
    state.need("il")
    memory = state.program_memory(module, f"{name}@il")
    state.call("clCreateProgramWithIL", context, memory, module.size, Status(), result=name)


def create_from_source(state: Lowering, context: Value, name: str, source: Data, hint: str = "") -> None:
    """Lowers the call that creates a program from one string."""
    strings = Array("char*", (state.program_memory(source, hint or f"{name}@source"),))
    lengths = Array("size_t", (source.size,))
    state.call("clCreateProgramWithSource", context, 1, strings, lengths, Status(), result=name)


def create_headers(state: Lowering, context: Value, name: str, headers: Document) -> tuple[Value, ...]:
    """Lowers the creation of a program's headers, and returns the arguments that pass them to a compile."""
    made = tuple(state.temporary(f"{name}@header", "cl_program") for _ in headers)
    for header, path in zip(made, headers.values(), strict=True):
        create_from_source(state, context, header.name, file_bytes(state, path), f"{name}@header_text")
    if not made:
        return 0, None, None
    return len(made), Array("cl_program", made), Array("char*", tuple(map(text_of, headers)))


def build(state: Lowering, name: str) -> None:
    """Lowers the call that builds, compiles or links a program."""
    program = state.document["programs"][name]
    key = "source_options" if "source_options" in program and name not in dict(state.binaries) else "options"
    options = text_of(program[key]) if key in program else None
    if "link" in program:
        inputs = tuple(
            state.find(part, ("cl_program",), *at).value for part, at in items_under(program, "link")
        )
        arguments = options, len(inputs), Array("cl_program", inputs), None, None, Status()
        state.call("clLinkProgram", state.context(), 1, _DEVICE, *arguments, result=name)
    elif name not in _linked(state):
        state.call("clBuildProgram", Variable(name), 1, _DEVICE, options, None, None)
    elif name not in dict(state.binaries):  # a binary that is linked has been compiled already
        header_arguments = create_headers(state, state.context(), name, program.get("headers", {}))
        state.call("clCompileProgram", Variable(name), 1, _DEVICE, options, *header_arguments, None, None)


def kernel(state: Lowering, reference: str, *at: str | int, sets_arguments: bool = False) -> Object:
    """Returns the kernel object that a name stands for, and makes it if this is its first use.

    Two threads must not set one kernel's arguments at once, so a thread or a callback makes its own for that.
    """
    found = state.objects.get(reference)
    if found and found.broken:
        state.tainted = True
    if found and found.ctype == "cl_kernel" and not found.on_demand:
        return state.find(reference, ("cl_kernel",), *at)
    program, _, name = reference.rpartition(".")
    program = program or _only_program(state, name, at)
    full = f"{program}.{name}"
    made = state.objects.get(full)
    if (
        sets_arguments
        and state.actor
        and full not in state.actor.replaced
        and made
        and made.is_implied_kernel
    ):
        state.actor.private.add(full)
        made = None
    if made is None or made.ctype != "cl_kernel":
        if made is not None:
            raise LoweringError(f"'{full}' is also a step's id; choose another id", *at)
        _check_kernel_name(state, program, name, at)
        made = state.add(Object(full, "cl_kernel", made=False, on_demand=True))
    if not made.made:
        owner = state.find(program, ("cl_program",), *at).value
        arguments = owner, text_of(name, *at), Status()
        state.on_first_use(made, lambda: state.call("clCreateKernel", *arguments, result=full))
    return made


def _only_program(state: Lowering, name: str, at: SpecPath) -> str:
    """Returns the program of a kernel that is named without one. There must be only one to choose."""
    if len(state.programs) == 1:
        return state.programs[0]
    linked = _linked(state) if state.document.get("programs") else set()
    programs = [program for program in state.programs if program not in linked]
    if len(programs) == 1:
        return programs[0]
    kernels = [key for key, held in state.objects.items() if held.ctype == "cl_kernel"]
    if not programs:
        raise LoweringError(
            f"no kernel is named {describe_value(name)}, and there is no program{suggestion(name, kernels)}",
            *at,
        )
    holder = next(
        (program for program in programs if name in source_facts(state, program).kernels), programs[0]
    )
    raise LoweringError(
        f"there are several programs, so say whose kernel this is, as in '{holder}.{name}'", *at
    )


def source_facts(state: Lowering, name: str) -> "ProgramFacts":
    """Returns the facts about a declared program's source, or the worst assumptions if it has none."""
    from clrepro.analysis.source.facts import ProgramFacts
    from clrepro.analysis.source.reader import SpecHeaders, read_program

    if name not in state.sources:
        return ProgramFacts()
    program = state.document["programs"][name]
    source, options = _source_text(state, program), _source_options(program)
    return read_program(source, options, SpecHeaders(state.files), _embedded_headers(state, program))


def _check_kernel_name(state: Lowering, program: str, name: str, at: SpecPath) -> None:
    """Reports a name that the source lacks, since the driver's error for it could pass for the bug."""
    text = state.sources.get(program)
    declared = state.document.get("programs", {}).get(program)
    if text is None or "binary" in declared or name in declared.get("options", ""):
        return
    on_purpose = "returns" in state.step or "CL_INVALID_KERNEL_NAME" in str(state.document.get("observed"))
    if on_purpose or re.search(rb"\b%s\b" % re.escape(name.encode(errors="replace")), text):
        return
    facts, pastes_names = source_facts(state, program), b"##" in text or "##" in declared.get("options", "")
    if name in facts.kernels or (pastes_names and not facts.is_complete):
        return
    # Format 1 refuses only a near miss of a name that is written out. All else draws a warning.
    is_plain = not pastes_names and not state.further_headers
    plain = [found.decode() for found in _PLAIN_KERNEL.findall(text)] if is_plain else []
    is_typo = bool(get_close_matches(name[:200], plain, n=1, cutoff=0.7))
    hint = suggestion(name, list(facts.kernels) or plain)
    message = f"program '{program}' has no kernel {describe_value(name)}{hint}"
    state.problems.add(Problem((*state.where, *at), message, warning=not is_typo))
