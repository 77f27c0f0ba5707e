"""Prepares each call once, so that making it is little more than the call itself."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from clrepro.opencl.constants import RETURNED_NULL
from clrepro.opencl.functions import Role, function
from clrepro.opencl.types import STRUCTS, scalar_name, struct_code
from clrepro.plan.ops import Array, Bytes, Call, Constant, Out, Scalar, Status, Struct, Text, Value, Variable
from clrepro.worker.memory import allocate, allocate_at_page_end, ffi, holding

_C_TYPES = {"ulong": "uint64_t", "uint": "uint32_t", "int": "int32_t"}
_WIDE, _NARROW = 2**64 - 1, 2**32 - 1


@dataclass
class _Prepared:
    """A call's arguments, and the variables that are copied in before it and out after it."""

    arguments: list[int] = field(default_factory=list)
    # Where a variable goes before the call: a list or C array, the index, the name, an offset and a mask.
    loads: list[tuple[Any, int, str, int, int]] = field(default_factory=list)
    outputs: list[tuple[Any, int, str]] = field(default_factory=list)
    status: Any = None


def _mask(ctype: str) -> int:
    return _WIDE if scalar_name(ctype) == "ulong" else _NARROW


class Caller:
    def __init__(self, variables: dict[str, int]) -> None:
        self.variables = variables
        self._pointers: dict[Value, tuple[int, _Prepared]] = {}
        self._status = allocate(4, 8)

    def number(self, scalar: Scalar | Text) -> int:
        match scalar:
            case Variable():
                return self.variables[scalar.name] + scalar.offset
            case Constant():
                return scalar.value
            case Text():
                return holding(scalar.content)
        return scalar or 0

    def prepare(self, call: Call, target: Callable[..., Any]) -> Callable[[], int]:
        """Returns a function that makes the call and returns its code."""
        called, prepared = function(call.function), _Prepared()
        for at, (parameter, value) in enumerate(zip(called.parameters, call.args, strict=True)):
            number = 0
            if isinstance(value, Variable):
                prepared.loads.append(
                    (prepared.arguments, at, value.name, value.offset, _mask(parameter.ctype))
                )
            elif isinstance(value, Status):
                number, prepared.status = self._status, ffi.cast("int32_t*", self._status)
            elif isinstance(value, Array) and parameter.role is Role.EXEC_INFO:
                # A driver that reads past the list then crashes every time, and not by chance.
                number = allocate_at_page_end(8 * len(value.items))
                self._fields([(value.ctype, item) for item in value.items], prepared, number)
            elif isinstance(value, Text | Bytes | Array | Struct | Out):
                number, needs = self._pointer(value)
                prepared.loads += needs.loads
                prepared.outputs += needs.outputs
            elif isinstance(value, int | Constant):
                number = self.number(value) & _mask(parameter.ctype)
            prepared.arguments.append(number)
        variables, arguments, loads = self.variables, prepared.arguments, tuple(prepared.loads)

        def plain() -> Any:
            for holder, at, name, offset, mask in loads:
                holder[at] = (variables[name] + offset) & mask
            return target(*arguments)

        if called.returns == "cl_int" and not prepared.outputs:
            return plain
        return lambda: self._with_outputs(plain, prepared, called.returns, call.result)

    def _with_outputs(
        self, make: Callable[[], Any], prepared: _Prepared, returns: str, result: str | None
    ) -> int:
        for cells, at, _ in prepared.outputs:
            cells[at] = 0
        if prepared.status is not None:
            prepared.status[0] = 0
        returned = make()
        for cells, at, name in prepared.outputs:
            self.variables[name] = cells[at]
        if returns in ("cl_int", "void"):
            return returned or 0
        if result:
            self.variables[result] = returned
        if prepared.status is not None:
            return int(prepared.status[0])
        return 0 if returned else RETURNED_NULL

    def _pointer(self, value: Text | Bytes | Array | Struct | Out) -> tuple[int, _Prepared]:
        # -0.0 and 0.0 are different bytes, so equal values really are interchangeable.
        if value not in self._pointers:
            needs = _Prepared()
            self._pointers[value] = self._lay_out(value, needs), needs
        return self._pointers[value]

    def _lay_out(self, value: Text | Bytes | Array | Struct | Out, needs: _Prepared) -> int:
        match value:
            case Text():
                return holding(value.content)
            case Bytes():
                return holding(value.content, 128)
            case Out():
                address = allocate(8 * len(value.names), 8)
                cells = ffi.cast(f"{_C_TYPES[scalar_name(value.ctype)]}*", address)
                needs.outputs += [(cells, at, name) for at, name in enumerate(value.names)]
                return address
            case Array():
                return self._fields([(value.ctype, item) for item in value.items], needs)
            case Struct():
                return self._fields(
                    list(zip(STRUCTS[value.ctype].values(), value.fields, strict=True)), needs
                )

    def _fields(self, fields: list[tuple[str, Scalar | Text]], needs: _Prepared, address: int = 0) -> int:
        address, offset = address or allocate(8 * len(fields), 8), 0
        for ctype, item in fields:
            size = struct.calcsize(struct_code(ctype))
            offset += -offset % size
            cell = ffi.cast(f"uint{8 * size}_t*", address + offset)
            if isinstance(item, Variable):
                needs.loads.append((cell, 0, item.name, item.offset, _mask(ctype)))
            else:
                cell[0] = self.number(item) & _mask(ctype)
            offset += size
        return address
