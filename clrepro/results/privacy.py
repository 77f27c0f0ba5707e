"""Says which parts of a result pass through the privacy filter."""

from dataclasses import fields, replace
from enum import Enum
from typing import Any, TypeVar

from clrepro.machine.privacy import scrub
from clrepro.results.json_object import JsonObject

# The values of these keys are the spec's names or clrepro's own words, which a user's name may well equal.
UNFILTERED_KEYS = (
    "verdict",
    "symptom",
    "step",
    "label",
    "call",
    "loaded",
    "type",
    "place",
    "thread",
    "clock",
    "reference",
    "summary",
)

_Part = TypeVar("_Part", bound=JsonObject)


def without_private_text(part: _Part) -> _Part:
    """Returns a copy with all that the machine and its driver said scrubbed, under unknown keys too."""
    return replace(part, **{key.name: _scrubbed(getattr(part, key.name), key.name) for key in fields(part)})


def _scrubbed(value: Any, key: str) -> Any:
    match value:
        case JsonObject():
            return without_private_text(value)
        case tuple():
            return tuple(_scrubbed(item, key) for item in value)
        case dict():
            return {inner: _scrubbed(item, inner) for inner, item in value.items()}
        case Enum() | int() | float() | None:
            return value
    return value if key in UNFILTERED_KEYS else scrub(value)
