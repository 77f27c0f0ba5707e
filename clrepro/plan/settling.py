"""Finds deferred checks whose reads nothing waits for. Those would blame the driver for being slow."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from clrepro.plan.constants import known_value
from clrepro.plan.ops import Array, Call, Check, Out, Step, Variable, arguments_of, walk

# For each queue, the number of the last command known to be done by some point. On an out-of-order queue
# each command is a queue of its own.
Done = dict[object, int]


class Timeline:
    def __init__(self, out_of_order: Collection[str]) -> None:
        self.out_of_order = out_of_order
        self.host: Done = {}
        self.events: dict[str, Done] = {}
        self.issued: dict[str, Done] = defaultdict(dict)  # all that is done when the queue has drained
        self.fences: dict[str, Done] = defaultdict(dict)  # all that its next command waits for
        self.last: tuple[object, int] = None, 0
        self.before_last: Done = {}  # all that the last command waits for, and itself

    def note(self, call: Call, number: int) -> None:
        arguments = arguments_of(call)
        waits = arguments.get("event_wait_list") or arguments.get("event_list")
        awaited: Done = {}
        for event in waits.items if isinstance(waits, Array) else ():
            _join(awaited, self.events.get(event.name, {}) if isinstance(event, Variable) else {})
        queue = arguments.get("command_queue")
        if call.function == "clWaitForEvents":
            _join(self.host, awaited)
        elif isinstance(queue, Variable) and call.function == "clFinish":
            _join(self.host, self.issued.pop(queue.name, {}))
        elif isinstance(queue, Variable) and call.function.startswith("clEnqueue"):
            is_fence = "Barrier" in call.function or call.function == "clEnqueueWaitForEvents"
            if not waits and (is_fence or "Marker" in call.function):
                _join(awaited, self.issued[queue.name])
            in_order = queue.name not in self.out_of_order
            self.last = queue.name if in_order else (queue.name, number), number
            _join(awaited, {**self.fences[queue.name], self.last[0]: number})
            _join(self.issued[queue.name], awaited)
            self.before_last = awaited
            if in_order or is_fence:
                self.fences[queue.name] = awaited
            if isinstance(event_out := arguments.get("event"), Out):
                self.events[event_out.names[0]] = awaited
            if any(name.startswith("blocking_") and known_value(value) for name, value in arguments.items()):
                _join(self.host, awaited)


def _join(done: Done, more: Done) -> None:
    for queue, number in more.items():
        done[queue] = max(number, done.get(queue, 0))


def unsettled(steps: Iterable[Step], out_of_order: Collection[str]) -> list[Step]:
    timeline, reads = Timeline(out_of_order), []
    for number, (step, op) in enumerate(walk(steps), 1):
        if isinstance(op, Call):
            timeline.note(op, number)
        elif isinstance(op, Check) and op.deferred and op.expect is not None:
            reads.append((step, timeline.last))
    return [step for step, (queue, number) in reads if timeline.host.get(queue, 0) < number]
