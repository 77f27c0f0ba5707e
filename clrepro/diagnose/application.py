"""Captures the application, and says what its capture can and cannot show."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from clrepro.bundle import names
from clrepro.bundle.evidence import clinfo_name
from clrepro.bundle.members import Member
from clrepro.capture import session
from clrepro.capture.document import Captured
from clrepro.capture.recording.application import Ending
from clrepro.capture.recording.recorded import Complaint, Recording
from clrepro.diagnose.bench import Bench
from clrepro.errors import InputError
from clrepro.isolate.testbeds import CannotTell
from clrepro.machine.drivers import driver_library
from clrepro.machine.likeness import Likeness
from clrepro.native import Target
from clrepro.plan.check import Spec, check
from clrepro.plan.lowering import DEFAULT_TIMEOUT
from clrepro.spec.draft import draft_at

# The caveats which say that calls or data are missing from the spec.
_GAPS = (
    "cut",
    "silent",
    "torn",
    "changed headers",
    "platforms",
    "extensions",
    "fine",
    "pointers",
    "image maps",
    "lost",
    "unknown",
)


@dataclass(frozen=True)
class Application:
    """One run of the application."""

    captured: Captured
    ending: Ending
    folder: Path
    spec: Spec
    recording: Recording | None = None  # if it ran on another machine

    @property
    def gaps(self) -> list[str]:
        """The sentences that say what the capture lacks."""
        return self.captured.caveats.texts(_GAPS)

    @property
    def gap_doubts(self) -> list[str]:
        return [f"the capture is not complete. {gap.removesuffix('.')}" for gap in self.gaps]

    @property
    def why_stopped(self) -> str:
        """The doubt that remains if it was stopped while no call of it hung."""
        complaint = self.recording and self.recording.complaint
        if complaint in (Complaint.HANG, Complaint.FREEZE) and complaint:
            return (
                f"the person who recorded it says that {complaint.describe()}, but no recorded call had hung"
            )
        return "the application was stopped, so only its calls until then were checked"

    @property
    def has_wrong_result(self) -> bool:
        """Whether the person who recorded it says so."""
        return self.recording is not None and self.recording.complaint is Complaint.WRONG_RESULT

    @property
    def systems(self) -> list[Target]:
        """The system that recorded it, as --exe names it, if executables can be built for it."""
        return [system for system in get_args(Target) if self.recording and system == self.recording.system]

    def evidence(self) -> dict[str, Member]:
        """Returns the members of an archive that hold a recording's machine and stacks."""
        files = [
            self.folder / name for name in (session.CLINFO_FILE, session.MACHINE_FILE, session.STACKS_FILE)
        ]
        contents = {path.name: path.read_bytes() for path in files if path.exists()}
        return {
            clinfo_name(content) if name == session.CLINFO_FILE else names.ATTACHMENTS + name: Member.of(
                content
            )
            for name, content in contents.items()
        }

    @property
    def has_crashed_outside(self) -> bool:
        """Whether it crashed while no call and no command was under way."""
        return "outside" in self.captured.caveats

    def verified(self, bench: Bench) -> Spec:
        """Returns the capture with only those checks that replays on its own device bear out."""
        if self.recording:  # that device need not be here
            return self.spec
        bench.check_time()
        session.verify(self.captured, self.folder, bench.say, bench.on_wait, bench.request.driver)
        return check(draft_at(self.folder))


def capture(command: Sequence[str], bench: Bench) -> Application:
    """Records the application without its caches. It gets half of the time, and a hang ends it sooner."""
    request, folder, seconds = bench.request, bench.new_folder(), bench.seconds_left / 2
    endings: list[Ending] = []

    def on_end(ending: Ending) -> None:
        if ending.interruption not in (None, signal.SIGINT):  # Ctrl-C is meant for the application alone
            raise KeyboardInterrupt
        endings.append(ending)

    bench.check_time()
    bench.say("Recording the application. Ctrl-C stops it, and the diagnosis goes on.")
    try:
        captured = session.record(
            command,
            folder,
            seconds,
            bench.say,
            cold=True,
            library=driver_library(request.driver) if request.driver else None,
            call_timeout=request.timeout or min(DEFAULT_TIMEOUT, seconds / 4),
            on_end=on_end,
        )
    except InputError:
        if not endings or endings[0].stopped is None:
            raise
        if endings[0].interruption:
            raise KeyboardInterrupt from None
        raise CannotTell(
            "the application was stopped before it used OpenCL; --max-time allows more"
        ) from None
    session.write(captured, folder)
    return Application(captured, endings[0], folder, check(draft_at(folder)))


def from_recording(path: Path, bench: Bench) -> Application:
    """Reads the file that a recorder left."""
    folder = bench.new_folder()
    captured, _, recording = session.convert_recording(path, folder, bench.say)
    try:
        return Application(captured, recording.ending, folder, check(draft_at(folder)), recording)
    except InputError as error:
        raise InputError(
            f"{path} gives no valid spec; `capture --from` writes it out for mending:\n{error}"
        ) from None


def find_its_device(application: Application, bench: Bench) -> None:
    """Makes the application's device the suspect one, unless the request names another."""
    request, spec, used = bench.request, application.spec, application.captured.device

    def is_found() -> bool:
        return spec.likeness(None, bench.find_suspect(spec)) in (None, Likeness.DRIVER)

    try:
        if is_found() or request.device is not None:
            return
    except CannotTell:
        if request.driver or request.device is not None:
            raise
    if request.driver is None and Path(used.library).is_file():  # it may have brought a loader of its own
        bench.request = replace(request, driver=used.library)
        if is_found():
            return
    raise CannotTell(
        f"the application ran on {used.name} ({used.platform}, driver {used.driver}), "
        f"which {'--driver' if request.driver else 'the loader'} does not offer"
    )
