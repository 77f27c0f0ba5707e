"""How the application ended, and what of that becomes `observed`."""

import math
from dataclasses import dataclass

from clrepro.analysis.ordering import Ordering
from clrepro.capture.analysis.arrivals import Arrivals
from clrepro.capture.analysis.history import History
from clrepro.capture.analysis.objects import (
    CapturedCall,
    finish_of,
    wait_for,
)
from clrepro.capture.analysis.threads import waits_for_user_event
from clrepro.capture.analysis.uncertainty import classify_reads
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.application import Ending
from clrepro.opencl.constants import spelled_error
from clrepro.opencl.functions import BUILDS, LAUNCHES, Action
from clrepro.plan.lowering import DEFAULT_TIMEOUT
from clrepro.spec.problems import Document

_CLEANING_UP = (Action.QUERY, Action.LIST, Action.RELEASE, Action.FINISH, Action.FLUSH, Action.UNLOAD)
_SHORTEST_HANG = 10  # seconds; a correct driver may need several to compile a kernel at its launch
_FIRST_INVALID = -30  # errors above this one speak of the device or the build, not of the arguments


@dataclass(frozen=True)
class Process:
    """The history of one process, with its calls in the order of one thread."""

    history: History
    calls: list[CapturedCall]
    ordering: Ordering  # knows what user events still hold back


def conclude(process: Process, ending: Ending, may_fail: bool, caveats: Caveats) -> Document | None:
    """Completes the process's calls, classifies its reads, and returns the signature of its failure."""
    header, calls = process.history.journal.header, process.calls
    unfinished = [call for call in calls if not call.returned and not call.omitted]
    waited = max((ending.at - since for since, _ in header.waiting), default=0)
    observed = None
    if may_fail and ending.cut_short(header.process) and waited >= ending.hang_seconds:
        polled = [
            event for since, event in process.history.polled() if ending.at - since >= ending.hang_seconds
        ]
        waits = [wait_for([event], 0) for event in polled]
        calls += waits
        unfinished += waits
        observed = _hang(process, unfinished, waited, caveats)
    elif may_fail and not ending.cut_short(header.process):
        observed = _crash_or_error(process, unfinished, ending)
    for call in unfinished:
        is_held = (
            observed
            and observed["symptom"] == "crash"
            and call.blocks
            and waits_for_user_event(process.ordering, call)
        )
        if not observed or is_held:
            caveats.add("unfinished", call.name)
            call.omitted = True
    arrivals = Arrivals(calls)
    classify_reads(arrivals.schedule, caveats)
    if observed and observed["symptom"] in ("hang", "crash"):
        _tighten(observed, calls, [call for call in unfinished if not call.omitted], arrivals, caveats)
    if not (observed and observed["symptom"] == "crash" and header.exiting_thread and not unfinished):
        # To exit under a running command may crash a correct driver, or miss a crash that was to come.
        queues = [queue for queue in arrivals.busy_queues() if not process.ordering.is_queue_held(queue)]
        finishing = [
            call.values["command_queue"]
            for call in unfinished
            if call.action is Action.FINISH and not call.omitted
        ]
        calls += [finish_of(queue) for queue in queues if queue not in finishing]
    if observed and observed["symptom"] == "crash" and not ("signal" in observed or header.exiting_thread):
        observed["symptom"] = ["crash", "hang"]  # it died in a call, perhaps by the hand of its own watchdog
    return observed


def _hang(
    process: Process, unfinished: list[CapturedCall], waited: float, caveats: Caveats
) -> Document | None:
    if not unfinished:
        return None
    slowest = process.history.journal.header.slowest
    timeout = math.ceil(max(_SHORTEST_HANG, 4 * slowest, min(waited, DEFAULT_TIMEOUT)))
    has_failed_event = any(
        call.action is Action.SIGNAL and not call.code and call.values["execution_status"]
        for call in process.calls
    )
    for call in unfinished:
        call.keys = {"id": "hangs", "timeout": timeout} if call is unfinished[0] else {"timeout": timeout}
        if has_failed_event and call.blocks:  # then a correct driver may well answer with this
            call.keys["returns"] = ["CL_SUCCESS", "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"]
        if waits_for_user_event(process.ordering, call):
            caveats.add("gate")
    return {"symptom": "hang"}


def _crash_or_error(process: Process, unfinished: list[CapturedCall], ending: Ending) -> Document | None:
    header = process.history.journal.header
    is_command, has_exited = header.process == ending.process, bool(header.exiting_thread)
    crashed = ending.signal is not None and (is_command or not has_exited)
    has_died = not has_exited and (ending.status != 0 or not is_command)
    # A driver that calls exit() in the middle of a call has crashed too.
    in_call = any(has_died or call.thread == header.exiting_thread for call in unfinished)
    if ending.status and not (unfinished and (crashed or in_call)) and (error := _fatal_error(process.calls)):
        return error
    if not (crashed or in_call):
        return None
    if unfinished:
        unfinished[-1].keys = {"id": "crashes"}
    return {"symptom": "crash", **({"signal": ending.signal} if crashed else {})}


def _fatal_error(calls: list[CapturedCall]) -> Document | None:
    """Returns the signature of an error that the application gave up on, and cuts off what follows it."""
    made_calls = [(at, call) for at, call in enumerate(calls) if not call.omitted]
    first = next((index for index, (_, call) in enumerate(made_calls) if call.code), None)
    if first is None:
        return None
    at, failed = made_calls[first]
    done = [
        call.name for _, call in made_calls[first + 1 :] if not call.code and call.action not in _CLEANING_UP
    ]
    errors = sum(bool(call.code) for _, call in made_calls)
    is_invalid = -1000 < failed.code <= _FIRST_INVALID
    if LAUNCHES & set(done) or (is_invalid and (done or errors > 1)):
        return None
    for call in calls[at + 1 :]:
        if call.name == "clReleaseCommandQueue" and not (call.code or call.omitted):
            call.values["command_queue"].references += 1
        call.omitted = True
    del calls[at + 1 :]
    failed.keys = {"id": "fails"}
    code = spelled_error(failed.code)
    return {"symptom": "build-failure" if failed.name in BUILDS else "error", "step": "fails", "error": code}


def _tighten(
    observed: Document,
    calls: list[CapturedCall],
    unfinished: list[CapturedCall],
    arrivals: Arrivals,
    caveats: Caveats,
) -> None:
    """Names the failing call, unless commands under way make it a matter of timing where the fault shows."""
    names = {call.name for call in unfinished if call.action is not Action.SET_ARGUMENT}
    if arrivals.is_idle and not unfinished:
        caveats.add("outside")
    elif arrivals.is_idle and names:
        observed["call"] = _one_or_all(names)
    elif observed["symptom"] == "hang" and all(call.blocks for call in unfinished):
        observed["call"] = _one_or_all(
            names | {call.name for call in calls if call.blocks and not call.omitted}
        )


def _one_or_all(names: set[str]) -> str | list[str]:
    return sorted(names) if len(names) > 1 else names.pop()
