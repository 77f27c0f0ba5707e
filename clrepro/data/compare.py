"""Compares what a driver gave with what was expected, keeping only a summary of the differences."""

from collections.abc import Iterable
from typing import Any, TypedDict

from clrepro.data.types import ElementType
from clrepro.data.values import Tolerance

SHOWN = 8
MAP_CELLS = 256


class Difference(TypedDict):
    index: int
    lane: int | None
    expected: str  # as text, since JSON has neither NaN nor exact 64-bit integers
    actual: str
    expected_hex: str
    actual_hex: str
    ulp: int | None  # None beside a NaN


class Mismatch(TypedDict):
    type: str
    total: int
    differing: int  # elements
    first: list[Difference]
    map: list[int]  # differing elements in each of up to MAP_CELLS equal stretches


def compare(
    actual: memoryview, expected: Iterable[bytes], element: ElementType, tolerance: Tolerance | None
) -> Mismatch | None:
    """`expected` comes in pieces of whole elements. None means that they agree."""
    total = len(actual) // element.size
    summary = Mismatch(type=element.name, total=total, differing=0, first=[], map=[0] * min(total, MAP_CELLS))
    at = 0
    for piece in expected:
        given = actual[at : at + len(piece)].tobytes()
        if given != piece:
            _add_differences(summary, at // element.size, given, piece, element, tolerance)
        at += len(piece)
    return summary if summary["differing"] else None


def _add_differences(
    summary: Mismatch,
    base: int,
    actual: bytes,
    expected: bytes,
    element: ElementType,
    bounds: Tolerance | None,
) -> None:
    import numpy as np

    def lanes(content: bytes, code: str) -> Any:
        return np.frombuffer(content, code).reshape(-1, element.stored_lanes)[:, : element.lanes]

    got, wanted = lanes(actual, f"<{element.code}"), lanes(expected, f"<{element.code}")
    got_bits, wanted_bits = (lanes(each, f"<u{element.scalar_size}") for each in (actual, expected))
    got_rank, wanted_rank = _rank(got_bits, element), _rank(wanted_bits, element)
    distance = np.maximum(got_rank, wanted_rank) - np.minimum(got_rank, wanted_rank)
    with np.errstate(all="ignore"):
        got_nan, wanted_nan = np.isnan(got), np.isnan(wanted)
        wrong = (got_bits != wanted_bits) & ~(got_nan & wanted_nan)
        if bounds is not None:
            wrong &= ~_within(bounds, got, wanted, distance, element)

    wrong_elements = np.flatnonzero(wrong.any(axis=1))
    summary["differing"] += len(wrong_elements)
    cells = len(summary["map"])
    counts = np.bincount((wrong_elements + base) * cells // summary["total"], minlength=cells)
    summary["map"] = (counts + summary["map"]).tolist()
    digits = 2 * element.scalar_size
    for index, lane in np.argwhere(wrong)[: SHOWN - len(summary["first"])].tolist():
        at = index, lane
        summary["first"].append(
            Difference(
                index=base + index,
                lane=lane if element.lanes > 1 else None,
                expected=str(wanted[at]),
                actual=str(got[at]),
                expected_hex=f"0x{int(wanted_bits[at]):0{digits}x}",
                actual_hex=f"0x{int(got_bits[at]):0{digits}x}",
                ulp=None if got_nan[at] or wanted_nan[at] else int(distance[at]),
            )
        )


def _rank(bits: Any, element: ElementType) -> Any:
    """Unsigned numbers in the order of the values, one apart for neighbours. Both zeros share one."""
    import numpy as np

    wide, sign = bits.astype(np.uint64), np.uint64(1 << (8 * element.scalar_size - 1))
    if element.is_float:
        return np.where(wide & sign, sign - (wide ^ sign), sign + wide)
    return wide if element.code.isupper() else wide ^ sign


def _within(bounds: Tolerance, got: Any, wanted: Any, distance: Any, element: ElementType) -> Any:
    import numpy as np

    exact = wanted.astype(np.float64)
    gap = np.abs(got.astype(np.float64) - exact) if element.is_float else distance.astype(np.float64)
    close = np.zeros(got.shape, bool)
    if bounds.abs is not None:
        close |= gap <= bounds.abs
    if bounds.rel is not None:
        close |= gap <= bounds.rel * np.abs(exact)
    if bounds.ulp is not None:
        close |= distance <= np.uint64(min(int(bounds.ulp), 2**64 - 1))
    # No bound makes a number pass for an infinity or a NaN.
    return close & np.isfinite(got) & np.isfinite(wanted)
