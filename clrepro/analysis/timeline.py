"""Follows a stream in the order in which its operations can run, and finds the hazards of that order."""

from collections.abc import Collection

from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.races import RaceDetector
from clrepro.analysis.stream import Call, Operation


class Timeline:
    def __init__(self, is_serial: bool = False) -> None:
        """`is_serial` promises one in-order queue and no access by the host, so that nothing can race."""
        self.ordering = Ordering()
        self.hazards: list[Hazard] = []
        # All operations in an order in which they can run. A held command comes after the signal it needs.
        self.schedule: list[Operation] = []
        self._races = RaceDetector(self.ordering, self.hazards, is_serial)

    def follow(self, operation: Operation) -> list[Command]:
        """Takes the next operation of the host, and returns the commands that it shows to be complete."""
        self.begin(operation)
        return self.end(operation)

    def begin(self, operation: Operation) -> None:
        """Takes the next operation of the current thread. Other threads may go on before its `end`."""
        ordering = self.ordering
        ordering.note_moment(operation)
        freed = ordering.issue(operation) if isinstance(operation, Call) else ()
        if operation not in ordering.commands:
            self._run(operation, None)
        for command in freed:
            self._run(command.call, command)

    def is_blocked(self, operation: Operation) -> bool:
        """Returns whether the operation that has begun cannot end before some user event is signalled."""
        return isinstance(operation, Call) and any(command.holds for command in self.ordering.awaited)

    def end(self, operation: Operation) -> list[Command]:
        """Ends the operation that has begun, and returns the commands that it shows to be complete."""
        ordering = self.ordering
        if not (isinstance(operation, Call) and ordering.awaited and operation.returned):
            return []
        self.assume_free(ordering.awaited, operation)
        completed = ordering.wait(operation)
        self.hazards += (
            Hazard(HazardKind.UNFLUSHED, operation, earlier.call, earlier.call.queue)
            for command in completed
            or ordering.awaited  # a blocking write may wait, though it proves nothing
            for earlier in command.predecessors
            if not ordering.is_flushed(earlier)
            and earlier.call.queue is not command.call.queue
            and ordering.host.completed.get(earlier, operation) is operation
        )
        return completed

    def assume_free(self, commands: Collection[Command], wait: Operation) -> None:
        """Reports each user event that still holds the commands which the host waits for, and signals it."""
        while event := self.ordering.holding_event(commands):
            self.hazards.append(Hazard(HazardKind.DEADLOCK, wait, event.call, event.call.result))
            self._assume_signalled(event)

    def close(self) -> None:
        """Ends the stream."""
        for event in list(self.ordering.unsignalled):
            held = event.held_successors[0].call if event.held_successors else None
            self.hazards.append(Hazard(HazardKind.UNSIGNALLED, event.call, held, event.call.result))
            self._assume_signalled(event)

    def _assume_signalled(self, event: Command) -> None:
        """Goes on as if the event had been signalled, so that one slip does not cause many hazards."""
        for command in self.ordering.signal(event):
            self._run(command.call, command)

    def _run(self, operation: Operation, command: Command | None) -> None:
        self.schedule.append(operation)
        if not (isinstance(operation, Call) and operation.code):
            self._races.note(operation, command)
