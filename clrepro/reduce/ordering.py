"""What happens before what, and the hazards of order: races, deadlocks and missing flushes."""

from collections.abc import Mapping
from dataclasses import dataclass

from clrepro.plan.constants import known_value
from clrepro.plan.ops import Array, Call, Value, Variable
from clrepro.plan.settling import Done, Timeline
from clrepro.reduce.flow import Flow, Tag

_FLUSHING = ("clFlush", "clFinish", "clReleaseCommandQueue")


@dataclass(frozen=True)
class Command:
    tag: Tag
    queue: str
    lane: object  # its queue, or itself if that is out of order
    number: int
    after: Done


@dataclass(eq=False)
class Gate:
    """A user event."""

    tag: Tag
    status: int | None = None


class Order:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.out_of_order: set[str] = set()
        self.timeline = Timeline(self.out_of_order)
        self.number = 0
        self.pending: list[Command] = []
        self.gates: dict[str, Gate] = {}
        self.closed: set[Gate] = set()
        self.failed: set[Gate] = set()
        self.event_queues: dict[str, str] = {}
        self.flushed: dict[str, int] = {}
        self.doubts: list[tuple[Command, Tag, set[Gate]]] = []  # races, unless a gate opens late enough

    def is_done(self, command: Command, by: Done | None = None) -> bool:
        return (self.timeline.host if by is None else by).get(command.lane, 0) >= command.number

    def note(self, call: Call, arguments: Mapping[str, Value], tag: Tag) -> Command | None:
        """Gives the command that the call enqueues. `settle` follows, once its accesses are noted."""
        self.number += 1
        # The timeline is told later that the host has waited: the command's own races come first.
        host, self.timeline.host = self.timeline.host, {}
        self.timeline.note(call, self.number)
        self._waited, self.timeline.host = self.timeline.host, host
        queue = arguments.get("command_queue")
        if call.function == "clCreateUserEvent" and call.result:
            self.gates[call.result] = gate = Gate(tag)
            self.timeline.events[call.result] = {gate: 1}
            self.closed.add(gate)
        elif call.function == "clSetUserEventStatus" and isinstance(event := arguments["event"], Variable):
            self._signal(event.name, known_value(arguments["execution_status"]) or 0, tag)
        elif call.function == "clWaitForEvents" and isinstance(events := arguments["event_list"], Array):
            names = (event.name for event in events.items if isinstance(event, Variable))
            self.flushed |= {self.event_queues.get(name, ""): self.number for name in names}
        if not isinstance(queue, Variable):
            return None
        if call.function in _FLUSHING or self._waited:
            self.flushed[queue.name] = self.number
        if not call.function.startswith("clEnqueue"):
            return None
        self.event_queues |= dict.fromkeys(getattr(arguments.get("event"), "names", ()), queue.name)
        command = Command(tag, queue.name, self.timeline.last[0], self.number, self.timeline.before_last)
        self.pending.append(command)
        return command

    def failures(self, command: Command | None) -> frozenset[tuple[Tag, int | None]]:
        """The failed user events behind the latest call, which may be why it expects an error."""
        behind = command.after if command else self._waited
        return frozenset((gate.tag, gate.status) for gate in self.failed if gate in behind)

    def settle(self, tag: Tag, is_asked_about: bool) -> None:
        waited, host = self._waited, self.timeline.host
        if is_asked_about:
            self.flow.running |= {command.tag for command in self.pending}
            self.flow.awaited |= {command.tag for command in self.pending if self.is_done(command, waited)}
        if not waited:
            return
        self.flow.hazards |= {("deadlock", tag, gate.tag) for gate in self.closed if gate in waited}
        host |= {lane: number for lane, number in waited.items() if number > host.get(lane, 0)}
        for command in self.pending:
            if waited.get(command.lane) == command.number > self.flushed.get(command.queue, 0):
                self.flow.hazards.add(("unflushed", command.tag))
        self.pending = [command for command in self.pending if not self.is_done(command)]

    def conflict(self, earlier: Command, later: Command | None, tag: Tag) -> bool:
        """Says whether the two are ordered, and notes a race if not. No `later` means the host."""
        if self.is_done(earlier) or (later and self.is_done(earlier, later.after)):
            return True
        if later and (gates := {gate for gate in self.closed if gate in later.after}):
            self.doubts.append((earlier, tag, gates))
        else:
            self.flow.hazards.add(("race", tag, earlier.tag))
        return False

    def _signal(self, name: str, status: int, tag: Tag) -> None:
        if (gate := self.gates.get(name)) in self.closed and gate:
            gate.status = status
            self.closed.remove(gate)
            self.failed |= {gate} if status < 0 else set()
            self.flow.needs[gate.tag].add(tag)
            self.doubts = [each for each in self.doubts if not (gate in each[2] and self.is_done(each[0]))]

    def close(self) -> None:
        self.flow.hazards |= {("race", tag, earlier.tag) for earlier, tag, _ in self.doubts}
        self.flow.hazards |= {("unsignalled", gate.tag) for gate in self.closed}
