"""Answers when a callback is due, what it knows by then, and which calls it may not make."""

from collections import Counter
from dataclasses import dataclass, field

from clrepro.analysis.accesses import access_to, accesses_of
from clrepro.analysis.lifetime import objects_in, reference_changes
from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.stream import Call, CLObject, Kernel, Mapping, Memory
from clrepro.analysis.threads import VectorClock
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, Role

_EXPENSIVE = ("cl_context", "cl_command_queue")


def is_forbidden_in_callback(call: Call) -> bool:
    """Returns whether OpenCL leaves the call undefined there: it blocks, or makes a context or a queue."""
    return call.blocks or call.action is Action.BUILD or call.function.returns in _EXPENSIVE


def awaited_status(registration: Call) -> int:
    """Returns the status of an event that a callback is set for. A destructor's counts as complete."""
    return registration.values.get("command_exec_callback_type") or VALUES["CL_COMPLETE"]


@dataclass(eq=False)
class Callback:
    """One setting of a callback."""

    registration: Call
    subject: CLObject
    clocks: list[VectorClock]  # of the calls that it surely comes after
    commands: list[Command] = field(default_factory=list)  # those that must run before it is due
    is_due: bool = False

    @property
    def complete(self) -> list[Command]:
        """The commands that are over when it runs."""
        if (status := awaited_status(self.registration)) == VALUES["CL_RUNNING"]:
            return [earlier for command in self.commands for earlier in command.predecessors]
        return [] if status else self.commands


class Callbacks:
    """Takes each call after `Ordering.issue`. A callback is due as soon as nothing can hold it up."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._held: list[Callback] = []  # by a user event
        self._due: list[Callback] = []
        self._destructors: dict[CLObject, list[Callback]] = {}
        self._holds = Counter[CLObject]()  # its references, and the living objects that were made from it

    def register(self, call: Call) -> Callback:
        """Adds the callback that the call sets."""
        subject = call.get(Role.SUBJECT) or CLObject("", is_foreign=True)
        callback = Callback(call, subject, [self._ordering.host.clock])
        if subject.ctype == "cl_event" or subject.is_foreign:
            callback.commands = list(filter(None, [self._ordering.events.get(subject)]))
            self._sort(callback)
        else:
            self._destructors.setdefault(subject, []).append(callback)
        return callback

    def follow(self, call: Call) -> None:
        """Notes what the call makes, releases or signals."""
        made = [call.result, *(given for given in objects_in(call.values.values()) if given.origin is call)]
        for child in filter(None, () if call.code else made):
            if not isinstance(child, Mapping):
                self._holds.update([child, *_parents(child)])
        for counted, change in reference_changes(call):
            self.count(counted, change)
        if call.action is Action.SIGNAL:
            self.reconsider()

    def reconsider(self) -> None:
        """Looks again at the callbacks that a user event held up."""
        held, self._held = self._held, []
        for callback in held:
            self._sort(callback)

    def count(self, counted: CLObject, change: int) -> None:
        """Changes the number of holds on an object, which is destroyed once there is none."""
        was_alive = self._holds[counted] > 0
        self._holds[counted] += change
        if not was_alive or self._holds[counted] > 0:
            return
        for callback in reversed(self._destructors.pop(counted, [])):
            callback.clocks.append(self._ordering.host.clock)
            callback.commands = [command for command in self._ordering.pending if _uses(command, counted)]
            self._sort(callback)
        for parent in _parents(counted):
            self.count(parent, -1)

    def take_due(self) -> list[Callback]:
        """Returns the callbacks that have become due since this was last asked."""
        due, self._due = self._due, []
        return due

    def _sort(self, callback: Callback) -> None:
        callback.is_due = not any(command.holds for command in callback.commands)
        (self._due if callback.is_due else self._held).append(callback)


def _parents(child: CLObject) -> list[CLObject]:
    """Returns the objects that the child keeps alive."""
    if isinstance(child, Kernel):
        return list(filter(None, [child.program]))
    within = child.within.memory if isinstance(child, Memory) and child.within else None
    parents = child.made_with("context"), child.origin and child.origin.queue, within
    return [parent for parent in parents if parent and parent.ctype != "void*"]


def _uses(command: Command, used: CLObject) -> bool:
    if not isinstance(used, Memory):
        return bool(command.queue and command.queue.handle.made_with("context") is used)
    whole = access_to(used, writes=True)
    return any(access.root is whole.root and access.overlaps(whole) for access in accesses_of(command.call))
