"""Who wrote which bytes last. Sub-buffers, mappings and SVM addresses are spans of one allocation."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from clrepro.opencl.functions import Function
from clrepro.plan.constants import known_value
from clrepro.plan.ops import Value
from clrepro.reduce.flow import Tag
from clrepro.reduce.ordering import Command, Order

Loops = tuple[tuple[int, int], ...]  # those around a step: a number for this run of the loop, and its count


@dataclass(eq=False)
class Allocation:
    first: Hashable = None  # its contents before any step
    writes: list["Write"] = field(default_factory=list)
    touches: list[tuple["Span", Command, bool]] = field(default_factory=list)  # by commands; True if a write
    filled: list[tuple[int, float]] = field(default_factory=list)
    maps: list[tuple["Span", Tag]] = field(default_factory=list)  # those still open


@dataclass(frozen=True)
class Span:
    of: Allocation
    start: int = 0
    end: float = math.inf

    def part(self, offset: int, size: int | None = None) -> "Span":
        start = self.start + offset
        return Span(self.of, start, self.end if size is None else start + size)

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def covers(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    @property
    def is_filled(self) -> bool:
        reached: float = self.start
        for start, end in self.of.filled:
            reached = max(reached, end) if start <= reached else reached
        return self.of.first is not None or reached >= self.end


@dataclass(frozen=True)
class Write:
    span: Span
    tag: Tag
    loops: Loops


@dataclass(frozen=True)
class Access:
    span: Span
    reads: bool
    writes: bool  # a write that may leave bytes as they were also reads


def origins(span: Span, loops: Loops) -> Iterator[tuple[Tag, tuple[int, ...]]]:
    """The writers of a span, each with the counts of the loops that it has finished since."""
    for write in span.of.writes:
        if write.span.overlaps(span):
            yield write.tag, tuple(loop[1] for loop in write.loops if loop not in loops and loop[1] > 1)


def perform(access: Access, tag: Tag, loops: Loops, command: Command | None, order: Order) -> None:
    span, memory = access.span, access.span.of
    live = []
    for touch in memory.touches:
        other, earlier, wrote = touch
        clashes = (wrote or access.writes) and span.overlaps(other)
        is_ordered = clashes and order.conflict(earlier, command, tag)
        # Whatever races with an access that this write follows and covers, races with this write too.
        if not order.is_done(earlier) and not (is_ordered and access.writes and span.covers(other)):
            live.append(touch)
    memory.touches = [*live, (span, command, access.writes)] if command else live
    if access.writes:
        memory.writes = [
            *(each for each in memory.writes if not span.covers(each.span)),
            Write(span, tag, loops),
        ]
        if not access.reads and not span.is_filled:
            memory.filled = sorted([*memory.filled, (span.start, span.end)])


def transfer(called: Function, name: str, span: Span, arguments: Mapping[str, Value]) -> Access:
    """What a call does to the memory that one of its parameters leads to."""
    parameter = called.parameters[called.position(name) or 0]
    if parameter.ctype == "cl_mem":
        offset = known_value(arguments.get(name.replace("buffer", "offset")))
        size = known_value(arguments.get("size"))
        writes = name.startswith("dst") or not (name.startswith("src") or "Read" in called.name)
    else:
        offset, size, writes = 0, known_value(arguments.get(parameter.length or "")), not parameter.const
    if offset is None or size is None or parameter.element not in ("cl_mem", "void"):
        return Access(span, True, writes)
    return Access(span.part(offset, size), not writes, writes)
