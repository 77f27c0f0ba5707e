"""What a capture could not keep, in the words that the spec and its reports use."""

from collections.abc import Iterable
from copy import deepcopy

from clrepro.spec.expectations import NOT_SURVIVED, UNPERTURBED, UNVERIFIED
from clrepro.terminal import one_line

RECORDED = "The recorder made this on another machine, whose driver may have given wrong values."
_MOST_DETAILS = 8
_TEXTS = {
    "changed": NOT_SURVIVED + " {}",
    "cut": "The capture stops early, because the disk or a limit on its size was reached.",
    "recorded": RECORDED,
    "complaint": "The person who recorded it says that {}.",
    "torn": "The recorder was cut short, as by a frozen machine, so the last second of calls may be missing.",
    "changed headers": "These headers changed between two builds, and only their first form is kept: {}.",
    "binaries": "These programs are only binaries, so the spec runs on no other device: {}.",
    "threads": "The application called OpenCL from several threads. Replay makes their calls one at a time.",
    "some threads": "Where the application's threads depend on each other, their calls are made one at a "
    "time, in the recorded order.",
    "processes": "Several processes used OpenCL. Replay makes their calls in one, a process at a time.",
    "platforms": "Calls on other platforms are left out: {}.",
    "callbacks": "Callbacks are not replayed ({}).",
    "callback calls": "Some calls that callbacks made are made by the main thread instead, in the recorded "
    "order, since they would not be safe at any other time.",
    "uncalled": "Some callbacks are set but not waited for, since a driver need not have called them.",
    "missed": "Some callbacks had not run when the application ended, although they were due. The spec "
    "expects them, as every correct driver calls them.",
    "silent": "Some callbacks were due and never ran, so any calls that they would have made are missing.",
    "polls": "Where the application polled an event or was called back, the steps wait for the event.",
    "extensions": "Extension and graphics-interop calls are left out: {}.",
    "recordings": "A command buffer is not run, because one of its commands or their data could not be kept.",
    "pending": "Enqueues that were refused because their command buffer was still running are left out.",
    "properties": "Context properties that hold addresses, as for graphics interop, are left out: {}.",
    "fine": "What the host writes to fine-grained or system SVM is not kept.",
    "pointers": "Pointers inside buffers or arguments would not be valid in another process.",
    "image maps": "Pixels that pass through a mapped image of a vendor's own format are not kept.",
    "kernel order": "clCreateKernelsInProgram is replaced by a clCreateKernel for each kernel, since drivers "
    "list them in different orders.",
    "lost": "Kernels that would run on data or objects that were not kept are left out: {}.",
    "unknown": "Calls on objects or memory that the spec cannot make are left out: {}.",
    "released": "The application used objects after their last release, and so does the spec: {}.",
    "unfinished": "Calls that were still waiting when their process ended are left out: {}.",
    "queries": "Answers to queries are not checked; queries about devices, text and lists are left out.",
    "errors": "The application went on after these calls failed, so their steps accept the error: {}. "
    "If that is the bug, remove `returns`.",
    "devices": "Further devices are found by their position in the driver's list: {}.",
    "headers": "These headers were not copied, so the spec may not build elsewhere: {}.",
    "switches": "The application had driver switches that a spec may not set, so set them yourself: {}.",
    "printf": "What kernels print is not checked; put it under `expected.stdout`.",
    "gate": "The hang waits for a user event that nothing signals, so a correct driver hangs too.",
    "outside": "The application crashed outside any OpenCL call, so the fault may be its own.",
    "order": "These kernels use what an atomic function returns, so their results may come in any order: {}.",
    "race": "The application's commands or work-items race with each other, so reads of these are checked "
    "only in the variant `as-captured`: {}.",
    "unsteady": "Reads of these may hold uninitialised or changing values, so they are checked only in the "
    "variant `as-captured`: {}. If the driver is at fault, `replay --bless` on a good one puts them back.",
    "partly written": "Reads of these hold uninitialised values, so they are checked in part: {}.",
    "chaotic": "Rounding alone changes these results wholly, so reads of them are checked only in the "
    "variant `as-captured`: {}.",
    "unperturbed": UNPERTURBED + " ({}), so the tolerances may be too tight.",
    "unchecked": "Reads of these are not checked, because nothing defined their values, nothing waited for "
    "them, or their memory was reused: {}.",
    "deferred": "Only the first 2 GiB of the reads that do not block are checked.",
    "unverified": UNVERIFIED + "; uninitialised bytes among them would differ, "
    "and a tolerance may be too tight.",
    "rounding": "Floating-point results have a `tolerance`, since drivers may round differently. Remove it "
    "to catch an error in the last bits.",
}


class Caveats:
    """Collects the caveats of one capture by their kinds."""

    def __init__(self) -> None:
        self._details: dict[str, dict[str, None]] = {}

    def add(self, kind: str, detail: str = "") -> None:
        """Notes a caveat, with a name for its list of details."""
        self._details.setdefault(kind, {})[detail] = None

    def copy(self) -> "Caveats":
        return deepcopy(self)

    def __contains__(self, kind: str) -> bool:
        return kind in self._details

    def texts(self, kinds: Iterable[str] = _TEXTS) -> list[str]:
        """Returns the sentences of the caveats so far: all of them, or those of some kinds."""
        return [_TEXTS[kind].format(_listing(list(self._details[kind]))) for kind in kinds if kind in self]


def _listing(details: list[str]) -> str:
    more = len(details) - _MOST_DETAILS
    return one_line(", ".join(details[:_MOST_DETAILS])) + (f" and {more} more" if more > 0 else "")
