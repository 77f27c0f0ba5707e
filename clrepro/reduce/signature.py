"""What makes a failure the same bug: the spec's `observed`, tightened from the first run."""

import re
from dataclasses import dataclass, replace

from clrepro.results.failure import Failure
from clrepro.results.judge import has_facts, has_message
from clrepro.results.verdict import Symptom
from clrepro.spec.problems import Document, as_list

_FRAMES = 2
_LIBRARY = re.compile(r"lib.*|.*\.dll", re.IGNORECASE)  # a compiled kernel's own frames move as it shrinks
_SYSTEM = re.compile(
    r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|ffi|python[\d.]*)[.-].*|(ntdll|kernel32|kernelbase|ucrtbase|python\d*)\.dll",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Signature:
    observed: Document  # all that the judge can match
    frames: tuple[str, ...]
    is_pinned: bool  # to its step. A hang or a crash may otherwise surface in another.

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.observed["symptom"])

    def has_frames_of(self, failure: Failure) -> bool:
        return driver_frames(failure)[: len(self.frames)] == self.frames

    def keeping_frames_of(self, failure: Failure) -> "Signature":
        """Returns the signature without its frames if a second run of the spec had other ones."""
        return self if self.has_frames_of(failure) else replace(self, frames=())

    def __str__(self) -> str:
        details = [f"{key} {value}" for key, value in self.observed.items() if key not in ("symptom", "got")]
        return ", ".join(
            [self.symptom, *details, *(["in " + " < ".join(self.frames)] if self.frames else [])]
        )


def driver_frames(failure: Failure) -> tuple[str, ...]:
    """Returns the innermost frames of the failing thread that lie in the driver.

    For a hang that is the calling thread, since the frames of one at work change from moment to moment.
    """
    calling = (thread.stack for thread in failure.threads if thread.name == "main")
    stack = next(calling, failure.stack) if failure.symptom == Symptom.HANG else failure.stack
    frames = ((frame, frame.rpartition("+0x")[0]) for frame in stack)
    return tuple(
        frame for frame, module in frames if _LIBRARY.fullmatch(module) and not _SYSTEM.fullmatch(module)
    )[:_FRAMES]


def tightened(
    document: Document, failure: Failure, names: tuple[str, ...], is_in_thread: bool = False
) -> Signature:
    """Returns the signature of the first run's failure. `names` are those of the failing step.

    `is_in_thread` says that the step is in one of several lists of `threads`, any of which may fail first.
    """
    symptom = failure.symptom
    fitting = _fitting(as_list(document.get("observed", {})), failure, names)
    stated = fitting[0] if fitting else {}
    is_pinned = not (symptom in (Symptom.HANG, Symptom.CRASH) or is_in_thread) or "step" in stated
    # A crash on one of the driver's threads surfaces in whichever call the host happens to be in.
    is_elsewhere = symptom == Symptom.CRASH and not (failure.threads and failure.threads[0].name == "main")
    is_elsewhere |= len(failure.pending) > 1  # which of several threads is named is a matter of timing
    complaint = (
        re.search(r"\berror: (.+)", failure.build_log or "") if symptom == Symptom.BUILD_FAILURE else None
    )
    observed: Document = {
        "symptom": symptom.value,
        "step": stated.get("step") if is_elsewhere else names[0] if names and is_pinned else None,
        "call": stated.get("call") if is_elsewhere or symptom == Symptom.WRONG_RESULT else failure.call,
        "error": failure.error,
        "signal": failure.signal,
        "message": stated.get("message") or (complaint[1].strip() if complaint else None),
        "got": stated.get("got") if len(fitting) == 1 else None,
    }
    if isinstance(observed["step"], list):
        observed["step"] = next(name for name in observed["step"] if name in names)
    known = {key: value for key, value in observed.items() if value is not None}
    return Signature(known, driver_frames(failure), is_pinned)


def _fitting(signatures: list[Document], failure: Failure, names: tuple[str, ...]) -> list[Document]:
    """Returns the signatures that the judge may have matched.

    It saw the whole output, and a result keeps only its ends.
    """
    texts = [failure.build_log or "", failure.stdout, failure.stderr]
    possible = [signature for signature in signatures if has_facts(signature, failure, names)]
    return [signature for signature in possible if has_message(signature, texts)] or possible
