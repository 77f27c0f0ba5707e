"""Decides which captured reads the main run checks. It checks those that every correct driver must pass.

The others are checked in a variant, which shows whether a replay behaves as the application did, and never
decides a verdict.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from clrepro.analysis.definedness import SURELY_UNDEFINED, Uncertainty
from clrepro.capture.caveats import Caveats
from clrepro.capture.writing.builder import READ, SECTIONS
from clrepro.capture.writing.payloads import Payloads
from clrepro.data.types import TYPES, ElementType
from clrepro.plan.check import check_document
from clrepro.plan.lowering import all_steps
from clrepro.plan.one_thread import ONE_THREAD, in_one_thread
from clrepro.spec.expectations import AS_CAPTURED, with_holder, without_check
from clrepro.spec.files import Folder
from clrepro.spec.nesting import with_inner_lists
from clrepro.spec.problems import Document
from clrepro.tolerance.assessment import Assessment, Steadiness
from clrepro.tolerance.filler import with_filler
from clrepro.tolerance.spelling import spell_tolerance

_MOST_VARIANT_STEPS = 20_000  # since a variant cannot go into a file of steps


class AssessedRead(NamedTuple):
    """What is known about the values of one read."""

    assessment: Assessment
    element: ElementType  # as its step has it
    written_values: bytes  # those of `assessment.written`


def _rewritten(
    steps: list[Document], rewrite: Callable[[Document, str], list[Document]], numbers: Iterator[int]
) -> list[Document]:
    """Returns the steps with each marked read rewritten. A read gets the same id in every rewriting."""
    result = []
    for step in steps:
        if READ in step:
            result += rewrite(step, f"read.{next(numbers)}")
        elif "steps" in step or "threads" in step:
            result.append(with_inner_lists(step, lambda inner: _rewritten(inner, rewrite, numbers)))
        else:
            result.append(step)
    return result


def _unmarked(step: Document) -> Document:
    return {key: value for key, value in step.items() if key != READ}


def read_uncertainties(document: Document) -> dict[str, Uncertainty]:
    """Returns the uncertainty of each marked read, by the id that `probe_document` gives it."""
    reads = (step for step in all_steps(document["steps"]) if READ in step)
    return {f"read.{number}": step[READ][0] for number, step in enumerate(reads, 1)}


def probe_document(document: Document) -> Document:
    """Returns the capture up to its failure, with an id on each read, and with filler where that matters."""
    steps = _rewritten(document["steps"], lambda step, name: [_unmarked(step) | {"id": name}], count(1))
    probe = first_steps(document | {"steps": steps}, failing_step(steps))
    uncertainties = read_uncertainties(document).values()
    may_read_unwritten = any(Uncertainty.NONE < value < Uncertainty.UNORDERED for value in uncertainties)
    return with_filler(probe) if may_read_unwritten else probe


def failing_step(steps: list[Document]) -> int:
    """Returns the position of the step in which the application failed, or else the number of steps."""
    ids = ((at, inner.get("id")) for at, step in enumerate(steps) for inner in all_steps([step]))
    failing = (at for at, name in ids if name in ("hangs", "crashes", "fails"))
    return next(failing, len(steps))


def first_steps(document: Document, end: int) -> Document:
    """Returns a capture up to a step, without its failure and the objects that only later steps make."""
    steps = document["steps"]
    unmade = {step["create"] for step in all_steps(steps[end:]) if "create" in step}
    unmade -= {step["create"] for step in all_steps(steps[:end]) if "create" in step}
    probe = {key: value for key, value in document.items() if key not in ("observed", "caveats", "attempts")}
    for section in SECTIONS:
        declared = {
            name: value for name, value in (probe.pop(section, 0) or {}).items() if name not in unmade
        }
        if declared or section == "queues":
            probe[section] = declared or False
    ids = {step.get("id") for step in all_steps(steps[:end])}
    patches = probe.pop("variants", {}).get(AS_CAPTURED, {}).get("steps", {})
    if patches := {name: patch for name, patch in patches.items() if name in ids}:
        probe["variants"] = {AS_CAPTURED: {"steps": patches}}
    return probe | {"steps": steps[:end]}


def with_checks(
    document: Document, reads: Mapping[str, AssessedRead], caveats: Caveats, payloads: Payloads
) -> Document:
    """Returns the finished spec. `reads` go by the ids of `probe_document`."""
    checks = _Checks(document, reads, caveats.copy(), payloads)
    steps = _rewritten(document["steps"], checks.rewrite, count(1))
    added = {
        "caveats": checks.caveats.texts(),
        "host": checks.host,
        "variants": {AS_CAPTURED: {"steps": checks.patches}} if checks.patches else None,
        # `check` doubts a kernel's input that nothing wrote, but a probe has shown these reads to be steady.
        "intended": ["undefined"] if checks.reads_undefined_memory else None,
    }
    finished = document | {"steps": steps} | added
    return {key: value for key, value in finished.items() if value or key not in added}


def with_one_thread_variant(document: Document, folder: Path) -> Document:
    """Returns the finished spec with a variant that has no threads or callbacks, unless it is too long."""
    if sum(1 for _ in all_steps(document["steps"])) > _MOST_VARIANT_STEPS:
        return document
    plain = in_one_thread(check_document(document, Folder(folder)))
    if plain is None:
        return document
    variant = ({"attempts": 1} if "attempts" in document else {}) | {"steps": plain.draft.raw["steps"]}
    return document | {"variants": document.get("variants", {}) | {ONE_THREAD: variant}}


class _Checks:
    """Gives each read its check, in the main run or in the variant."""

    def __init__(
        self, document: Document, reads: Mapping[str, AssessedRead], caveats: Caveats, payloads: Payloads
    ) -> None:
        self._buffers, self._reads, self._payloads = document.get("buffers", {}), reads, payloads
        self.caveats = caveats
        self.host: Document = {}
        self.patches: Document = {}
        self.reads_undefined_memory = False

    def rewrite(self, marked: Document, name: str) -> list[Document]:
        """Returns the steps that stand for a marked read."""
        (uncertainty, subject), read, step = marked[READ], self._reads.get(name), _unmarked(marked)
        steadiness = read.assessment.steadiness if read else Steadiness.UNTRIED
        tolerance = self._tolerance(read, subject) if read else {}
        if read and read.assessment.written:
            if uncertainty < Uncertainty.UNORDERED and self._can_be_narrowed(step):
                self.caveats.add("partly written", subject)
                return self._narrowed(step, read, read.assessment.written, tolerance)
            steadiness, tolerance = Steadiness.VARYING, {}
        step = with_holder(step, lambda holder: holder | tolerance)
        if uncertainty >= Uncertainty.UNORDERED:
            self.caveats.add("race", subject)
        elif steadiness is Steadiness.STEADY:
            self.reads_undefined_memory |= bool(uncertainty & SURELY_UNDEFINED)
            return [step]
        elif steadiness is Steadiness.UNTRIED and uncertainty <= Uncertainty.LIKELY_WRITTEN:
            if uncertainty or tolerance:
                self.caveats.add("unverified")
            return [step]
        else:
            self.caveats.add("chaotic" if steadiness is Steadiness.CHAOTIC else "unsteady", subject)
        step, self.patches[name] = without_check(step)
        return [{"id": name} | step]

    def _tolerance(self, read: AssessedRead, subject: str) -> Document:
        def store(bounds: bytes) -> str:
            return self._payloads.file(bounds, "expected", f"{subject}-bounds", ".bin")

        if tolerance := spell_tolerance(read.assessment.learnt, read.element, store):
            self.caveats.add("rounding")
        return {"tolerance": tolerance} if tolerance else {}

    def _can_be_narrowed(self, step: Document) -> bool:
        buffer = self._buffers.get(step.get("read"))
        return bool(buffer and "svm" not in buffer and step.get("blocking", True))

    def _narrowed(
        self, step: Document, read: AssessedRead, written: range, tolerance: Document
    ) -> list[Document]:
        """Returns the same read into named memory, and a check of only the part that was written."""
        buffer, element = self._buffers[step["read"]], read.element
        whole = buffer["count"] * TYPES[buffer["type"]].size // element.size
        name, length = f"{step['read']}__host_{len(self.host) + 1}", step.get("count", whole)
        self.host[name] = {"type": element.name, "count": length}
        renamed = {"queue": "command_queue", "after": "event_wait_list", "event": "event"}
        arguments = {
            "buffer": step["read"],
            "blocking_read": True,
            "offset": step.get("offset", 0) * element.size,
            "size": length * element.size,
            "ptr": name,
        }
        arguments |= {parameter: step[key] for key, parameter in renamed.items() if key in step}
        path = self._payloads.file(read.written_values, "expected", f"{step['read']}-written", ".bin", name)
        check = {"verify": name, "offset": written.start, "count": len(written), "expect": {"file": path}}
        return [{"call": "clEnqueueReadBuffer", "args": arguments}, check | tolerance]
