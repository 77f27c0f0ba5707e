"""Answers what a command buffer holds, and what enqueuing it runs.

A recorded command is kept as the call that would enqueue it at once, with sync points for its events. So the
rest of the analysis applies to it as it is.
"""

from dataclasses import dataclass, field

from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.stream import Call, CLObject
from clrepro.analysis.timeline import Timeline
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Role, function


@dataclass(eq=False)
class Recording:
    """What is known about one command buffer."""

    buffer: CLObject
    makers: dict[Call, Call] = field(default_factory=dict)  # each command, and the call that recorded it
    commands: tuple[Call, ...] | None = None  # once it is finalized
    runs: list[Call] = field(default_factory=list)
    timeline: Timeline = field(default_factory=Timeline)  # the order among its own commands

    @property
    def allows_simultaneous_use(self) -> bool:
        properties = self.buffer.made_with("properties") or ()
        pairs = dict(zip(properties[::2], properties[1::2], strict=False))
        flags = pairs.get(VALUES["CL_COMMAND_BUFFER_FLAGS_KHR"]) or 0
        return bool(flags & VALUES["CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR"])

    def command_of(self, call: Call) -> Call:
        """Returns the command that a call records. A launch has yet to be given its arguments."""
        values = call.values | {
            "command_queue": call.values["command_queue"] or (self.buffer.made_with("queues") or [None])[0],
            "event_wait_list": call.get(Role.SYNC_WAITS),
            "event": call.get(Role.SYNC_POINT),
        }
        return Call(function(call.function.records), values)

    def add(self, call: Call, command: Call) -> list[Hazard]:
        """Adds the command that the call records, and returns its races with those before it."""
        call.recorded, call.bound, self.makers[command] = command, command.bound, call
        known = len(self.timeline.hazards)
        self.timeline.follow(command)
        races = [
            hazard._replace(operation=call, cause=self.makers[hazard.cause])
            for hazard in self.timeline.hazards[known:]
            if hazard.kind is HazardKind.RACE and isinstance(hazard.cause, Call)
        ]
        call.is_racy = bool(races)
        return races

    def finalize(self) -> None:
        self.commands = tuple(self.makers)

    def run(self, call: Call) -> None:
        """Gives its commands to a call that enqueues the buffer."""
        call.commands = self.commands or ()
        self.runs.append(call)


class Recordings(dict[CLObject, Recording]):
    """The recording of each command buffer of a stream."""

    def __missing__(self, buffer: CLObject) -> Recording:
        return self.setdefault(buffer, Recording(buffer))
