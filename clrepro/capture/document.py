"""From the journals of an application's processes to the document of a spec."""

import gc
import math
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from clrepro import limits
from clrepro.analysis.stream import CLObject
from clrepro.capture.analysis.conclusion import Process, conclude
from clrepro.capture.analysis.history import History, follow_journals
from clrepro.capture.analysis.needs import Needs
from clrepro.capture.analysis.objects import (
    CapturedCall,
    device_of,
)
from clrepro.capture.analysis.platforms import keep_one_platform
from clrepro.capture.analysis.queries import as_steps
from clrepro.capture.analysis.threads import in_one_thread
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.application import Ending
from clrepro.capture.recording.journal import HERE, Device, Header, Journal, Origin, open_journal
from clrepro.capture.writing.builder import SpecBuilder
from clrepro.capture.writing.loops import fold
from clrepro.capture.writing.payloads import Payloads
from clrepro.capture.writing.steps import write_steps
from clrepro.errors import InputError
from clrepro.machine.likeness import identifying_facts
from clrepro.machine.privacy import scrub
from clrepro.machine.switches import DRIVER_SWITCHES
from clrepro.plan.lowering import DEFAULT_TIMEOUT
from clrepro.spec.collector import collector_paused
from clrepro.spec.problems import Document, as_list

_SLOWER_DRIVER = 20  # another correct driver may take this many times as long, above all to build
_TITLES = {"hang": "hangs", "crash": "crashes", "error": "gets an error", "build-failure": "fails to build"}


@dataclass(frozen=True)
class Captured:
    """A spec whose checks and caveats are still to be settled, with the device that it was made on."""

    document: Document
    caveats: Caveats
    device: Device
    calls: int


def convert(
    headers: dict[Path, Header], ending: Ending, program: str, folder: Path, origin: Origin = HERE
) -> Captured:
    """Returns the spec of the journals, and writes the files that the document names into `folder`."""
    caveats = Caveats()
    with ExitStack() as stack, collector_paused():
        journals = [
            stack.enter_context(open_journal(path, header, origin)) for path, header in headers.items()
        ]
        histories = follow_journals(journals, caveats)
        keep_one_platform(histories, ending, caveats)
        calls, main, observed = _all_calls(histories, ending, caveats)
        context, device = _busiest_device(main, journals)
        builder = SpecBuilder(
            calls, device, context, Payloads(folder, origin.most_spec_bytes), caveats, origin
        )
        write_steps(builder, calls)
        steps = fold(builder.steps, builder.names, builder.has_leaks)
        gc.freeze()  # or else the collector's first run would visit them all, and take as long as a pass
    steps = steps or as_steps({name: None for history in histories for name in history.questions})
    if not steps:
        raise InputError(f"{program} found no OpenCL platform; `clrepro devices` shows what this machine has")
    if len(steps) > limits.STEPS // 2:  # the variant has them too
        steps, observed = steps[: limits.STEPS // 2 - 1000], None
        caveats.add("cut")
    timeout = math.ceil(_SLOWER_DRIVER * max(journal.header.slowest for journal in journals))
    others = [{"platform": other.platform, "name": other.name} for other in builder.other_devices]
    needs = Needs(calls, device)
    switches = {name: value for journal in journals for name, value in journal.switches.items()}
    for name in sorted(switches.keys() - DRIVER_SWITCHES):
        caveats.add("switches", scrub(f"{name}={switches[name]}"))
    document = {
        "clrepro": 1,
        "title": scrub(
            f"{program} {_TITLES[as_list(observed['symptom'])[0]]}" if observed else f"A capture of {program}"
        ),
        "description": f"Captured on {device.name} ({device.platform}, driver {device.driver})."
        if device.name
        else None,
        "caveats": None,
        "captured_on": _captured_on(device, needs),
        "device": _selector(device, observed),
        "requires": needs.requirements() | ({"devices": others} if others else {}) or None,
        "env": {name: value for name, value in switches.items() if name in DRIVER_SWITCHES} or None,
        "timeout": timeout if timeout > DEFAULT_TIMEOUT else None,
        "context": None if builder.declared_context is True else builder.declared_context,
        "files": sorted(builder.headers.copied) or None,
        **{section: declared or None for section, declared in builder.declared.items()},
        "host": {},
        "steps": steps,
        "end": False,
        "observed": observed,
    }
    document["queues"] = document["queues"] or False
    present = {key: value for key, value in document.items() if value is not None or key == "caveats"}
    return Captured(present, caveats, device, sum(journal.count for journal in journals))


def symptom_of(document: Document) -> str:
    """Returns the symptoms under `observed` as words, or an empty text."""
    return " or ".join(as_list(document.get("observed", {}).get("symptom", [])))


def _all_calls(
    histories: list[History], ending: Ending, caveats: Caveats
) -> tuple[list[CapturedCall], list[CapturedCall], Document | None]:
    """Returns the calls of all processes, the failed one's last; those of the main one; and its failure."""
    runs: list[list[CapturedCall]] = []
    failed: list[CapturedCall] = []
    observed = None
    for history in reversed(histories):
        journal, process = history.journal, Process(history, *in_one_thread(history.calls))
        if not process.calls:
            continue
        if journal.is_cut_short:
            caveats.add("cut")
        if len({call.thread for call in process.calls} - {0}) > 1:
            caveats.add("threads")
        for call in process.calls:  # only now, since those on other platforms are gone
            if call.has_callback:
                caveats.add("callbacks", call.name)
        signature = conclude(process, ending, observed is None and not journal.is_cut_short, caveats)
        if signature:
            observed, failed = signature, process.calls
        else:
            runs.insert(0, process.calls)
    if len(runs) + bool(failed) > 1:
        caveats.add("processes")
    return (
        [call for run in (*runs, failed) for call in run],
        failed or max(runs, key=len, default=[]),
        observed,
    )


def _busiest_device(calls: list[CapturedCall], journals: list[Journal]) -> tuple[CLObject | None, Device]:
    """Returns the context and the device that most of the work went to."""
    uses = Counter(
        call.values.get("command_queue") or call.values.get("context") for call in calls if not call.code
    )
    places = [cl_object for cl_object, _ in uses.most_common() if cl_object and not cl_object.is_foreign]
    contexts = [
        cl_object.made_with("context") if cl_object.ctype == "cl_command_queue" else cl_object
        for cl_object in places
    ]
    contexts += [call.result for call in calls if call.function.returns == "cl_context" and not call.code]
    context = next((candidate for candidate in contexts if candidate and not candidate.is_foreign), None)
    candidates = [
        cl_object.made_with("device") for cl_object in places if cl_object.made_with("context") is context
    ]
    candidates += (context.made_with("found") or context.made_with("devices") or []) if context else []
    candidates += [call.values.get("device") for call in calls if not call.returned]
    for candidate in candidates:
        while candidate and candidate.made_with("in_device"):
            candidate = candidate.made_with("in_device")
        if device := device_of(candidate):
            return context, device
    listed = [device for journal in journals for device in journal.devices.values()]
    return context, listed[0] if listed else Device("", "", "any", "", "", 0)


def _captured_on(device: Device, needs: Needs) -> Document | None:
    """Returns the device that the spec prefers, with what the application took for granted on it."""
    if not (device.platform and device.name):
        return None
    facts: Document = {**identifying_facts(device)}
    further = {"index": device.twin, "relies_on": needs.reliances()}
    return facts | {key: value for key, value in further.items() if value}


def _selector(device: Device, observed: Document | None) -> Document | None:
    """Returns the selector that keeps a hang or a crash from passing on an unrelated device.

    It leaves out the driver's version, the features in a name and a CPU's name, since a fix may change them.
    """
    if not (observed and {"hang", "crash"} & {*as_list(observed["symptom"])} and device.platform):
        return None
    # Mesa puts its own version and the kernel's in brackets.
    name = "" if device.type == "cpu" else re.sub(r"(:\w+[+-])+$| \(.*,.*\)$", "", device.name)
    return {"platform": device.platform} | ({"name": name} if name else {})
