"""Answers which of an application's calls must keep their order, whichever threads or callbacks make them.

The layer sees none of the application's locks. But where two calls change the same thing, something must have
ordered them, and the spec keeps that order.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from clrepro.analysis.accesses import accesses_of
from clrepro.analysis.creation import is_out_of_order
from clrepro.analysis.lifetime import objects_in, reference_changes
from clrepro.analysis.sharing import changed_object, effect_of
from clrepro.analysis.stream import CLObject, Kernel, Mapping
from clrepro.capture.analysis.objects import CapturedCall
from clrepro.opencl.functions import Action, Role

USE, CHANGE = "use", "change"


class Claim(NamedTuple):
    """Two claims on overlapping parts of a resource conflict, unless they share a mode other than CHANGE."""

    resource: Hashable
    mode: Hashable
    start: float = 0
    end: float = math.inf


class Claims:
    """The claims of several owners. Of each owner's ranges in one mode, only the extent is kept."""

    def __init__(self) -> None:
        self._extents: defaultdict[Hashable, dict[Hashable, dict[int, tuple[float, float]]]] = defaultdict(
            dict
        )

    def add(self, owner: int, claims: Iterable[Claim]) -> None:
        for resource, mode, start, end in claims:
            extents = self._extents[resource].setdefault(mode, {})
            first, last = extents.get(owner, (start, end))
            extents[owner] = min(first, start), max(last, end)

    def remove(self, owner: int, claims: Iterable[Claim]) -> None:
        for resource, mode, _, _ in claims:
            modes = self._extents[resource]
            if modes.get(mode, {}).pop(owner, None) and not modes[mode]:
                del modes[mode]

    def rivals(self, owner: int, claims: Iterable[Claim]) -> list[int]:
        """Returns the other owners whose claims conflict with these."""
        found = {
            rival
            for claim in claims
            for mode, extents in self._extents.get(claim.resource, {}).items()
            if mode != claim.mode or mode is CHANGE
            for rival, (start, end) in extents.items()
            if start < claim.end and claim.start < end
        }
        return sorted(found - {owner})


class Footprints:
    """Knows the claims of each call of one process."""

    def __init__(self, calls: list[CapturedCall]) -> None:
        # A thread that is going to release an object holds it until then, whatever the others release.
        self._held: set[tuple[CapturedCall, CLObject]] = set()
        self._paired: set[CapturedCall] = set()  # releases that undo their own thread's retain
        owed, retained = Counter[tuple[int, CLObject]](), Counter[tuple[int, CLObject]]()
        for call in reversed(calls):
            for counted, change in reference_changes(call):
                owed[call.thread, counted] = max(0, owed[call.thread, counted] - change)
            if call.action is not Action.RETAIN:
                self._held.update((call, used) for used in objects_of(call) if owed.get((call.thread, used)))
        for call in calls:
            for counted, change in reference_changes(call):
                if retained[call.thread, counted] + change >= 0:
                    retained[call.thread, counted] += change
                    self._paired.add(call)

    def of(self, call: CapturedCall) -> list[Claim]:
        """Returns what the call claims of objects, their lifetimes and memory."""
        return [*self._of_objects(call), *_of_memory(call)]

    def _of_objects(self, call: CapturedCall) -> Iterator[Claim]:
        changed = [changed_object(call), *(argument.kernel for argument in call.sets)]
        for used in objects_of(call):
            yield Claim(used, CHANGE if used.origin is call or used in changed else USE)
            if (call, used) not in self._held:
                yield Claim((used, "life"), USE)
        for counted, change in reference_changes(call):
            if change < 0 and call not in self._paired:
                yield Claim((counted, "life"), "release")


def objects_of(call: CapturedCall) -> list[CLObject]:
    """Returns all the objects that a call is given, makes, or passes to a kernel."""
    arguments = (*call.sets, *call.bound)
    passed = (part for argument in arguments for part in (argument.kernel, argument.passed_object))
    return list(dict.fromkeys(objects_in([*call.values.values(), call.result, *passed])))


def _of_memory(call: CapturedCall) -> Iterator[Claim]:
    mode: Hashable = CHANGE
    if call.action in (Action.LAUNCH, Action.FILL) and call.queue and not is_out_of_order(call.queue):
        mode = effect_of(call)  # on one queue, equal commands give the same in any order
    if isinstance(mapping := call.unmapped or call.result, Mapping) and mapping.place:
        yield Claim((mapping.place.memory, "mappings"), CHANGE)  # `unmap` takes the latest
    for access in accesses_of(call):
        writes = access.writes or (isinstance(mapping, Mapping) and mapping.is_for_writing)
        yield Claim((access.root, "bytes"), mode if writes else USE, access.start, access.end)
    kernel = call.get(Role.SUBJECT) if call.action is Action.LAUNCH else None
    if isinstance(kernel, Kernel) and kernel.program and kernel.program.facts.has_program_variables:
        yield Claim((kernel.program, "bytes"), mode)
