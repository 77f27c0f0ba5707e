"""One diagnosis from start to end. It chooses the road for a spec, an application or a recording."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clrepro.bundle.writer import check_target
from clrepro.capture.caveats import RECORDED
from clrepro.diagnose import application
from clrepro.diagnose.absent_device import AbsentDeviceRoad
from clrepro.diagnose.application import Application
from clrepro.diagnose.bench import Bench, has_passed
from clrepro.diagnose.outcome import Diagnosis
from clrepro.diagnose.road import Road
from clrepro.diagnose.ticket import FROM_RECORDING, Destination
from clrepro.errors import InputError
from clrepro.isolate.request import Request
from clrepro.isolate.testbeds import CannotTell
from clrepro.machine.drivers import driver_library
from clrepro.machine.likeness import Likeness
from clrepro.native import Target
from clrepro.outputs import is_stream
from clrepro.plan.check import Spec
from clrepro.results.checked import Checked
from clrepro.results.verdict import Verdict
from clrepro.scratch import scratch_folder
from clrepro.spec.expectations import AS_CAPTURED
from clrepro.spec.problems import as_list


def diagnose(
    subject: Spec | Path | Sequence[str],
    target: Path,
    request: Request,
    inputs: Sequence[Path] = (),
    executables: Sequence[Target] | None = (),
) -> Diagnosis:
    """Finds out whose fault it is that a spec, a recording or a command misbehaves, also after Ctrl-C.

    It writes the archive at `target`, which may be none of the `inputs`, only if a driver may be at fault.
    With None for `executables`, a recording's archive gets one for the system that made the recording.
    """
    if is_stream(target):
        raise InputError(f"{target} is no file, and the archive is written more than once")
    check_target(target, inputs)
    for driver in filter(None, (request.driver, *request.good_drivers)):
        driver_library(driver)
    diagnosis, destination = Diagnosis(), Destination(target, executables or ())
    with scratch_folder() as scratch:
        bench = Bench(request, scratch)
        try:
            if isinstance(subject, Spec):
                _find_suspect(subject, bench)
                Road(subject, None, bench, destination, diagnosis).follow()
            elif isinstance(subject, Path):
                run = application.from_recording(subject, bench)
                destination = destination._replace(
                    executables=run.systems if executables is None else executables, members=run.evidence()
                )
                _follow_recording(run, bench, destination, diagnosis)
            else:
                run = application.capture(subject, bench)
                application.find_its_device(run, bench)
                Road(run.spec, run, bench, destination, diagnosis).follow()
        except CannotTell as obstacle:
            diagnosis.doubts.append(str(obstacle))
        except KeyboardInterrupt:
            diagnosis.was_interrupted = True
            diagnosis.doubts.append("the diagnosis was interrupted")
    return diagnosis


def _find_suspect(spec: Spec, bench: Bench) -> None:
    """Chooses the suspect device. For a spec from a recording, an unrelated one will not do."""
    likeness, request = spec.likeness(None, bench.find_suspect(spec)), bench.request
    caveats = " ".join(as_list(spec.document.get("caveats", [])))
    is_from_recording = RECORDED in caveats or FROM_RECORDING in caveats
    if (
        is_from_recording
        and likeness is not Likeness.DRIVER
        and request.driver is None
        and request.device is None
    ):
        raise CannotTell(
            "the spec comes from a recording, and that device is not here. "
            "Give `diagnose` the recording itself, or name a suspect with --driver or --device"
        )


def _follow_recording(run: Application, bench: Bench, destination: Destination, diagnosis: Diagnosis) -> None:
    """Takes a device of this machine for the suspect if it is named, the same or alike, and else none.

    Only one that behaves as the recording does can clear the recorded driver, or blame the application.
    """
    request, recorded = bench.request, run.captured.device
    is_named = request.driver is not None or request.device is not None
    try:
        likeness = run.spec.likeness(None, bench.find_suspect(run.spec)) or Likeness.NONE
    except CannotTell:
        if is_named:
            raise
        likeness = Likeness.NONE
    is_alike = (is_named or likeness > Likeness.NONE) and _behaves_as_recorded(run.spec, bench)
    if is_alike or is_named or likeness is Likeness.DRIVER:
        how = "behave as they did there" if is_alike else "were not seen to behave as they did there"
        note = f"The recording is from {recorded}. On {bench.suspect} its calls {how}."
        (diagnosis.checked if is_alike else diagnosis.unchecked).append(note)
        Road(run.spec, run, bench, destination, diagnosis).follow()
        is_open = run.has_wrong_result and likeness < Likeness.DRIVER and not diagnosis.faults
        if diagnosis.archive or (is_alike and not is_open):
            return
        vars(diagnosis).update(vars(Diagnosis(unchecked=[note, f"No driver bug showed on {bench.suspect}."])))
    bench.request = replace(request, driver=None, device=None)
    AbsentDeviceRoad(run, bench, destination, diagnosis).follow()


def _behaves_as_recorded(capture: Spec, bench: Bench) -> bool:
    """Returns whether the suspect device shows the recorded failure, or else gives the recorded values."""
    if "observed" in capture.document:
        return bench.replay(capture).verdict is Verdict.REPRODUCED
    if not Checked.of(capture).values and AS_CAPTURED not in capture.variants:
        return False
    result = bench.replay(capture, with_variants=True)
    return all(map(has_passed, (result, *result.variants.values())))
