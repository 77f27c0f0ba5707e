"""Puts the calls of several threads in an order that one thread can make.

Calls keep the order in which they began, which is the order of commands on each queue. Only a user event can
make that deadlock: one thread waits for what another signals later. Such a wait moves to just after the
signal. If other commands are enqueued meanwhile, its own command, or a marker, stays in place.
"""

from collections.abc import Collection
from dataclasses import dataclass

from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.stream import CLObject
from clrepro.capture.analysis.objects import CapturedCall, marker_for, wait_for
from clrepro.opencl.functions import Action, Role, function


@dataclass(eq=False)
class _Postponed:
    """A call that blocks until a user event is signalled."""

    call: CapturedCall
    awaited: Collection[Command]
    place: int  # where it began, among the ordered calls


def in_one_thread(calls: list[CapturedCall]) -> tuple[list[CapturedCall], Ordering]:
    """Returns the reordered calls, and an ordering that knows what user events still hold back in the end.

    Waits that never ended come last, so that they hold up nothing that other threads went on to do.
    """
    ordered: list[CapturedCall] = []
    unfinished: list[CapturedCall] = []
    postponed: list[_Postponed] = []
    ordering = Ordering()
    for call in calls:
        if not call.returned and call.blocks:
            unfinished.append(call)
        elif not ordering.unsignalled and not (call.result and call.result.ctype == "cl_event"):
            ordered.append(call)  # nothing holds it back, and so nothing that follows it
        elif waits_for_user_event(ordering, call) and not call.omitted:
            postponed.append(_Postponed(call, ordering.awaited, len(ordered)))
        else:
            ordered.append(call)
            if call.action is Action.SIGNAL:
                ended = [wait for wait in postponed if not ordering.holding_event(wait.awaited)]
                for wait in ended:
                    postponed.remove(wait)
                    _resume(wait, call, ordered, [*ended, *postponed])
    for wait in reversed(postponed):  # nothing that the layer saw has ended it
        ordered[wait.place : wait.place] = _split(wait.call)[0]
    return ordered + unfinished, ordering


def _resume(
    wait: _Postponed, signal: CapturedCall, ordered: list[CapturedCall], others: list[_Postponed]
) -> None:
    """Adds a wait after the signal that has ended it."""
    call, waiting = wait.call, [wait.call]
    meanwhile = [*ordered[wait.place :], *(other.call for other in others if other is not wait)]
    if any(other.function.enqueues or other.action is Action.RELEASE for other in meanwhile):
        command, waiting = _split(call)
        ordered[wait.place : wait.place] = command
        for other in others:
            other.place += len(command) * (other.call.began > call.began)
        for part in (*command, *waiting):
            part.thread, part.began, part.returned = call.thread, call.began, call.returned
    waiting[0].blocked_by = signal
    ordered += waiting


def waits_for_user_event(ordering: Ordering, call: CapturedCall) -> bool:
    """Issues the call, and returns whether it blocks until some user event is signalled."""
    ordering.issue(call)
    return ordering.holding_event(ordering.awaited) is not None


def _split(call: CapturedCall) -> tuple[list[CapturedCall], list[CapturedCall]]:
    """Returns what of a blocking call stays in place, and what waits for it later."""
    if call.action is Action.WAIT or call.function.waits_for_users:
        return [], [call]
    blocking = call.function.name_of(Role.BLOCKING)
    if blocking and call.event:
        call.values[blocking] = 0
        return [call], [wait_for([call.event], call.returned)]
    event = CLObject("cl_event", references=0)
    command = event.origin = call if blocking else marker_for(call.get(Role.QUEUE), [], event)
    if blocking:
        call.values |= {blocking: 0, call.function.name_of(Role.EVENT): [event]}
    return [command], [
        wait_for([event], call.returned),
        CapturedCall(function("clReleaseEvent"), {"event": event}),
    ]
