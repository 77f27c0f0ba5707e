"""Spells a plan's data in C: short lists in place, and long ones as files."""

import math
import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

from clrepro.data import generate
from clrepro.data.types import BYTE, ElementType
from clrepro.data.values import Data, File, Fill, Ramp, Random, Raw, Tolerance
from clrepro.export.c_text import integer, real, string
from clrepro.spec.files import Files

_LONGEST_LIST = 256  # scalars
_BITS = {"e": "cl_half", "f": "cl_uint", "d": "cl_ulong"}


class MadeFiles:
    """The files that export adds to those of the spec."""

    def __init__(self, spec_sizes: Mapping[str, int], reserved_names: Iterable[str] = ()) -> None:
        self.spec_sizes = spec_sizes  # of the spec's own files, by path
        self.contents: dict[str, bytes] = {}
        self._paths: dict[bytes, str] = {}
        self._taken = {path.partition("/")[0].casefold() for path in (*spec_sizes, *reserved_names)}

    def add(self, hint: str, suffix: str, content: bytes) -> str:
        """Returns the path of a file with this content, named after `hint` if it is new."""
        if content not in self._paths:
            stem = re.sub(r"[^A-Za-z0-9]+", "-", hint).strip("-")[:40] or "data"
            # Windows keeps these names for devices, with any suffix.
            stem += "-file" * bool(re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)[0-9]", stem))
            path, number = stem + suffix, len(self.contents)
            while path.casefold() in self._taken:
                number += 1
                path = f"{stem}-{number}{suffix}"
            self._taken.add(path.casefold())
            self._paths[content], self.contents[path] = path, content
        return self._paths[content]


def content_of(data: Data, files: Files) -> bytes:
    """Returns the data's bytes. It reads an archive's file where it lies."""
    if not isinstance(file := data.source, File):
        return data.source.content if isinstance(data.source, Raw) else generate.content(data, Path())
    stride = 3 * data.type.scalar_size if file.unpadded else data.type.size
    with files.open(file.path) as stream:
        stream.seek(file.offset)
        content = stream.read(data.count * stride)
    if not file.unpadded:
        return content
    import numpy as np

    return np.pad(np.frombuffer(content, "u1").reshape(-1, stride), ((0, 0), (0, stride // 3))).tobytes()


def spell_data(data: Data, files: MadeFiles, hint: str = "data") -> str:
    """Returns an expression that describes the data. A long list is added to `files`, named after `hint`."""
    element = data.type
    kind = "float" if element.is_float else "int"
    match data.source:
        case Raw(content) if len(content) > _LONGEST_LIST * element.scalar_size:
            path = files.add(hint, ".bin", content)
            maker, rest = "file", [string(path), "0"]
        case Raw(content):
            maker, rest = "values", [spell_bytes(element, content)]
        case Fill(content):
            maker, rest = "fill", [spell_bytes(element, content)]
        case Ramp(start, step):
            maker, rest = f"{kind}_ramp", [spell_number(start, element), spell_number(step, element)]
        case Random(seed, low, high):
            maker, rest = (
                f"{kind}_random",
                [integer(seed), spell_number(low, element), spell_number(high, element)],
            )
        case File(path, offset, unpadded):
            maker, rest = "unpadded_file" if unpadded else "file", [string(path), str(offset)]
    return f'repro_{maker}("{element.name}", {data.count}, {", ".join(rest)})'


def spell_number(value: float, element: ElementType) -> str:
    """Returns a literal for a ramp's or a range's number. Integers wrap."""
    if element.is_float:
        return real(value)
    return integer(int(value) if -(2**63) <= value < 2**64 else int(value) % 2**64)


def spell_bytes(element: ElementType, content: bytes) -> str:
    """Returns an expression for the address of these values."""
    if not content or len(content) > 4 * _LONGEST_LIST * element.scalar_size:
        return string(content)
    ctype, spelled = spell_numbers(element, content)
    return f"&({ctype}){{{spelled[0]}}}" if len(spelled) == 1 else f"({ctype}[]){{{', '.join(spelled)}}}"


def spell_numbers(element: ElementType, content: bytes) -> tuple[str, list[str]]:
    """Returns a C type that can hold these values bit for bit, and a literal for each scalar."""
    count = len(content) // element.scalar_size
    numbers = struct.unpack(f"<{count}{element.code}", content)
    ctype = f"cl_{element.scalar}"
    if element is BYTE and count > 1:
        spelled = [f"{number:#04x}" for number in numbers]
    elif not element.is_float:
        spelled = [integer(number) for number in numbers]
    elif element.code != "e" and all(map(math.isfinite, numbers)):
        spelled = [shortest(number, element) + "f" * (element.code == "f") for number in numbers]
    else:  # C has no half, and no portable way to write one particular NaN
        ctype, size = _BITS[element.code], element.scalar_size
        spelled = [
            f"0x{content[at * size : (at + 1) * size][::-1].hex()} /* {shortest(number, element)} */"
            for at, number in enumerate(numbers)
        ]
    return ctype, spelled


def shortest(number: float, element: ElementType) -> str:
    """Returns the fewest digits that name a floating-point value."""
    if element.code == "d" or not math.isfinite(number):
        return repr(number)
    import numpy as np

    return str(np.dtype(element.code).type(number))


def spell_tolerance(tolerance: Tolerance | None, element: ElementType, files: MadeFiles) -> str:
    if tolerance is None or tolerance == Tolerance():
        return "EXACTLY"
    largest = 1.7976931348623157e308
    real_bounds = {"ABS": tolerance.abs, "REL": tolerance.rel}
    bounds = [
        f"{name}({real(min(bound, largest))})" for name, bound in real_bounds.items() if bound is not None
    ]
    if tolerance.ulp is not None:
        bounds.append(f"ULP({integer(int(min(tolerance.ulp, 2**64 - 1)))})")
    if tolerance.each:
        each = Data(element, len(tolerance.each) // element.size, Raw(tolerance.each))
        bounds.append(f"EACH({spell_data(each, files, 'bounds')})")
    if tolerance.outliers:
        bounds.append(f"OUTLIERS({integer(tolerance.outliers)})")
    return f"WITHIN({', '.join(bounds)})"
