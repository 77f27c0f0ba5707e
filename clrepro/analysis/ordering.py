"""Answers what happens before what: the order that OpenCL guarantees among commands and the host.

Commands form a graph. A command follows the events in its wait list, and the command before it on an in-order
queue or the last barrier on an out-of-order one. Each also has a vector clock, which says how many commands
of each queue are sure to be over before it. The clock answers most questions at once, and the graph is
searched only for a command of an out-of-order queue. Every edge is walked once to learn that a command is
complete, and once to learn that no user event holds it any longer, so the work is linear in the stream.

Threads that share a queue may enqueue in any order. So a queue has a lane for each of them, and a command
follows only those commands of the other lanes that its thread knows to have been enqueued.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator

from clrepro.analysis.accesses import uses_memory
from clrepro.analysis.creation import is_out_of_order
from clrepro.analysis.stream import Call, CLObject, Operation, Place
from clrepro.analysis.threads import HostThread, Moment, ThreadPool, VectorClock, joined
from clrepro.opencl.constants import ERRORS
from clrepro.opencl.functions import Action, Role

FAILED_EVENT = ERRORS["CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"]

_COVERING = (Action.MARKER, Action.BARRIER, Action.FINISH)  # with no wait list, they follow their whole queue
_NO_FAILURES: frozenset[Command] = frozenset()


class Queue:
    """One lane of a queue: commands that were enqueued in a fixed order. One thread needs only one."""

    def __init__(self, handle: CLObject) -> None:
        self.handle, self.is_out_of_order = handle, is_out_of_order(handle)
        self.commands: list[Command] = []
        self.barriers: list[Command] = []
        self.flushed = 0  # how many of its commands have surely been sent to the device
        self.fence: Command | None = None  # what its next command must follow
        self.loose_ends: dict[Command, None] = {}  # if out of order: those that none of its commands follows


class Command:
    """An enqueued command, or a user event, which has no queue."""

    __slots__ = (
        *("call", "queue", "number", "index", "predecessors", "clock", "follows_whole_queue"),
        *("holds", "held_successors", "failures", "known_successors", "holder"),
    )

    def __init__(
        self, call: Call, queue: Queue | None, index: int, predecessors: Collection[Command]
    ) -> None:
        self.call, self.queue, self.index, self.predecessors = call, queue, index, predecessors
        self.number = len(queue.commands) + 1 if queue else 0
        self.follows_whole_queue = True  # so its own queue needs no entry in its clock
        self.clock: VectorClock = {}
        self.holds = 0  # how many predecessors cannot run before some user event is signalled
        self.held_successors: list[Command] | None = None
        self.holder: Command | None = None  # a user event that held it when it was enqueued
        self.failures = _NO_FAILURES  # the user events before it that were set to an error
        self.known_successors: set[Command] | None = None  # what searches have found


class Ordering:
    """The graph of commands. Each call goes to `issue`, and then to `wait`."""

    def __init__(self) -> None:
        self.host = self.main = HostThread()  # `host` is the thread that makes the next call
        self.queues: dict[CLObject, list[Queue]] = {}
        self.events: dict[CLObject, Command] = {}
        self.commands: dict[Call, Command] = {}
        self.unsignalled: dict[Command, None] = {}
        self.signals: dict[Command, Call] = {}  # each user event, and the call that set its status
        self.pending: dict[Command, None] = {}  # the commands that no thread has waited for, oldest first
        # These stay empty until a second thread starts. All threads know what came before that.
        self.is_concurrent = False
        self.moments: dict[Operation, Moment] = {}
        self._learnt: dict[Command, list[Moment]] = {}  # when threads learnt that it is complete
        self._known_at_start: dict[Command, VectorClock] = {}
        self._pool = ThreadPool()
        self._count = 0

    @property
    def awaited(self) -> Collection[Command]:
        """What the thread's latest call waits for, if it blocks."""
        return self.host.awaited

    def start_thread(self, clocks: Iterable[VectorClock], complete: Collection[Command] = ()) -> HostThread:
        """Returns a new thread, which knows what the clocks do, and that those commands are complete."""
        self.is_concurrent = True
        starter, self.host = self.host, self._pool.start(joined([*clocks, *map(self._clock_at, complete)]))
        if any(lanes[0].is_out_of_order for lanes in self.queues.values()):
            self.learn(complete, None)
        else:  # which spares each of many callbacks a walk through all the commands before its own
            self.host.acquire([_joined_clock(complete)])
        started, self.host = self.host, starter
        return started

    def note_moment(self, operation: Operation) -> None:
        """Notes that the current thread does the operation now."""
        if self.is_concurrent:
            self.moments[operation] = self.host.tick()

    def issue(self, call: Call) -> list[Command]:
        """Adds what the call enqueues, makes or signals. Returns the commands that this frees to run."""
        host, action = self.host, call.function.action
        host.awaited = ()
        if call.function.enqueues and not call.code and (handle := call.queue):
            command = self.commands[call] = self._enqueue(call, self._queue(handle))
            self.pending[command] = None
            if event := call.event:
                self.events[event] = command
            if call.get(Role.BLOCKING):
                host.awaited = (command,)
                self._flush([command])
            return [] if command.holds else [command]
        if call.code == FAILED_EVENT or (action is Action.WAIT and not call.code):
            host.awaited = self._listed(call) if call.blocks else ()
            self._flush(self.awaited)
        elif call.code:
            pass
        elif action is Action.FINISH and call.queue and (call.queue in self.queues or self.is_concurrent):
            host.awaited = (self._last_of(self._queue(call.queue), call),)
            self._flush(self.awaited)
        elif call.function.waits_for_users and isinstance(freed := call.get(Role.SUBJECT), Place):
            running = self.commands.values() if self.is_concurrent else self.pending
            users = (command for command in running if uses_memory(command.call, freed.memory))
            host.awaited = [user for user in users if self.is_done(user.call)]
            self._flush(self.awaited)
        elif action is Action.FLUSH or action is Action.RELEASE:
            self._flush_queue(call.queue or call.get(Role.SUBJECT))
        elif action is Action.SIGNAL:
            return self._set_status(call)
        elif action is Action.CREATE and call.result and call.result.ctype == "cl_event":
            self._add_user_event(call, call.result)
        return []

    def wait(self, call: Call) -> list[Command]:
        """Lets the host wait in the call just issued, and returns the commands that it learns are over."""
        if not (self.awaited and call.returned):
            return []
        # Up to OpenCL 2.1, a blocking write may return once the driver has a copy of the data. So it says
        # nothing about the commands before it.
        if call.action is Action.WRITE and call in self.commands:
            earlier = self.commands[call].predecessors
            if not all(self.is_complete(command) for command in earlier):
                return []
        return self.learn(self.awaited, call)

    def learn(self, awaited: Collection[Command], wait: Operation | None) -> list[Command]:
        """Notes that the commands are complete, and returns all that the thread did not know to be."""
        completed, learnt, unvisited = self.host.completed, [], list(awaited)
        if self.is_concurrent:
            self.host.tick()
        while unvisited:
            command = unvisited.pop()
            if not self.is_complete(command):
                if wait:
                    completed[command] = wait
                if self.is_concurrent:
                    self._learnt.setdefault(command, []).append(self.host.now)
                self.pending.pop(command, None)
                learnt.append(command)
                unvisited += command.predecessors
        if self.is_concurrent:
            self.host.acquire(map(self._clock_at, awaited))
        return learnt

    def is_complete(self, command: Command, clock: VectorClock | None = None) -> bool:
        """Returns whether the current thread, or whatever has that clock, knows the command to be over."""
        if not self.is_concurrent:
            return command in self.host.completed
        clock = self.host.clock if clock is None else clock
        if command.queue and clock.get(command.queue, 0) >= command.number:
            return True
        if moments := self._learnt.get(command):
            return any(moment.is_known_to(clock) for moment in moments)
        return command in self.main.completed

    def is_done(self, operation: Operation, later: Command | None = None) -> bool:
        """Returns whether some thread surely does the operation before a command starts, or before now."""
        moment = self.moments.get(operation)
        return moment is None or moment.is_known_to(self._clock_at(later))

    def _clock_at(self, command: Command | None) -> VectorClock:
        return self._known_at_start.get(command, {}) if command else self.host.clock

    def _note_start(self, command: Command, moment: Moment | None) -> None:
        """Notes what the host knows by the time that the command is free to run."""
        if self.is_concurrent:
            earlier = map(self._clock_at, command.predecessors)
            self._known_at_start[command] = joined([moment.clock if moment else {}, *earlier])

    def signal(self, event: Command) -> list[Command]:
        """Completes a user event, and returns the commands that nothing holds any longer, in their order."""
        del self.unsignalled[event]
        event.holds, freed = 0, [event]
        for command in freed:
            self._note_start(command, self.host.now if command is event else self.moments.get(command.call))
            for successor in command.held_successors or ():
                successor.failures |= command.failures
                successor.holds -= 1
                if not successor.holds:
                    freed.append(successor)
            command.held_successors = None
        return sorted(
            (command for command in freed if command.call in self.commands), key=lambda command: command.index
        )

    def precedes(self, earlier: Command, later: Command | None) -> bool:
        """Returns whether one command is over before another starts, or, with None, before the host goes on.

        It is asked when the later one becomes free to run, so all that led to that counts.
        """
        return self.is_complete(earlier, self._clock_at(later)) or self.follows(later, earlier)

    def follows(self, later: Command | None, earlier: Command) -> bool:
        """Returns whether queues and events alone make one command wait for the other."""
        if later is None or earlier.queue is None:
            return False
        if earlier.queue is later.queue and later.follows_whole_queue:
            return earlier.number < later.number
        if later.clock.get(earlier.queue, 0) >= earlier.number:
            return True
        return earlier.queue.is_out_of_order and _has_path(earlier, later)

    def holding_event(self, commands: Iterable[Command]) -> Command | None:
        """Returns a user event that must be signalled before the commands can all run, if there is one."""
        held = next((command for command in commands if command.holds), None)
        while held and held.holder not in self.unsignalled:
            held = next(earlier for earlier in held.predecessors if earlier.holds)
        return held and held.holder

    def is_queue_held(self, handle: CLObject) -> bool:
        """Returns whether finishing the queue would wait for a user event that has not been signalled."""
        lanes = self.queues.get(handle, ())
        return any(last and last.holds for lane in lanes for last in (lane.fence, *lane.loose_ends))

    def is_flushed(self, command: Command) -> bool:
        """Returns whether the command has surely been sent to its device."""
        return command.queue is None or command.number <= command.queue.flushed

    def failures_before(self, call: Call) -> frozenset[Command]:
        """Returns the failed user events that the call, just issued, or its command waits for."""
        own = [self.commands[call]] if call in self.commands else self._listed(call)
        return _NO_FAILURES.union(*(command.failures for command in (*own, *self.awaited)))

    def _add_user_event(self, call: Call, handle: CLObject) -> None:
        self._count += 1
        event = self.events[handle] = Command(call, None, self._count, ())
        event.holds, event.holder, self.unsignalled[event] = 1, event, None

    def _set_status(self, call: Call) -> list[Command]:
        event = self.events.get(call.get(Role.SUBJECT))
        if event is None or event not in self.unsignalled:
            return []
        self.signals[event] = call
        event.failures = frozenset([event]) if call.values["execution_status"] else _NO_FAILURES
        return self.signal(event)

    def _queue(self, handle: CLObject) -> Queue:
        """Returns the lane that the current thread enqueues in: one whose last command it knows of."""
        lanes = self.queues.setdefault(handle, [])
        for lane in lanes:
            if not self.is_concurrent or self.is_done(lane.commands[-1].call):
                return lane
        lanes.append(Queue(handle))
        return lanes[-1]

    def _in_other_lanes(self, queue: Queue, follows_all: bool) -> Iterator[Command]:
        """Yields the commands of the other lanes that the thread's next command in this one must follow."""
        for lane in self.queues[queue.handle]:
            ordered = lane.barriers if lane.is_out_of_order and not follows_all else lane.commands
            known = bisect_left(ordered, True, key=lambda command: not self.is_done(command.call))
            for at in range(known - 1, -1, -1) if lane is not queue else ():
                if not self.follows(queue.fence, ordered[at]):
                    yield ordered[at]
                if ordered[at].follows_whole_queue or not follows_all:
                    break

    def is_pending(self, command: Command | None) -> bool:
        """Returns whether it is an enqueued command that the host does not know to be complete."""
        return command is not None and command.queue is not None and not self.is_complete(command)

    def _listed(self, call: Call) -> list[Command]:
        return [self.events[event] for event in call.waits if event in self.events]

    def _flush(self, commands: Iterable[Command]) -> None:
        for command in commands:
            if command.queue:
                self._flush_queue(command.queue.handle)

    def _flush_queue(self, handle: CLObject) -> None:
        for lane in self.queues.get(handle, ()):
            lane.flushed = len(lane.commands)

    def _last_of(self, queue: Queue, finish: Call) -> Command:
        """Returns a command that follows all others of the queue. That may take a marker of our own."""
        if queue.fence and not (queue.is_out_of_order or self.is_concurrent):
            return queue.fence
        return self._enqueue(finish, queue)

    def _enqueue(self, call: Call, queue: Queue) -> Command:
        action, fence = call.function.action, queue.fence
        predecessors: Collection[Command] = (fence,) if fence else ()
        if waits := call.waits:
            predecessors = dict.fromkeys([*predecessors, *self._listed(call)])
        elif queue.is_out_of_order and action in _COVERING:
            predecessors = dict.fromkeys(predecessors) | queue.loose_ends
        is_shared = len(self.queues[queue.handle]) > 1
        if is_shared:
            follows_all = not waits and action in _COVERING
            predecessors = dict.fromkeys([*predecessors, *self._in_other_lanes(queue, follows_all)])
        self._count += 1
        command = Command(call, queue, self._count, predecessors)
        queue.commands.append(command)
        if action is Action.BARRIER:
            queue.barriers.append(command)
        if queue.is_out_of_order:
            for earlier in predecessors:
                queue.loose_ends.pop(earlier, None)
            command.follows_whole_queue = not queue.loose_ends
            queue.loose_ends[command] = None
        if not queue.is_out_of_order or action is Action.BARRIER:
            queue.fence = command
        is_plain = not (waits or is_shared or queue.is_out_of_order)
        command.clock = fence.clock if fence and is_plain else _joined_clock(predecessors)
        for earlier in predecessors:
            if earlier.holds:
                command.holds, command.holder = command.holds + 1, earlier.holder
                earlier.held_successors = earlier.held_successors or []
                earlier.held_successors.append(command)
            elif earlier.failures:
                command.failures = (
                    command.failures | earlier.failures if command.failures else earlier.failures
                )
        if not command.holds:
            self._note_start(command, self.moments.get(call))
        return command


def _joined_clock(commands: Iterable[Command]) -> VectorClock:
    clock: VectorClock = {}
    for earlier in commands:
        own = [(earlier.queue, earlier.number)] if earlier.queue and earlier.follows_whole_queue else []
        for queue, number in (*earlier.clock.items(), *own):
            if number > clock.get(queue, 0):
                clock[queue] = number
    return clock


def _has_path(earlier: Command, later: Command) -> bool:
    """Searches backwards from `later`. A find is remembered, so that the next search stops there."""
    goals = earlier.known_successors = earlier.known_successors or set()
    visited, unvisited = {later}, [later]
    while unvisited:
        predecessors = unvisited.pop().predecessors
        if earlier in predecessors or not goals.isdisjoint(predecessors):
            goals.add(later)
            return True
        further = [
            command for command in predecessors if command.index > earlier.index and command not in visited
        ]
        visited.update(further)
        unvisited += further
    return False
