"""From the journals of an application's processes to the document of a spec."""

import gc
import math
import re
import shutil
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from clrepro import limits
from clrepro.analysis.stream import CLObject
from clrepro.capture.analysis.conclusion import Process, conclude
from clrepro.capture.analysis.concurrency import entries_of, first_calls, with_concurrent_failure
from clrepro.capture.analysis.history import History, follow_journals
from clrepro.capture.analysis.needs import Needs
from clrepro.capture.analysis.objects import (
    CapturedCall,
    Entry,
    Threads,
    device_of,
)
from clrepro.capture.analysis.platforms import keep_one_platform
from clrepro.capture.analysis.queries import as_steps
from clrepro.capture.analysis.threads import in_one_thread
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.application import Ending
from clrepro.capture.recording.journal import HERE, Device, Header, Journal, Origin, open_journal
from clrepro.capture.writing.builder import SpecBuilder
from clrepro.capture.writing.expectations import with_checks
from clrepro.capture.writing.loops import fold
from clrepro.capture.writing.payloads import Payloads
from clrepro.capture.writing.steps import write_steps
from clrepro.errors import InputError
from clrepro.machine.likeness import identifying_facts
from clrepro.machine.privacy import scrub
from clrepro.machine.switches import DRIVER_SWITCHES
from clrepro.plan.check import check_document
from clrepro.plan.findings import FindingKind
from clrepro.plan.lowering import DEFAULT_TIMEOUT
from clrepro.spec.collector import collector_paused
from clrepro.spec.files import Folder
from clrepro.spec.problems import Document, as_list

_SLOWER_DRIVER = 20  # another correct driver may take this many times as long, above all to build
# Each with the caveat which says that the application has it too, if there is one.
_FLAWS_OF_ORDER = {
    FindingKind.DEADLOCK: "gate",
    FindingKind.RELEASED: "released",
    FindingKind.RACE: "",
    FindingKind.UNFLUSHED: "",
}
_BRIEF = 20_000  # calls; a capture with so few can be replayed several times for a fault of timing
_FIRST_CALL_ATTEMPTS, _THREAD_ATTEMPTS = 20, 3
_TITLES = {
    "hang": "hangs",
    "crash": "crashes",
    "error": "gets an error",
    "build-failure": "fails to build",
    "wrong-result": "is called back wrongly",
}


@dataclass(frozen=True)
class Captured:
    """A spec whose checks and caveats are still to be settled, with the device that it was made on."""

    document: Document
    caveats: Caveats
    device: Device
    calls: int
    is_concurrent: bool = False  # it has threads or callbacks


def convert(
    headers: dict[Path, Header], ending: Ending, program: str, folder: Path, origin: Origin = HERE
) -> Captured:
    """Returns the spec of the journals, and writes the files that the document names into `folder`."""
    present = set(folder.glob("*"))
    captured = _converted(headers, ending, program, folder, origin, keeps_concurrency=True)
    if not captured.is_concurrent or _is_valid(captured, folder):
        return captured
    for written in set(folder.iterdir()) - present:
        shutil.rmtree(written) if written.is_dir() else written.unlink()
    return _converted(headers, ending, program, folder, origin, keeps_concurrency=False)


def _is_valid(captured: Captured, folder: Path) -> bool:
    """Returns whether `check` finds no flaw in the order of the calls that the application did not have."""
    try:
        spec = check_document(
            with_checks(captured.document, {}, captured.caveats, Payloads(folder)), Folder(folder)
        )
    except InputError:
        return False
    flaws = {flaw.kind for flaw in spec.findings(None, spec.plans[None]) if flaw.first < math.inf}
    return all(kind not in flaws or caveat in captured.caveats for kind, caveat in _FLAWS_OF_ORDER.items())


def _converted(
    headers: dict[Path, Header],
    ending: Ending,
    program: str,
    folder: Path,
    origin: Origin,
    keeps_concurrency: bool,
) -> Captured:
    caveats = Caveats()
    with ExitStack() as stack, collector_paused():
        journals = [
            stack.enter_context(open_journal(path, header, origin)) for path, header in headers.items()
        ]
        histories = follow_journals(journals, caveats)
        keep_one_platform(histories, ending, caveats)
        processes, observed = _processes(histories, ending, caveats)
        calls = [call for process in processes for call in process.calls]
        runs = [process.calls for process in processes]
        context, device = _busiest_device(runs[-1] if observed else max(runs, key=len, default=[]), journals)
        start = first_calls(processes[0]) if processes and keeps_concurrency else None
        if start and any(context is call.result for call in start.calls):
            context = None
        entries: list[Entry] = [start] if start else []
        for process in processes:
            entries += entries_of(
                process, bool(observed) and process is processes[-1], keeps_concurrency, caveats
            )
        observed = with_concurrent_failure(observed, processes, entries)
        builder = SpecBuilder(
            calls, device, context, Payloads(folder, origin.most_spec_bytes), caveats, origin
        )
        write_steps(builder, calls, entries)
        steps = fold(builder.steps, builder.names, builder.has_leaks)
        gc.freeze()  # or else the collector's first run would visit them all, and take as long as a pass
    steps = steps or as_steps({name: None for history in histories for name in history.questions})
    if not steps:
        raise InputError(f"{program} found no OpenCL platform; `clrepro devices` shows what this machine has")
    if len(steps) > limits.STEPS // 2:  # the variant has them too
        steps, observed = steps[: limits.STEPS // 2 - 1000], None
        caveats.add("cut")
    timeout = math.ceil(_SLOWER_DRIVER * max(journal.header.slowest for journal in journals))
    count = sum(journal.count for journal in journals)
    has_threads = any(isinstance(entry, Threads) for entry in entries)
    is_concurrent = has_threads or any(call.callback and not call.omitted for call in calls)
    attempts = _FIRST_CALL_ATTEMPTS if start and not builder.counts["cl_program"] else _THREAD_ATTEMPTS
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
        "attempts": attempts if has_threads and count <= _BRIEF else None,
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
    return Captured(present, caveats, device, count, is_concurrent)


def symptom_of(document: Document) -> str:
    """Returns the symptoms under `observed` as words, or an empty text."""
    return " or ".join(as_list(document.get("observed", {}).get("symptom", [])))


def _processes(
    histories: list[History], ending: Ending, caveats: Caveats
) -> tuple[list[Process], Document | None]:
    """Returns the processes that matter, with the one that failed last, and the signature of its failure."""
    processes: list[Process] = []
    observed = None
    for history in reversed(histories):
        journal, process = history.journal, Process(history, *in_one_thread(history.calls))
        if not (process.calls or len({call.thread for call in history.listings}) > 1):
            continue
        if journal.is_cut_short:
            caveats.add("cut")
        signature = conclude(process, ending, observed is None and not journal.is_cut_short, caveats)
        processes.insert(len(processes) if signature else 0, process)
        observed = signature or observed
    if len(processes) > 1:
        caveats.add("processes")
    return processes, observed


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
