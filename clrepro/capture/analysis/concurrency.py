"""Gives a process's calls back their callbacks and their threads, as far as that is safe."""

import math
from collections import defaultdict

from clrepro import limits
from clrepro.analysis.stream import CLObject
from clrepro.capture.analysis.callbacks import with_callbacks, without_callbacks
from clrepro.capture.analysis.conclusion import Process
from clrepro.capture.analysis.conflicts import Footprints, objects_of
from clrepro.capture.analysis.objects import Called, CapturedCall, Entry, Threads
from clrepro.capture.analysis.phases import BRIEF_WORK, in_phases
from clrepro.capture.caveats import Caveats
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import Action, function
from clrepro.spec.problems import Document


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
    if len({call.thread for call in process.history.listings}) < 2:
        return None
    by_thread = defaultdict[int, list[CapturedCall]](list)
    for call in process.calls:
        by_thread[call.thread].append(call)
    if len(threads := _first_threads(process.history.listings, by_thread)) < 2:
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
                bodies[-1].append(call)
            if call in bodies[-1] or call.action is Action.LIST:
                process.calls.remove(call)
    return Threads(bodies)


def _first_threads(listings: list[CapturedCall], by_thread: dict[int, list[CapturedCall]]) -> list[int]:
    """Returns the threads that began before the driver had listed its devices, or do what the first does.

    Those are over so quickly, and are so often held up in the loader, that their calls need not overlap.
    """
    ends = (
        call.returned
        for call in listings
        if call.name == "clGetDeviceIDs" and call.returned and not call.code
    )
    ready, first = min(ends, default=math.inf), by_thread[listings[0].thread]
    early = (
        call.thread
        for call in listings
        if call.began < ready
        or (
            [own.name for own in by_thread[call.thread]] == [own.name for own in first]
            and (len(first) <= BRIEF_WORK or call.began < first[-1].began)
        )
    )
    return list(dict.fromkeys(early))


def with_concurrent_failure(
    observed: Document | None, processes: list[Process], entries: list[Entry]
) -> Document | None:
    """Returns the signature of the failure, where the first calls or a callback tell more about that."""
    starts_in_threads = (
        entries and isinstance(entries[0], Threads) and entries[0].calls[0].action is Action.LIST
    )
    for listing in processes[0].history.listings if starts_in_threads else ():
        is_of_all = listing.values.get("device_type") == VALUES["CL_DEVICE_TYPE_ALL"]
        if (listing.code and is_of_all and len(processes[0].history.journal.devices) == 1) or (
            observed and not listing.returned
        ):
            return {"symptom": ["error", "crash", "hang"]}  # the race shows in any of these ways
    inner = (
        entry for outer in entries if isinstance(outer, Threads) for body in outer.bodies for entry in body
    )
    if observed is None and any(
        isinstance(entry, Called) and entry.was_told_otherwise for entry in (*entries, *inner)
    ):
        return {"symptom": "wrong-result"}
    return observed
