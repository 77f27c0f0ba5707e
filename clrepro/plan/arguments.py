"""Kernel arguments: objects, typed values, local memory, and structs with OpenCL C's layout."""

from typing import Any

from clrepro import limits
from clrepro.data.types import BYTE, TYPES
from clrepro.opencl.extensions import function_for
from clrepro.plan.constants import size_of
from clrepro.plan.data import from_hex, is_answer, pack_element, pack_elements
from clrepro.plan.ops import Array, Bytes, Variable
from clrepro.plan.state import ADDRESS, Lowering
from clrepro.spec.problems import Document, LoweringError, SpecPath

_ANSWER_TYPES = {"int": "cl_int", "uint": "cl_uint", "long": "cl_ulong", "ulong": "cl_ulong"}
_PASSABLE = ("cl_mem", ADDRESS, "cl_sampler", "cl_command_queue")


def set_argument(state: Lowering, kernel: Variable, index: int, given: Any, *at: str | int) -> None:
    """Lowers the call that sets one argument of a kernel."""
    if given is None:
        state.call("clSetKernelArg", kernel, index, size_of("cl_mem"), Array("cl_mem", (None,)))
    elif isinstance(given, str):
        if given not in state.objects and given.lstrip("+-.")[:1].isdigit():
            raise LoweringError(f"a number needs its type, as in {{int: {given}}} or {{float: {given}}}", *at)
        passed = state.find(given, _PASSABLE, *at)
        if passed.ctype == ADDRESS:
            state.call(function_for(passed.usm, "clSetKernelArgSVMPointer"), kernel, index, passed.value)
        else:
            holder = Array(passed.ctype, (passed.value,))
            state.call("clSetKernelArg", kernel, index, size_of(passed.ctype), holder)
    elif given.keys() - {"offset"} == {"of"}:
        passed, offset = state.find(given["of"], (ADDRESS,), *at, "of"), given.get("offset", 0)
        if passed.size is not None and offset > passed.size:
            raise LoweringError(
                f"this is past the end of '{passed.name}', which has {passed.size} bytes", *at
            )
        setter = function_for(passed.usm, "clSetKernelArgSVMPointer")
        state.call(setter, kernel, index, Variable(passed.name, offset))
    elif given.keys() == {"local_bytes"}:
        state.call(
            "clSetKernelArg", kernel, index, state.size(given["local_bytes"], *at, "local_bytes"), None
        )
    elif len(given) == 1 and given.keys() <= TYPES.keys() and is_answer(*given.values()):
        _set_to_answer(state, kernel, index, given, at)
    else:
        value = read_value(given, *at)
        state.call("clSetKernelArg", kernel, index, len(value.content), value)


def _set_to_answer(state: Lowering, kernel: Variable, index: int, given: Document, at: SpecPath) -> None:
    ((type_name, name),) = given.items()
    answer = state.answer(name, *at, type_name)
    if type_name not in _ANSWER_TYPES:
        raise LoweringError(f"an answer can be passed as one of {', '.join(_ANSWER_TYPES)}", *at, type_name)
    ctype = _ANSWER_TYPES[type_name]
    state.call("clSetKernelArg", kernel, index, size_of(ctype), Array(ctype, (answer,)))


def read_value(given: Document, *at: str | int) -> Bytes:
    """Reads a value that is written as `{TYPE: VALUE}`, `{hex: …}` or `{struct: …}`."""
    form = _form(given, at)
    if form in TYPES:
        return Bytes(TYPES[form], pack_element(given[form], TYPES[form], *at, form))
    value, _ = _field(given, at)
    if len(value.content) > limits.ARGUMENT_BYTES:
        raise LoweringError(
            f"an argument is past the limit of {limits.size_text(limits.ARGUMENT_BYTES)}", *at
        )
    return value


def _form(given: Document | None, at: SpecPath) -> str:
    forms = [key for key in given or () if key != "packed" or "struct" not in (given or ())]
    if len(forms) != 1 or forms[0] in ("local_bytes", "packed", "of", "offset"):
        raise LoweringError("a value is one of {TYPE: VALUE}, {hex: …} and {struct: …}", *at)
    return forms[0]


def _field(given: Document, at: SpecPath) -> tuple[Bytes, int]:
    """Returns a value or a struct's member, and its alignment."""
    form = _form(given, at)
    value, at = given[form], (*at, form)
    if form == "hex":
        return Bytes(BYTE, from_hex(value, *at)), 1
    if form in TYPES:
        pack = pack_elements if isinstance(value, list) else pack_element
        return Bytes(TYPES[form], pack(value, TYPES[form], *at)), TYPES[form].size
    content, widest, members = bytearray(), 1, []
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        piece, alignment = _field(member, (*at, key))
        alignment = 1 if given.get("packed") else alignment
        content += bytes(-len(content) % alignment) + piece.content
        members.append((key if isinstance(key, str) else "", piece))
        widest = max(widest, alignment)
    return Bytes(BYTE, bytes(content) + bytes(-len(content) % widest), tuple(members)), widest
