"""Prints a plan's variables and calls in C, for the full export and the short one. It knows no verbs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from clrepro.export.c_text import Identifiers, braced, integer, string
from clrepro.export.values import MadeFiles, spell_bytes
from clrepro.opencl.functions import Parameter, Role, function
from clrepro.opencl.types import HANDLES, STRUCTS
from clrepro.plan import ops

GLOBALS = ("platform", "device")
_IDENTIFIER_SUFFIXES = {"cl_command_queue": "queue", "void*": "address"}


@dataclass
class StatementPrinter(ABC):
    """Prints one plan. A subclass says how a call is checked, and how the host's own work is done."""

    plan: ops.Plan
    identifiers: Identifiers
    files: MadeFiles
    declared: dict[str, str]  # the identifiers that are used, with their types
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    depth: int = 0  # of loops

    def name(self, variable: str) -> str:
        """Returns a variable's identifier, and notes that it is read."""
        self.read.add(identifier := self._target(variable))
        return identifier

    def _target(self, variable: str) -> str:
        """Returns a variable's identifier, for a place where it is only assigned to."""
        if variable in GLOBALS:
            return variable
        ctype = self.plan.variables[variable]
        kind = _IDENTIFIER_SUFFIXES.get(ctype) or (
            ctype[3:].removesuffix("_id") if ctype in HANDLES else "value"
        )
        identifier = self.identifiers.of(variable, kind)
        self.declared[identifier] = ctype
        return identifier

    def statements(self, operations: Iterable[ops.Op]) -> list[str]:
        """Returns the statements of the next operations in the order of `ops.walk`."""
        return [line for op in operations for line in self._operation(op)]

    @abstractmethod
    def _operation(self, op: ops.Op) -> Iterator[str]:
        """Yields the statements of one operation."""

    def _when(self, when: ops.When) -> list[str]:
        return braced(f"if ({'' if when.is_set else '!'}{self.name(when.name)})", self.statements(when.ops))

    def _invocation(self, call: ops.Call) -> tuple[list[str], str, list[str]]:
        """Returns the statements that a call needs before it, its own text, and those that it needs after."""
        before: list[str] = []
        after: list[str] = []
        arguments = [
            self._out(value, call, before, after)
            if isinstance(value, ops.Out)
            else self._value(value, parameter)
            for value, parameter in zip(call.args, function(call.function).parameters, strict=True)
        ]
        return before, f"{call.function}({', '.join(arguments)})", after

    def _out(self, out: ops.Out, call: ops.Call, before: list[str], after: list[str]) -> str:
        """Returns the address of zeroed room for an answer, and adds the statements that it needs."""
        items = (
            item for value in call.args for item in (value.items if isinstance(value, ops.Array) else [value])
        )
        is_also_read = ops.Variable(out.names[0]) in items
        is_clean = not self.depth and out.names[0] not in self.written
        self.written.update(out.names)
        if len(out.names) == 1 and not is_also_read:
            before += [] if is_clean else [f"{self.name(out.names[0])} = 0;"]
            return f"&{self.name(out.names[0])}"
        room = f"repro_out{len(before) or ''}"
        before.append(f"{out.ctype} {room}[{len(out.names)}] = {{0}};")
        after += [f"{self._target(name)} = {room}[{at}];" for at, name in enumerate(out.names)]
        return room

    def _value(self, value: ops.Value, parameter: Parameter) -> str:
        match value:
            case ops.Status():
                return "&status"
            case ops.Text(content):
                return string(content)
            case ops.Bytes(element, content):
                return spell_bytes(element, content)
            case ops.Struct(ctype, values):
                members = [
                    f".{name} = {self._scalar(item, kind)}"
                    for (name, kind), item in zip(STRUCTS[ctype].items(), values, strict=True)
                    if item
                ]
                return f"&({ctype}){{{', '.join(members) or '0'}}}"
            case ops.Array(ctype, (ops.Variable(name, 0),)) if ctype in HANDLES and ctype == self._type(name):
                return f"&{self.name(name)}"
            case ops.Array(ctype, items):
                spelled = [
                    string(item.content) if isinstance(item, ops.Text) else self._scalar(item, ctype)
                    for item in items
                ]
                qualifier = "const " * (ctype.endswith("*") and parameter.const)
                listed = f"({qualifier}{ctype.replace('*', ' *')}[]){{{', '.join(spelled) or '0'}}}"
                return self._guarded(listed, len(items)) if parameter.role is Role.EXEC_INFO else listed
            case ops.Notify(subject):
                return "repro_on_event" if subject == "cl_event" else "repro_on_destruction"
            case ops.Out():
                raise AssertionError("an output needs statements of its own")
            case _:
                return self._scalar(value, parameter.ctype)

    def _guarded(self, addresses: str, count: int) -> str:
        """Returns a list of addresses, placed so that a driver cannot read past its end."""
        return f"repro_at_page_end({addresses}, {count} * sizeof(void *))"

    def _type(self, variable: str) -> str:
        return self.plan.variables[variable]

    def _scalar(self, value: ops.Scalar, ctype: str = "void*") -> str:
        """Returns the value as a `ctype`, with a cast only where C wants one."""
        is_pointer = ctype in HANDLES or ctype.endswith("*") or ctype == "callback"
        match value:
            case None:
                return "NULL" if is_pointer else "0"
            case ops.Variable(name, 0):
                holds_pointer = self._type(name) in (*HANDLES, "void*")
                if holds_pointer == is_pointer and (not is_pointer or self._type(name) in (ctype, "void*")):
                    return self.name(name)
                return f"({'void *' if is_pointer else ctype})(uintptr_t){self.name(name)}"
            case ops.Variable(name, offset):
                return f"({'void *' if is_pointer else ctype})((char *){self.name(name)} + {offset})"
            case ops.Constant():
                spelled = value.spelling
            case int():
                spelled = integer(value)
        return f"(void *)(uintptr_t)({spelled})" if is_pointer else spelled

    def _number(self, value: ops.Scalar) -> str:
        if isinstance(value, ops.Variable) and self._type(value.name) in (*HANDLES, "void*"):
            return f"(uintptr_t){self.name(value.name)}"
        return self._scalar(value, "cl_ulong")
