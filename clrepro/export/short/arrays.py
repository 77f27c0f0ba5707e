"""Prints host memory as C arrays: small data in place, rules as loops, and large data as files."""

import math
from dataclasses import dataclass, field, replace

from clrepro import limits
from clrepro.data.types import ElementType
from clrepro.data.values import Data, File, Fill, Ramp, Random
from clrepro.export.c_text import INDENT, integer, real, string
from clrepro.export.values import MadeFiles, content_of, spell_number, spell_numbers
from clrepro.spec.files import Files

LONGEST_LIST = 256  # scalars
_LONGEST_SOURCE = 60_000  # bytes, within what every compiler takes as one string
_LARGEST_STATIC = limits.MIB


@dataclass(frozen=True)
class Array:
    """An array, or a pointer to memory, with the statements that give it its contents."""

    name: str
    ctype: str  # of its elements
    declaration: list[str]  # of static storage
    statements: list[str] = field(default_factory=list)
    allocation: str = ""  # the expression that a pointer is set to

    def at_file_scope(self) -> tuple[list[str], list[str]]:
        """Returns the declaration, and the statements for the start of a function."""
        return self.declaration, [f"{self.name} = {self.allocation};"] * bool(
            self.allocation
        ) + self.statements

    def in_function(self) -> list[str]:
        """Returns the declaration and the statements, for the start of a function."""
        own = (
            [f"{declarator(self.ctype + '*', self.name)} = {self.allocation};"]
            if self.allocation
            else self.declaration
        )
        return [*own, *self.statements]


def declarator(ctype: str, name: str) -> str:
    """Returns the name after its type, with any star beside the name."""
    return f"{ctype.rstrip('* ')} {'*' * ctype.count('*')}{name}"


def pointer(name: str, ctype: str, allocation: str, statements: list[str]) -> Array:
    return Array(name, ctype, [f"static {declarator(ctype + '*', name)};"], statements, allocation)


def zeroed(name: str, ctype: str, count: int, item_size: int, is_allocated: bool = False) -> Array:
    """Returns an array of zeros, which is static unless it is large."""
    if is_allocated or count * item_size > _LARGEST_STATIC:
        return pointer(name, ctype, f"allocate({integer(count * item_size)})", [])
    return Array(name, ctype, [f"static {declarator(ctype, name)}[{max(count, 1)}];"])


def repeated_byte(data: Data) -> int | None:
    """Returns the byte of which the data consists, or None if it has several."""
    is_uniform = isinstance(data.source, Fill) and len(set(data.source.element)) == 1
    return data.source.element[0] if is_uniform and isinstance(data.source, Fill) else None


@dataclass
class ArrayWriter:
    """Makes the arrays of one file, and notes the files that they are read from."""

    spec_files: Files
    made: MadeFiles
    folder: str  # of the made files
    loaded: dict[str, None] = field(default_factory=dict)  # the spec's own files

    def source(self, name: str, data: Data) -> Array | None:
        """Returns a kernel's source as a string, line for line, or None if it is too long."""
        if data.size > _LONGEST_SOURCE:
            return None
        lines = [string(line) for line in self._content(data).splitlines(keepends=True)] or ['""']
        lines[-1] += ";"
        return Array(name, "char", [f"static char {name}[] =", *(INDENT + line for line in lines)])

    def listed(self, data: Data) -> tuple[str, list[str]] | None:
        """Returns the C type and the numbers of data that is best written out, or None for other data."""
        if _scalars(data) > LONGEST_LIST or not data.count or (_scalars(data) > 4 and self._rule(data)):
            return None
        return spell_numbers(data.type, self._content(data))

    def array(self, name: str, data: Data, is_allocated: bool = False) -> Array:
        """Returns an array that holds the data. One that `is_allocated` is aligned as in a replay."""
        element, listed = data.type, self.listed(data)
        if listed and not is_allocated:
            return Array(name, listed[0], [f"static {listed[0]} {name}[] = {{{', '.join(listed[1])}}};"])
        array = zeroed(name, f"cl_{element.scalar}", _scalars(data), element.scalar_size, is_allocated)
        if (byte := repeated_byte(data)) is not None or not data.count:
            return replace(array, statements=[f"memset({name}, {byte:#x}, {data.size});"] if byte else [])
        if listed:
            statement = f"memcpy({name}, ({listed[0]}[]){{{', '.join(listed[1])}}}, {data.size});"
        elif rule := self._rule(data):
            index = "i + i / 3" if element.lanes == 3 else "i"
            statement = f"for (size_t i = 0; i < {data.count * element.lanes}; i++) {name}[{index}] = {rule};"
        else:
            return replace(array, statements=self._loading(name, data))
        return replace(array, statements=[statement])

    def _loading(self, name: str, data: Data) -> list[str]:
        file, size = data.source, data.size
        if isinstance(file, File):
            self.loaded[file.path] = None
        else:
            file = File(f"{self.folder}/{self.made.add(name, '.bin', self._content(data))}")
        lines = [
            f"load({name}, {size // 4 * 3 if file.unpadded else size}, {string(file.path)}, {file.offset});"
        ]
        padding = f"for (size_t i = {_scalars(data)}; i--;) {name}[i] = i % 4 == 3 ? 0 : {name}[i - i / 4];"
        return lines + [padding] * file.unpadded

    def _content(self, data: Data) -> bytes:
        return content_of(data, self.spec_files)

    def _rule(self, data: Data) -> str | None:
        """Returns the value of lane `i` as an expression, or None for data that follows no rule."""
        element, lanes = data.type, data.count * data.type.lanes
        match data.source:
            case Fill(one):
                ctype, numbers = spell_numbers(element, one)
                numbers = numbers[: element.lanes]
                if repeated_byte(data) is None and ctype != f"cl_{element.scalar}":
                    number = f"((cl_{element.scalar} *)(void *)({ctype}[]){{{', '.join(numbers)}}})"
                    return f"{number}[i % {element.lanes}]"
                is_single = len(set(numbers)) == 1
                return (
                    numbers[0] if is_single else f"({ctype}[]){{{', '.join(numbers)}}}[i % {element.lanes}]"
                )
            case Ramp(start, step) if not element.is_float:
                return _sum(spell_number(start, element), spell_number(step, element))
            case Ramp(start, step):
                return _rounded(_float_ramp(start + 0.0, step, lanes, element), element)
            case Random(seed, low, high) if not element.is_float:
                span = int(high) - int(low) + 1
                bits = f"splitmix64({integer(seed)}, i)" + f" % {integer(span)}" * (span < 2**64)
                return f"{spell_number(low, element)} + {bits}".removeprefix("0 + ")
            case Random(seed, low, high):
                return _rounded(
                    f"uniform(splitmix64({integer(seed)}, i), {real(low)}, {real(high)})", element
                )
        return None


def _scalars(data: Data) -> int:
    return data.count * data.type.stored_lanes


def _rounded(value: str, element: ElementType) -> str:
    return f"to_half({value})" if element.scalar == "half" else value


def _sum(start: str, step: str) -> str:
    term = "i" if step in ("1", "1.0") else f"i * {step}"
    return term if start in ("0", "0.0") else f"{start} + {term}"


def _float_ramp(start: float, step: float, lanes: int, element: ElementType) -> str:
    """Returns start + i * step with one rounding. Small multiples of 1/1024 need no care for that."""
    if abs(start) + lanes * abs(step) < 2**42 and all(math.fmod(x, 2**-10) == 0 for x in (start, step)):
        return f"{real(start)} + i * {real(step)}" if step < 0 else _sum(real(start), real(step))
    return f"{'fma' if element.scalar == 'double' else 'fmal'}(i, {real(step)}, {real(start)})"
