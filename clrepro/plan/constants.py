"""Numbers as a spec gives them to the driver: by value, by a constant's name, or as a list of flags."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from clrepro.data.types import TYPES
from clrepro.errors import suggestion
from clrepro.opencl.constants import GROUPS, VALUES
from clrepro.opencl.types import HANDLES, POINTER_SIZE, scalar_name
from clrepro.plan.ops import Array, Constant, Scalar, Value
from clrepro.plan.state import ADDRESS, STEP, Lowering
from clrepro.spec.problems import LoweringError, as_list, describe_value
from clrepro.spec.yaml_text import resolve

_BY_FOLDED = {name.casefold(): name for name in VALUES}


@cache
def constant(name: str) -> Constant:
    return Constant(VALUES[name], name)


def prefixed(prefix: str, short: str) -> Constant:
    """Returns the constant that a verb or an object names without its prefix, such as `read_only`."""
    return constant(_BY_FOLDED[(prefix + short).casefold()])


def joined(flags: Iterable[Constant]) -> Constant:
    """Returns the bitwise or of the flags, spelled as in C."""
    bits, spellings = 0, []
    for flag in dict.fromkeys(flags):
        bits |= flag.value
        spellings.append(flag.spelling)
    return Constant(bits, " | ".join(spellings) or "0")


def truth(value: bool) -> Constant:
    return constant("CL_TRUE" if value else "CL_FALSE")


@cache
def size_of(ctype: str) -> Constant:
    return Constant(TYPES[scalar_name(ctype)].size if ctype != ADDRESS else POINTER_SIZE, f"sizeof({ctype})")


def known_value(scalar: object) -> int | None:
    """Returns the number, or None if it is only known at run time."""
    return scalar.value if isinstance(scalar, Constant) else scalar if isinstance(scalar, int) else None


def queue_flags(properties: Value) -> int:
    """Returns the flags in the bit field or the property list that a queue is made with."""
    return known_value(properties) or listed_property(properties, "CL_QUEUE_PROPERTIES")


def listed_property(properties: Value, key: str) -> int:
    """Returns the value under a key of a property list, or 0 if there is none."""
    numbers = [known_value(item) or 0 for item in properties.items] if isinstance(properties, Array) else []
    return dict(zip(numbers[::2], numbers[1::2], strict=False)).get(VALUES[key], 0)


def read_number(state: Lowering, given: Any, ctype: str, *at: str | int, is_property: bool = False) -> Scalar:
    """Reads a number, a constant's name, a list of flags, or the name of a query's answer.

    A property's value may be any constant or object. Other numbers keep to their own type's constants.
    """
    if isinstance(given, list) or (isinstance(given, str) and "|" in given):
        parts = [part.strip() for part in given.split("|")] if isinstance(given, str) else given
        flags = [read_number(state, part, ctype, *at, is_property=is_property) for part in as_list(parts)]
        if not all(isinstance(flag, int | Constant) for flag in flags):
            raise LoweringError("only constants and numbers can be joined as flags", *at)
        return joined(flag if isinstance(flag, Constant) else Constant(flag, hex(flag)) for flag in flags)  # type: ignore[arg-type]
    if isinstance(given, str):
        found = state.objects.get(given)
        if found and found.ctype != STEP and (is_property or found.ctype not in (*HANDLES, ADDRESS)):
            return state.find(given, (found.ctype,), *at).value
        names = VALUES if is_property else GROUPS.get(ctype, VALUES)
        if _BY_FOLDED.get(given.casefold()) in names:
            return constant(_BY_FOLDED[given.casefold()])
        if type(resolve(given.lower())) is str:
            raise LoweringError(
                f"{describe_value(given)} is no {ctype} constant{suggestion(given, names)}", *at
            )
        given = resolve(given.lower())
    if isinstance(given, bool):
        return truth(given)
    low, high = TYPES[scalar_name(ctype)].bounds
    if not isinstance(given, int | float) or not low <= given <= high or given != int(given):
        raise LoweringError(
            f"a {ctype} is a whole number from {low} to {high}, not {describe_value(given)}", *at
        )
    return int(given)
