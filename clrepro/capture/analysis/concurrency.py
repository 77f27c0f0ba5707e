"""Gives a process's calls back their callbacks and their threads, as far as that is safe."""

from collections import defaultdict

from clrepro import limits
from clrepro.analysis.stream import CLObject
from clrepro.capture.analysis.callbacks import with_callbacks, without_callbacks
from clrepro.capture.analysis.conclusion import Process
from clrepro.capture.analysis.conflicts import Footprints, objects_of
from clrepro.capture.analysis.objects import Called, CapturedCall, Entry, Threads
from clrepro.capture.analysis.phases import in_phases
from clrepro.capture.caveats import Caveats
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import function


def entries_of(process: Process, has_failed: bool, keeps_concurrency: bool, caveats: Caveats) -> list[Entry]:
    """Returns what the process's steps are to be. Without concurrency, those are its calls in their order."""
    calls = process.calls
    has_threads = len({call.thread for call in calls if call.thread > 0}) > 1
    has_callbacks = any(call.callback for call in calls)
    members: list[CapturedCall | Called] = [*(without_callbacks(calls) if has_callbacks else calls)]
    entries: list[Entry] = [*members]
    if keeps_concurrency and (has_threads or has_callbacks):
        footprints = Footprints(calls)
        if has_callbacks:
            members = with_callbacks(calls, footprints, has_failed, caveats)
        entries = in_phases(members, footprints, caveats) if has_threads else [*members]
    elif has_threads:
        caveats.add("threads")
    for call in calls:
        if call.has_callback:
            caveats.add("callbacks", call.name)
    if any(
        isinstance(member, CapturedCall) and member.is_inferred and not member.omitted for member in members
    ):
        caveats.add("polls")
    return entries


def first_calls(process: Process) -> Threads | None:
    """Returns the threads that made the process's first calls together, if several did.

    Each lists the devices. A context that nothing uses moves here too, on the device that its thread finds.
    Any other comes later, since it must be on the spec's device.
    """
    listings, by_thread = process.history.first_listings, defaultdict[int, list[CapturedCall]](list)
    for call in process.calls if len(listings) > 1 else ():
        by_thread[call.thread].append(call)
    first, *others = listings or [0]
    set_up = next((call.returned for call in process.calls if call.began and call.returned), 0)
    names = {thread: [call.name for call in by_thread[thread]] for thread in listings}
    threads = [
        first,
        *(
            other
            for other in others
            if listings[other] < set_up or not set_up or names[other] == names[first]
        ),
    ]
    if len(threads) < 2 or any(0 < call.began < listings[first] for call in process.calls[:1]):
        return None
    used = {used for call in process.calls for used in objects_of(call) if used.origin is not call}
    bodies: list[list[Entry]] = []
    for thread in threads[: limits.THREADS]:
        found = CLObject("cl_device_id", hint="found", is_counted=False)
        asked = {"platform": None, "device_type": VALUES["CL_DEVICE_TYPE_ALL"], "num_entries": 1}
        values = asked | {"devices": [found], "num_devices": None}
        bodies.append([CapturedCall(function("clGetDeviceIDs"), values)])
        for call in by_thread[thread][:1]:
            if call.name == "clCreateContext" and call.result not in used and not (call.omitted or call.keys):
                call.values |= {"properties": None, "num_devices": 1, "devices": [found]}
                process.calls.remove(call)
                bodies[-1].append(call)
    return Threads(bodies)
