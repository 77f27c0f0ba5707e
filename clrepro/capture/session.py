"""One capture from start to end: run the application, write the spec, and verify it."""

import json
import shutil
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from clrepro.capture.command_line import program_name
from clrepro.capture.document import Captured, convert
from clrepro.capture.recording.application import Ending, run
from clrepro.capture.recording.caches import binaries_warning
from clrepro.capture.recording.injection import inject_layer, only_driver
from clrepro.capture.recording.journal import headers_in
from clrepro.capture.recording.recorded import Recording, Stop, read_recording
from clrepro.capture.verification import Probe, describe_survival, has_survived, replay_on
from clrepro.capture.writing.expectations import AssessedRead, with_checks, with_one_thread_variant
from clrepro.capture.writing.payloads import Payloads
from clrepro.errors import InputError
from clrepro.machine.clinfo import own_clinfo
from clrepro.outputs import filling
from clrepro.plan.check import check
from clrepro.results.result import DriverOrigin
from clrepro.results.verdict import Verdict
from clrepro.run.options import Options
from clrepro.run.supervisor import WaitCallback
from clrepro.scratch import scratch_folder
from clrepro.spec.draft import SPEC_NAME, draft_at
from clrepro.spec.problems import Document
from clrepro.spec.writer import write_spec
from clrepro.terminal import one_line, printable
from clrepro.version import __version__

Say = Callable[[str], None]
# What a recording says beside the calls. No header is copied to a name with these endings.
CLINFO_FILE, MACHINE_FILE, STACKS_FILE = "recorded-clinfo.txt", "recorded-machine.json", "recorded-stacks.txt"
# A stranger's journal can hold calls that no application can make, and that the analysis does not expect.
_NONSENSE = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


def record(
    command: Sequence[str],
    folder: Path,
    timeout: float | None,
    say: Say,
    cold: bool = False,
    *,
    library: str | None = None,
    call_timeout: float | None = None,
    on_end: Callable[[Ending], None] = lambda _: None,
) -> Captured:
    """Runs the application under the layer. It leaves the capture's files in `folder`, or nothing.

    With `library`, that is the application's only driver. The timeouts are those of `application.run`.
    """
    program = shutil.which(command[0])
    if program is None:
        raise InputError(f"cannot start {command[0]}: {_why_not(command[0])}")
    with scratch_folder() as temporary:
        scratch = temporary.absolute()
        with inject_layer(program, scratch, cold) as injection:
            env = injection.env | (only_driver(library, scratch) if library else {})
            ending = run(command, env, scratch, timeout, call_timeout)
        on_end(ending)
        if not (headers := headers_in(scratch)):
            raise InputError(_why_empty(command[0], program, ending, injection.method))
        say(f"The application {_how_it_ended(ending)}.")
        (draft := scratch / "spec").mkdir()
        captured = convert(headers, ending, program_name(command), draft)
        if "binaries" in captured.caveats:
            say(binaries_warning([program, *command[1:]], cold))
        shutil.copytree(draft, folder, dirs_exist_ok=True, copy_function=shutil.move)
    return captured


def convert_recording(
    path: Path, folder: Path, say: Say = lambda _: None
) -> tuple[Captured, Document, Recording]:
    """Writes the spec of the recorder's file into `folder`, or nothing. It runs no code of it."""
    with scratch_folder() as scratch, filling(folder) as draft:
        recording = read_recording(path, scratch)
        try:
            captured = _convert_journals(recording, draft)
            document = write(captured, draft)
            _write_evidence(recording, draft)
        except InputError as error:
            raise InputError(f"{path}: {error}{_other_release(recording)}") from None
        except _NONSENSE as error:
            reason = f"what it holds makes no sense ({type(error).__name__})"
            raise InputError(f"{path}: {reason}{_other_release(recording)}") from error
    is_lost = recording.stop in (Stop.KILLED, Stop.LOST)
    how = "was running when the recorder was cut short" if is_lost else _how_it_ended(recording.ending)
    say(f"The application {how}.")
    return captured, document, recording


def _convert_journals(recording: Recording, folder: Path) -> Captured:
    if not recording.journals:
        raise InputError("it holds no OpenCL call")
    program = one_line(program_name(recording.command))
    captured = convert(recording.journals, recording.ending, program, folder, recording.origin)
    # That is a path on the other machine. Here it could name any library.
    captured = replace(captured, device=replace(captured.device, library=""))
    caveats = captured.caveats
    caveats.add("recorded")
    if recording.complaint:
        caveats.add("complaint", recording.complaint.describe())
    if recording.stop is Stop.LOST:
        caveats.add("torn")
    if recording.is_full:
        caveats.add("cut")
    for name in recording.changed_headers:
        caveats.add("changed headers", name)
    return captured


def _write_evidence(recording: Recording, folder: Path) -> None:
    texts = {
        MACHINE_FILE: json.dumps(recording.machine, indent=1),
        CLINFO_FILE: own_clinfo(recording.machine) if recording.machine.get("platforms") else "",
        STACKS_FILE: recording.stacks,
    }
    for name, text in texts.items():
        if text:
            (folder / name).write_bytes(f"{printable(text).rstrip()}\n".encode())


def _other_release(recording: Recording) -> str:
    """Returns the end of an error message, if the recorder is of another release than this one."""
    is_other = recording.version not in ("", __version__)
    return (
        f". Its recorder is from clrepro {one_line(recording.version)[:40]}, and this is {__version__}"
        * is_other
    )


def write(captured: Captured, folder: Path) -> Document:
    """Writes the spec with the checks that need no replay, and returns it."""
    return _write(captured, folder, Probe(captured, folder).assessments())


def verify(
    captured: Captured,
    folder: Path,
    say: Say = lambda _: None,
    on_wait: WaitCallback = lambda _: None,
    driver: str | None = None,
) -> tuple[Document, str]:
    """Rewrites the spec with the checks that replays bear out, and says whether the behaviour survived."""
    options = Options(with_machine=False, with_stacks=False, with_variants=False, on_wait=on_wait)
    options = replace(options, drivers=(driver,) if driver else ())
    trial = Probe(captured, folder).run(options, say)
    document = _write(captured, folder, trial.assessments)
    spec, result = check(draft_at(folder / SPEC_NAME)), trial.result
    if result is None:
        say("Replaying it to its end…")
        result = replay_on(captured.device, spec, options)
    survival = describe_survival(spec, result, trial.differing)
    if result.verdict != Verdict.SKIPPED and not has_survived(document, result):
        captured.caveats.add("changed", survival)
        document = _write(captured, folder, trial.assessments)
    for path in folder.glob("expected/*"):
        if f"expected/{path.name}" not in spec.paths:
            path.unlink()
    if result.driver and result.driver.loaded != DriverOrigin.LOADER:
        survival += f" Replay it with --driver {captured.device.library}."
    return document, survival


def _write(captured: Captured, folder: Path, reads: Mapping[str, AssessedRead]) -> Document:
    document = with_checks(captured.document, reads, captured.caveats, Payloads(folder))
    if captured.is_concurrent:
        document = with_one_thread_variant(document, folder)
    write_spec(document, folder)
    return document


def _why_not(program: str) -> str:
    if Path(program).name == program and Path(program).is_file():
        return f"it is not on the PATH; write ./{program}"
    return "it is not an executable file" if Path(program).exists() else "there is no such program"


def _how_it_ended(ending: Ending) -> str:
    if ending.stopped is not None:
        return "was stopped"
    return f"crashed with {ending.signal}" if ending.signal else f"ended with status {ending.status}"


def _why_empty(name: str, program: str, ending: Ending, how: str) -> str:
    opening = (
        f"nothing was captured: {name} {_how_it_ended(ending)} without an OpenCL call that the layer saw"
    )
    with open(program, "rb") as stream:  # noqa: PTH123
        start = stream.read(4096)
    if start.startswith(b"\x7fELF\x01") or (start.startswith(b"MZ") and b"PE\0\0L\x01" in start):
        return f"{opening}. It is a 32-bit program, and only 64-bit ones can be captured"
    if Path(program).stat().st_mode & 0o6000:
        return f"{opening}. It is set-uid or set-gid, and such a program ignores the layer"
    return (
        f"{opening}. The layer was offered {how}. Either the program did not get as far as OpenCL, or no "
        "driver is installed (see `clrepro devices`), or the program clears its environment, runs in a "
        "sandbox, loads a driver directly or brings a loader of its own that has no layers"
    )
