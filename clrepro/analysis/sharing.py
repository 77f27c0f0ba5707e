"""Finds what can go wrong where threads share an object: a kernel, a reference count or a queue.

The stream shows one interleaving of the threads. These questions are about all the others too.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from itertools import accumulate

from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.stream import Call, CLObject, Kernel, Operation
from clrepro.analysis.threads import HostThread, Moment
from clrepro.opencl.functions import Action, Role

_CHANGING = (
    Action.SET_ARGUMENT,
    Action.SET_EXEC_INFO,
    Action.BUILD,
    Action.CONFIGURE,
    Action.RECORD,
    Action.FINALIZE,
)
_Change = tuple[CLObject, int, Call]  # of a reference count


def changed_object(call: Call) -> CLObject | None:
    """Returns the object that the call changes, and that no other thread may therefore use meanwhile."""
    subject = call.get(Role.SUBJECT) if call.action in _CHANGING else None
    return subject if isinstance(subject, CLObject) else None


def effect_of(call: Call) -> Hashable:
    """Returns a value that is equal for two commands which do the same to the same memory."""
    ignored = {call.function.name_of(role) for role in (Role.WAITS, Role.EVENT, Role.BLOCKING)}
    values = [value for name, value in call.values.items() if name not in ignored]
    arguments = frozenset((argument.index, argument.size, argument.value) for argument in call.bound)
    return call.name, arguments, *map(_comparable, values)


def _comparable(value: object) -> Hashable:
    if isinstance(value, Kernel):  # each thread needs a kernel object of its own
        return value.program, value.function
    if isinstance(value, list | dict):
        return tuple(map(_comparable, value.values() if isinstance(value, dict) else value))
    return value


class SharedObjects:
    """Takes the operations of a stream that has several threads, with the objects that each one uses."""

    def __init__(self, ordering: Ordering, hazards: list[Hazard]) -> None:
        self._ordering, self._hazards = ordering, hazards
        self._uses: defaultdict[CLObject, list[Operation]] = defaultdict(list)
        self._last_change: dict[CLObject, Call] = {}
        self._dependents: defaultdict[CLObject, dict[HostThread, Call]] = defaultdict(dict)
        self._waits: defaultdict[CLObject, defaultdict[HostThread, list[tuple[Call, Command]]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def note(self, operation: Operation, used: Iterable[CLObject]) -> None:
        """Notes the operation that the current thread has just begun."""
        for shared in used:
            self._uses[shared].append(operation)
            if shared.origin and not self._ordering.is_done(shared.origin):
                self._hazards.append(Hazard(HazardKind.SHARED, operation, shared.origin, shared))
            elif isinstance(operation, Call) and not operation.code:
                self._check_change(operation, shared)
        if not isinstance(operation, Call):
            return
        for command in self._ordering.awaited:
            if command.queue and (operation.action is Action.FINISH or not command.queue.is_out_of_order):
                self._waits[command.queue.handle][self._ordering.host].append((operation, command))

    def close(self, changes: Iterable[_Change]) -> None:
        """Ends the stream, whose changes to reference counts are given."""
        by_object: defaultdict[CLObject, list[_Change]] = defaultdict(list)
        for change in changes:
            by_object[change[0]].append(change)
        for counted, own_changes in by_object.items():
            if not counted.is_used_after_release:
                self._hazards += self._early_releases(counted, own_changes)
        self._hazards += self._possible_deadlocks()

    def _check_change(self, call: Call, shared: CLObject) -> None:
        is_change = changed_object(call) is shared
        if not (is_change or call.function.enqueues or call.action is Action.CREATE):
            return
        rivals = [
            self._last_change.get(shared),
            *(self._dependents.pop(shared, {}).values() if is_change else ()),
        ]
        if rival := next((rival for rival in rivals if rival and not self._ordering.is_done(rival)), None):
            self._hazards.append(Hazard(HazardKind.SHARED, call, rival, shared))
        if is_change:
            self._last_change[shared] = call
        else:
            self._dependents[shared][self._ordering.host] = call

    def _early_releases(self, counted: CLObject, changes: list[_Change]) -> Iterator[Hazard]:
        """Yields a use that some interleaving puts after the last release, if there is one."""
        moments, first_count = self._ordering.moments, 1
        by_thread: defaultdict[HostThread, list[_Change]] = defaultdict(list)
        for change in changes:
            if moment := moments.get(change[2]):
                by_thread[moment.thread].append(change)
            else:
                first_count += change[1]
        totals = {thread: [0, *accumulate(change[1] for change in own)] for thread, own in by_thread.items()}
        lowest = cache(lambda thread, start, end: min(totals[thread][start : end + 1]))
        for use in self._uses[counted]:
            count, rival, now = first_count, None, moments[use]
            for thread, own in by_thread.items():
                end = bisect_left(own, True, key=lambda change: now.is_known_to(moments[change[2]].clock))
                start = bisect_left(
                    own, True, hi=end, key=lambda change: not moments[change[2]].is_known_to(now.clock)
                )
                count += lowest(thread, start, end)
                rival = own[end - 1][2] if start < end else rival
            if count <= 0 and rival:
                yield Hazard(HazardKind.MAY_BE_RELEASED, use, rival, counted)
                return

    def _possible_deadlocks(self) -> Iterator[Hazard]:
        """Yields the waits that may get behind a command whose user event is only signalled after them."""
        ordering, moments = self._ordering, self._ordering.moments
        for handle, lanes in ordering.queues.items():
            for held in (command for lane in lanes for command in lane.commands if len(lanes) > 1):
                for gate in dict.fromkeys([held.holder, *held.predecessors]):
                    signal = ordering.signals.get(gate) if gate else None
                    if gate and signal in moments and held.call in moments and held.call in ordering.commands:
                        assert signal is not None
                        for wait in self._overtaken_waits(handle, moments[held.call], moments[signal]):
                            yield Hazard(HazardKind.MAY_DEADLOCK, wait, held.call, gate.call.result)

    def _overtaken_waits(self, queue: CLObject, enqueuing: Moment, signal: Moment) -> Iterator[Call]:
        """Yields each thread's last wait before the signal, if the enqueuing may come before its command."""
        moments = self._ordering.moments
        for waits in self._waits[queue].values():
            before = bisect_right(
                waits, False, key=lambda wait: not moments[wait[0]].is_known_to(signal.clock)
            )
            wait, awaited = waits[before - 1]
            own = moments.get(awaited.call)
            if before and own and not (own.is_known_to(enqueuing.clock) or enqueuing.is_known_to(own.clock)):
                yield wait
