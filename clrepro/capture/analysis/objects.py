"""What a capture knows about an application's calls and objects, beyond what `analysis.stream` holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from clrepro.analysis.definedness import Uncertainty
from clrepro.analysis.stream import Argument, Call, CLObject
from clrepro.capture.analysis.binaries import Recipe
from clrepro.capture.recording.journal import Device, Journal
from clrepro.opencl.functions import Role, function

if TYPE_CHECKING:
    from clrepro.capture.analysis.conflicts import Claim


class Blob(NamedTuple):
    """Bytes that stay in the journal until they are needed."""

    journal: Journal
    position: int

    @property
    def size(self) -> int:
        return self.journal.size(self.position)

    def read(self) -> bytes:
        return self.journal.blob(self.position)


@dataclass(eq=False, slots=True)
class ListedObject(CLObject):
    """A platform or a whole device, which the application finds and does not make."""

    device: Device | None = None  # for a platform, one of its devices


@dataclass(eq=False, slots=True)
class CapturedCall(Call):
    """A call of the application. Its `began` and `returned` are positions in the journal.

    Its `thread` is negative inside a callback, and 0 for a call that the application did not make.
    """

    began: int = 0
    data: Blob | None = None  # sent or received
    taken: int = 0  # the journal's position when received data was copied
    sets: tuple[Argument, ...] = ()  # the argument that it sets, or those set right before a launch
    omitted: bool = False
    also_accepts: tuple[int, ...] = ()
    has_callback: bool = False  # one that the spec does not keep
    callback: CapturedCallback | None = None  # the one that it sets
    blocked_by: CapturedCall | None = None  # for a wait: the signal, from elsewhere, that ended it
    is_inferred: bool = False  # a wait that stands for a poll or a callback which showed a command to be over
    is_opaque: bool = False  # an extension's call, which may have changed any memory
    is_incomplete: bool = False  # its data holds pointers, or is in some other way not all that it passes
    is_untouched: bool = False  # an unmap of memory that the application had no chance to write
    may_be_overwritten: bool = False  # by another read into the same host memory
    uncertainty: Uncertainty = Uncertainty.LOST  # of the data that it received
    recipe: Recipe | None = None  # how the application built the binary that this call loads
    keys: dict[str, Any] | None = None  # further keys for its step


@dataclass(eq=False)
class CapturedCallback:
    """A callback of an event, or a destructor, that the application has set."""

    registration: CapturedCall
    thread: int  # that of the calls inside it
    statuses: list[int] = field(default_factory=list)  # what it was told, each time that it ran
    is_whole: bool = False  # the spec's callback makes all of its calls
    body: list[CapturedCall] = field(default_factory=list)  # those calls
    claims: list[Claim] = field(default_factory=list)  # and their claims
    name: str = ""

    @property
    def subject(self) -> CLObject:
        subject: CLObject = self.registration.get(Role.SUBJECT)
        return subject


@dataclass(eq=False)
class Called:
    """A wait for a callback's one call."""

    callback: CapturedCallback
    thread: int
    status: int | str | None  # as the step has it
    is_prompt: bool  # no command has still to run first

    @property
    def was_told_otherwise(self) -> bool:
        """Whether the application's callback ran twice, or was not told of the failure that it should be."""
        statuses = self.callback.statuses
        must_fail = self.status not in (None, "complete")
        return len(statuses) > 1 or (must_fail and any(status >= 0 for status in statuses))


@dataclass(eq=False)
class Threads:
    """Calls that several threads make together."""

    bodies: list[list[Entry]]

    @property
    def calls(self) -> list[CapturedCall]:
        return [entry for body in self.bodies for entry in body if isinstance(entry, CapturedCall)]


class Pause:
    """Gives other threads the time to begin the waits that the next call ends."""


Entry = CapturedCall | Called | Threads | Pause  # what a step is written from


def origin_of(made: CLObject) -> CapturedCall | None:
    """Returns the call that made the object."""
    return made.origin if isinstance(made.origin, CapturedCall) else None


def device_of(listed: CLObject | None) -> Device | None:
    """Returns the description of a platform or a whole device, and None for any other object."""
    return listed.device if isinstance(listed, ListedObject) else None


def setting_of(argument: Argument, thread: int = 0) -> CapturedCall:
    """Returns a call that sets one kernel argument."""
    return CapturedCall(function("clSetKernelArg"), {}, thread=thread, sets=(argument,))


def finish_of(queue: CLObject) -> CapturedCall:
    """Returns a call that finishes the queue."""
    return CapturedCall(function("clFinish"), {"command_queue": queue})


def flush_of(queue: CLObject, thread: int) -> CapturedCall:
    """Returns a call that flushes the queue."""
    return CapturedCall(function("clFlush"), {"command_queue": queue}, thread=thread)


def wait_for(events: list[CLObject], returned: int, thread: int = 0) -> CapturedCall:
    """Returns a call that waits for the events."""
    values = {"num_events": len(events), "event_list": events}
    return CapturedCall(function("clWaitForEvents"), values, thread=thread, returned=returned)


def marker_for(queue: CLObject, waits: list[CLObject], event: CLObject | None) -> CapturedCall:
    """Returns a call that enqueues a marker."""
    values = {
        "command_queue": queue,
        "num_events_in_wait_list": len(waits),
        "event_wait_list": waits or None,
        "event": event and [event],
    }
    return CapturedCall(function("clEnqueueMarkerWithWaitList"), values)
