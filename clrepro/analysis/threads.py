"""Answers what happens before what among the threads of the host. A callback is such a thread too."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from clrepro.analysis.stream import Operation

if TYPE_CHECKING:
    from clrepro.analysis.ordering import Command, Queue

# How many operations of each thread, and how many commands of each queue, are sure to be over.
# It is shared, and so never changed.
VectorClock = dict["HostThread | Queue", int]
_MOST_ENDED = 32  # a callback that nothing waits for counts as over once so many later ones have run


class Moment(NamedTuple):
    """The point at which a thread does something, with all that it knows by then."""

    thread: HostThread
    clock: VectorClock

    def is_known_to(self, clock: VectorClock) -> bool:
        """Returns whether it comes before whatever has that clock."""
        return self.clock.get(self.thread, 0) <= clock.get(self.thread, 0)


class HostThread:
    """What one thread of the host has learnt by waiting.

    This is kept apart from the graph of commands, which all threads share, because one thread's wait tells
    another nothing.
    """

    def __init__(self) -> None:
        self.completed: dict[Command, Operation] = {}  # each with the wait that showed it to be complete
        self.awaited: Collection[Command] = ()  # what its latest call waits for, if that blocks
        self.clock: VectorClock = {}
        self.has_ended = False

    @property
    def now(self) -> Moment:
        return Moment(self, self.clock)

    def tick(self) -> Moment:
        """Returns the moment of the thread's next operation."""
        self.clock = self.clock | {self: self.clock.get(self, 0) + 1}
        return self.now

    def acquire(self, clocks: Iterable[VectorClock]) -> None:
        """Learns all that the clocks know, as a thread does when it joins others."""
        self.clock = joined([self.clock, *clocks])


class ThreadPool:
    """Starts threads. One goes on as a thread that has ended where it can, which keeps the clocks short."""

    def __init__(self) -> None:
        self._threads: dict[HostThread, None] = {}  # the one that was started first comes first

    def start(self, clock: VectorClock) -> HostThread:
        """Returns a thread that knows what the clock does."""
        ended = [thread for thread in self._threads if thread.has_ended]
        thread = next((thread for thread in ended if thread.now.is_known_to(clock)), None)
        if thread is None and len(ended) >= _MOST_ENDED:
            thread = ended[0]
            clock = clock | {thread: thread.clock.get(thread, 0)}
        thread = thread or HostThread()
        self._threads.pop(thread, None)
        self._threads[thread] = None
        thread.clock, thread.has_ended = clock, False
        return thread


def joined(clocks: Iterable[VectorClock]) -> VectorClock:
    """Returns the clock that knows all that any of them does."""
    result: VectorClock = {}
    for clock in clocks:
        if not result:
            result = dict(clock)
            continue
        for key, count in clock.items():
            if count > result.get(key, 0):
                result[key] = count
    return result
