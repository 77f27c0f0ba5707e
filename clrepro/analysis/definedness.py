"""Answers which bytes are defined: whether every correct driver must leave the same values in them."""

import math
from collections.abc import Sequence
from enum import IntFlag
from functools import reduce
from operator import or_

from clrepro.analysis.accesses import accesses_of, mapped_access
from clrepro.analysis.ranges import Ranges
from clrepro.analysis.stream import Access, Call, Kernel, Mapping, Memory, Operation
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Role


class Uncertainty(IntFlag):
    """The reasons why some bytes may differ between two correct runs. A graver reason is a larger number."""

    NONE = 0
    LIKELY_WRITTEN = 1  # a kernel with enough work-items had the chance to fill undefined memory
    PERHAPS_UNWRITTEN = 2  # some of the bytes may have stayed undefined
    PARTLY_UNWRITTEN = 4  # some of them have
    FROM_UNWRITTEN = 8  # a kernel made them from an input that nothing had written
    UNWRITTEN = 16
    UNORDERED = 32  # they depend on the order in which work-items drew numbers from an atomic counter
    RACY = 64
    LOST = 128  # they come from something that the stream does not hold


SURELY_UNDEFINED = Uncertainty.PARTLY_UNWRITTEN | Uncertainty.FROM_UNWRITTEN | Uncertainty.UNWRITTEN
POSSIBLY_UNDEFINED = SURELY_UNDEFINED | Uncertainty.LIKELY_WRITTEN | Uncertainty.PERHAPS_UNWRITTEN
_NONE, _UNWRITTEN = Uncertainty.NONE, Uncertainty.UNWRITTEN


def weakened(uncertainty: Uncertainty) -> Uncertainty:
    """Returns the uncertainty of bytes that may, but need not, come from memory that nothing wrote."""
    unwritten = uncertainty & (_UNWRITTEN | Uncertainty.PARTLY_UNWRITTEN)
    return uncertainty ^ unwritten | Uncertainty.PERHAPS_UNWRITTEN if unwritten else uncertainty


class Contents:
    """The uncertainty of each byte. It takes operations in the order of `Timeline.schedule`."""

    def __init__(self) -> None:
        self._ranges: dict[Memory, Ranges[Uncertainty]] = {}
        self._steady: dict[tuple[object, ...], Uncertainty] = {}  # launches that would change nothing

    def of(self, access: Access) -> Uncertainty:
        """Returns the uncertainty of what the access reads."""
        if access.root not in self._ranges:
            return Uncertainty.LOST
        runs = set(self._ranges[access.root].within(access.start, access.end))
        if len(runs) == 1:
            only = runs.pop()
            return only if access.is_exact or only & _UNWRITTEN else weakened(only)
        found = _NONE
        for uncertainty in runs:
            found |= uncertainty
        if found & _UNWRITTEN:
            found = found ^ _UNWRITTEN | Uncertainty.PARTLY_UNWRITTEN
        return found if access.is_exact else weakened(found)

    def allocate(self, memory: Memory, uncertainty: Uncertainty = _UNWRITTEN) -> None:
        """Adds a new allocation."""
        self._ranges[memory] = Ranges(uncertainty)

    def write(
        self,
        access: Access,
        uncertainty: Uncertainty,
        if_unwritten: Uncertainty = Uncertainty.PERHAPS_UNWRITTEN,
    ) -> None:
        """Notes a write. Where it is not exact, the old bytes may remain."""
        ranges = self._ranges.setdefault(access.root, Ranges(Uncertainty.LOST))
        for start, end, old in ranges.runs(access.start, access.end):
            if access.is_exact:
                new = uncertainty
            else:
                new = weakened(uncertainty) | (
                    old ^ _UNWRITTEN | if_unwritten if old & _UNWRITTEN else weakened(old)
                )
            if new != old:
                ranges.set(start, end, new)
                self._steady.clear()

    def lose_everything(self) -> None:
        """Notes a change to memory that the stream does not describe."""
        self._ranges.clear()
        self._steady.clear()

    def follow(self, operation: Operation, added: Uncertainty = _NONE) -> Uncertainty:
        """Applies an operation, and returns the uncertainty of the data that it produces.

        `added` is what the stream's maker knows beyond the call. An unmap changes nothing here, because the
        host's writes through a mapping are operations of their own.
        """
        if operation.is_racy:
            added |= Uncertainty.RACY
        if not isinstance(operation, Call):
            return self._transfer(accesses_of(operation), added)
        call, action = operation, operation.function.action
        if action is Action.LAUNCH:
            return self._launch(call, added)
        if action is Action.RUN_RECORDED:
            return reduce(or_, [self.follow(command, added) for command in call.commands], added)
        if isinstance(made := call.result, Memory) and not made.within:
            self.allocate(made, added | (_NONE if call.get(Role.HOST_MEMORY) else _UNWRITTEN))
        elif isinstance(made, Mapping) and made.flags & VALUES["CL_MAP_WRITE_INVALIDATE_REGION"]:
            for access in mapped_access(made, writes=True):
                self.write(access, _UNWRITTEN)
        if action is Action.UNMAP:
            return added
        if action is Action.MIGRATE:
            added |= _UNWRITTEN
        return self._transfer(accesses_of(call), added)

    def _transfer(self, accesses: Sequence[Access], added: Uncertainty) -> Uncertainty:
        source = next((access for access in accesses if not access.writes), None)
        uncertainty = added | self.of(source) if source else added
        for target in (access for access in accesses if access.writes):
            is_copy = source and source.is_exact and target.is_exact and source.root in self._ranges
            if source and is_copy and source.end - source.start == target.end - target.start:
                shift = target.start - source.start
                for start, end, copied in self._ranges[source.root].runs(source.start, source.end):
                    self.write(target._replace(start=start + shift, end=end + shift), copied | added)
            else:
                self.write(target, uncertainty)
        return uncertainty

    def _launch(self, call: Call, added: Uncertainty) -> Uncertainty:
        accesses = [argument.access for argument in call.bound if argument.access]
        kernel, sizes = call.get(Role.SUBJECT), call.values.get("global_work_size")
        key = *accesses, kernel, sizes, added
        if (known := self._steady.get(key)) is not None:
            return known
        work_items = math.prod(size or 0 for size in sizes or [1])
        if work_items != 1 and isinstance(kernel, Kernel) and kernel.facts.depends_on_order:
            added |= Uncertainty.UNORDERED
        for access in accesses:
            given = self.of(access)
            if given & _UNWRITTEN:
                given ^= _UNWRITTEN
                given |= Uncertainty.LIKELY_WRITTEN if access.writes else Uncertainty.FROM_UNWRITTEN
            added |= weakened(given)
        self._steady[key] = added
        for access in accesses:
            if access.writes:
                is_covered = work_items >= access.elements
                self.write(
                    access, added, Uncertainty.LIKELY_WRITTEN if is_covered else Uncertainty.PERHAPS_UNWRITTEN
                )
        return added


class LastWriters:
    """The operation that wrote each byte last. It takes operations in the order of `Timeline.schedule`."""

    def __init__(self) -> None:
        self._ranges: dict[Memory, Ranges[Operation | None]] = {}

    def of(self, access: Access) -> list[Operation]:
        """Returns the operations whose data the access reads. A partial write has read the other bytes."""
        ranges = self._ranges.get(access.root)
        writers = ranges.within(access.start, access.end) if ranges else ()
        return [writer for writer in dict.fromkeys(writers) if writer]

    def follow(self, operation: Operation) -> None:
        """Notes what the operation writes."""
        for access in accesses_of(operation):
            if access.writes:
                self._ranges.setdefault(access.root, Ranges(None)).set(access.start, access.end, operation)
