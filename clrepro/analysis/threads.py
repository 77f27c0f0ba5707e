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


def started_after(clock: VectorClock) -> HostThread:
    """Returns a thread that knows what the clock does. Going on as one that has ended keeps clocks short."""
    ended = (thread for thread in clock if isinstance(thread, HostThread) and thread.has_ended)
    thread = next((thread for thread in ended if thread.now.is_known_to(clock)), None) or HostThread()
    thread.clock, thread.has_ended = clock, False
    return thread


def joined(clocks: Iterable[VectorClock]) -> VectorClock:
    """Returns the clock that knows all that any of them does."""
    result: VectorClock = {}
    for clock in clocks:
        for key, count in clock.items():
            if count > result.get(key, 0):
                result[key] = count
    return result
