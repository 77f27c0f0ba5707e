"""Spells values as piglit's program tester reads them, so that it accepts what a replay accepts."""

import math

from clrepro.data.types import TYPES, ElementType
from clrepro.data.values import Tolerance
from clrepro.export.values import shortest

MOST_VALUES = 16_384  # that are written out for one argument; the tester takes minutes to read far more
_BITS = {"half": "ushort", "float": "uint", "double": "ulong"}


class Inexpressible(Exception):
    """Piglit's tester cannot do this. The text follows "piglit cannot express this step:"."""


def type_of_size(size: int) -> ElementType | None:
    """Returns an unsigned type of that many bytes, or None if OpenCL C has none."""
    fitting = (element for element in TYPES.values() if element.size == size and element.lanes != 3)
    return next((element for element in fitting if element.code in "BIQ"), None)


def input_values(element: ElementType, content: bytes) -> tuple[ElementType, str]:
    """Returns a type and values that give the tester exactly these bytes."""
    is_garbled = element.scalar == "half" or (
        element.is_float and not all(map(math.isfinite, element.unpack(content)))
    )
    return _spelled(_as_bits(element) if is_garbled else element, content)


def expected_values(
    element: ElementType, content: bytes, tolerance: Tolerance | None
) -> tuple[ElementType, str, str]:
    """Returns the type, the values and the tolerance for an `arg_out` line."""
    bounds = tolerance or Tolerance()
    if bounds.each or bounds.outliers or bounds.rel or (element.is_float and bounds.abs):
        raise Inexpressible("its tolerances are a number of ulp, or a distance between integers")
    if not element.is_float:
        distance = int(min(max(bounds.abs or 0, bounds.ulp or 0), 2**63 - 1))
        return *_spelled(element, content), f" tolerance {distance}" * bool(distance)
    values = element.unpack(content)
    if any(map(math.isnan, values)):
        raise Inexpressible("it lets any value pass where a NaN is expected")
    if bounds == Tolerance():
        # It takes the two zeros for equal, and any number for an infinity, but not among their bits.
        is_plain = element.scalar != "half" and all(value and math.isfinite(value) for value in values)
        return *_spelled(element if is_plain else _as_bits(element), content), ""
    if any(map(math.isinf, values)):
        raise Inexpressible("with a tolerance, it lets any number pass where an infinity is expected")
    if element.scalar == "half" and any(0 < abs(value) < 2**-14 for value in values):
        raise Inexpressible("it garbles a half below the normal range")
    return *_spelled(element, content), f" tolerance {int(min(bounds.ulp or 0, 2**32 - 1))} ulp"


def _as_bits(element: ElementType) -> ElementType:
    return TYPES[element.name.replace(element.scalar, _BITS[element.scalar])]


def _spelled(element: ElementType, content: bytes) -> tuple[ElementType, str]:
    count = len(content) // element.size
    is_repeated = count > 1 and content == content[: element.size] * count
    if not is_repeated and count * element.lanes > MOST_VALUES:
        raise Inexpressible(f"every value stands in the test's text, and these are more than {MOST_VALUES:,}")
    numbers = element.unpack(content[: element.size] if is_repeated else content)
    if element.is_float:  # the tester rounds a half towards zero, so that needs all its digits
        words = [
            repr(number) if element.scalar == "half" else shortest(number, element) for number in numbers
        ]
    else:
        words = [hex(int(number)) if number > 2**24 else str(number) for number in numbers]
    return element, "repeat " * is_repeated + " ".join(words)
