"""Data as a spec describes it. Describing is cheap; only `generate` makes the bytes."""

from dataclasses import dataclass

from clrepro.data.types import ElementType


@dataclass(frozen=True, slots=True)
class Raw:
    """From a list, `hex` or inline code."""

    content: bytes


@dataclass(frozen=True, slots=True)
class Fill:
    element: bytes


@dataclass(frozen=True, slots=True)
class Ramp:
    """Lane i, counted through all elements, is start + i * step. Integers wrap."""

    start: float
    step: float


@dataclass(frozen=True, slots=True)
class Random:
    seed: int
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class File:
    path: str  # from the spec's folder, with forward slashes
    offset: int = 0  # where the values start: after the header of an .npy file
    unpadded: bool = False  # 3-vectors stored as three lanes


@dataclass(frozen=True, slots=True)
class Data:
    type: ElementType
    count: int
    source: Raw | Fill | Ramp | Random | File

    @property
    def size(self) -> int:
        return self.count * self.type.size


@dataclass(frozen=True, slots=True)
class Tolerance:
    """One satisfied bound is enough."""

    abs: float | None = None
    rel: float | None = None
    ulp: float | None = None
