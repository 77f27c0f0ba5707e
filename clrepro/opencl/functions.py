"""The one table of signatures behind the worker's binding, `call:` steps, exported C and capture."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

BUILDS = frozenset({"clBuildProgram", "clCompileProgram", "clLinkProgram"})
LAUNCHES = frozenset({"clEnqueueNDRangeKernel", "clEnqueueTask"})


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    ctype: str  # without `const`; a function pointer is `callback`
    const: bool
    length: str | None  # the parameter that counts its elements, or a number

    @property
    def is_pointer(self) -> bool:
        return self.ctype.endswith("*")

    @property
    def element(self) -> str:
        """The type that a pointer leads to."""
        return self.ctype.removesuffix("*")


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    slot: int  # its place in a driver's dispatch table
    since: tuple[int, int]
    returns: str
    parameters: tuple[Parameter, ...]

    def position(self, parameter: str) -> int | None:
        return next((at for at, each in enumerate(self.parameters) if each.name == parameter), None)


@cache
def _lines() -> dict[str, str]:
    table = Path(__file__).with_suffix(".txt").read_text("ascii").splitlines()
    return {line.partition("(")[0].split()[-1]: line for line in table if not line.startswith("#")}


def function_names() -> list[str]:
    return list(_lines())


@cache
def function(name: str) -> Function:
    head, _, parameters = _lines()[name].removesuffix(")").partition("(")
    slot, version, returns, _ = head.split()
    major, minor = version.split(".")
    parsed = tuple(_parameter(text) for text in parameters.split(", ") if text)
    return Function(name, int(slot), (int(major), int(minor)), returns, parsed)


def _parameter(text: str) -> Parameter:
    ctype, _, declarator = text.removeprefix("const ").rpartition(" ")
    name, _, length = declarator.removesuffix("]").partition("[")
    return Parameter(name, ctype, text.startswith("const "), length or None)
