"""Decides whether the data in the journal is what each transfer really moved.

The layer copies a read's data when it sees the read to be over, and a write's when the write is enqueued. The
order of the commands says where that was too early or too late.
"""

from clrepro.analysis.creation import is_out_of_order
from clrepro.analysis.ordering import FAILED_EVENT
from clrepro.analysis.ranges import Ranges
from clrepro.analysis.stream import CLObject
from clrepro.analysis.timeline import Timeline
from clrepro.capture.analysis.objects import CapturedCall, origin_of
from clrepro.opencl.functions import Action, Role


class Arrivals:
    """Follows a process's calls, which marks those that race, and takes the data from reads that lost it."""

    def __init__(self, calls: list[CapturedCall]) -> None:
        queues = {call.queue for call in calls} - {None}
        is_serial = len(queues) < 2 and not any(queue and is_out_of_order(queue) for queue in queues)
        self._timeline = Timeline(is_serial)
        self._ordering = self._timeline.ordering
        self._receiving: set[CapturedCall] = set()  # reads and maps that nothing has waited for
        self._host: Ranges[CapturedCall | None] = Ranges(
            None
        )  # the latest read into each byte of host memory
        self._last_blocking_write = 0  # when it returned
        self._has_failed_event = False
        for call in calls:
            if not call.is_inferred or self._reveals_something(call):
                self._follow(call)
        for read in self._receiving:
            read.data = None
        self._busy_queues = dict.fromkeys(command.call.queue for command in self._ordering.pending)
        self._timeline.close()

    @property
    def schedule(self) -> list[CapturedCall]:
        """Returns the calls in an order in which they can take effect."""
        return [call for call in self._timeline.schedule if isinstance(call, CapturedCall)]

    @property
    def is_idle(self) -> bool:
        """Returns whether the application knew all its commands to be over in the end."""
        return not self._busy_queues

    def busy_queues(self) -> list[CLObject]:
        """Returns the queues that the application still held in the end, with commands under way."""
        return [queue for queue in self._busy_queues if queue and queue.references > 0]

    def _reveals_something(self, wait: CapturedCall) -> bool:
        """Keeps a wait that stands for a poll or a callback only if no real wait came before it."""
        wait.omitted = not self._ordering.is_pending(self._ordering.events.get(wait.waits[0]))
        if not wait.omitted:
            wait.also_accepts = (FAILED_EVENT,) if self._has_failed_event else ()
        return not wait.omitted

    def _follow(self, call: CapturedCall) -> None:
        action, overwritten = call.function.action, []
        if call.function.enqueues and not call.code:
            call.is_racy = self._has_failed_event  # what still runs after that is up to the driver
            if action is not Action.LAUNCH:
                overwritten = self._note_transfer(call)
        elif action is Action.SIGNAL and call.values["execution_status"] and not call.code:
            self._has_failed_event = True
        completed = self._timeline.follow(call)
        for command in completed:
            if isinstance(read := command.call, CapturedCall) and read in self._receiving:
                self._receiving.remove(read)
                if read.taken > call.returned:  # by then the application may have changed it
                    read.data = None
        if action is Action.WRITE and call.blocks:
            self._last_blocking_write = call.returned
        commands = self._ordering.commands
        for read in overwritten:
            call.is_racy |= read in commands and not self._ordering.follows(
                commands.get(call), commands[read]
            )

    def _is_arriving(self, read: CapturedCall | None) -> bool:
        """Returns whether the read may still be filling host memory.

        Applications use such memory after a blocking write, and on most drivers that works. The layer's copy
        shows whether it did.
        """
        return (
            read is not None
            and read in self._receiving
            and not (max(read.taken, read.returned) <= self._last_blocking_write)
        )

    def _note_transfer(self, call: CapturedCall) -> list[CapturedCall]:
        """Handles host memory that a read is still filling. Returns the reads that this one overwrites."""
        if (mapping := call.unmapped) and (map_call := origin_of(mapping)) and self._is_arriving(map_call):
            call.data = map_call.data = None
            call.is_untouched = True
        if call.taken or (call.action is Action.MAP and call.result):
            self._receiving.add(call)
        start = _host_address(call)
        if not (start and call.data):
            return []
        size, overwritten = call.data.size, []
        for read in filter(None, self._host.within(start, start + size)):
            if not self._is_arriving(read):
                continue
            if not call.taken:  # a write sends what the read will have brought
                is_same = read.data and _host_address(read) == start and read.data.size == size
                call.data, call.is_incomplete = (read.data, False) if is_same else (call.data, True)
            elif call.get(Role.REGION) and read.get(Role.REGION):  # tiles may lie between each other's rows
                read.may_be_overwritten = call.may_be_overwritten = True
            else:
                read.data = None
                overwritten.append(read)
        if call.taken:
            self._host.set(start, start + size, call)
        return overwritten


def _host_address(call: CapturedCall) -> int:
    ends = call.get(Role.TARGET), call.get(Role.SOURCE)
    return next((address for address in ends if type(address) is int), 0)
