"""Replays a capture on its own device, to assess its reads and to see if the behaviour survived."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from clrepro.capture.document import Captured, symptom_of
from clrepro.capture.recording.journal import Device
from clrepro.capture.writing.expectations import AssessedRead, probe_document, read_uncertainties
from clrepro.data.generate import content
from clrepro.data.values import Data
from clrepro.errors import InputError
from clrepro.plan.check import Spec, check_document
from clrepro.plan.one_thread import in_one_thread
from clrepro.plan.ops import Check
from clrepro.results.checked import Checked
from clrepro.results.result import Result
from clrepro.results.verdict import Verdict
from clrepro.run.options import Options
from clrepro.run.replay import replay
from clrepro.run.sampling import Recordings, Sampler, Say, distinct_rounds, is_clean, sampled_checks
from clrepro.scratch import scratch_folder
from clrepro.spec.expectations import AS_CAPTURED
from clrepro.spec.files import Folder
from clrepro.spec.problems import Document
from clrepro.tolerance.assessment import Samples, Steadiness, assess
from clrepro.tolerance.flow import CheckedValues, spec_rooms
from clrepro.tolerance.thinning import thinned

_QUICK = Options(with_machine=False, with_stacks=False)


def replay_on(device: Device, spec: Spec, options: Options = _QUICK) -> Result:
    """Replays through the system's loader, or else directly, as the application may have had its own."""
    version = {"driver": device.driver} if device.driver else {}
    options = replace(options, device=spec.document.get("device", {}) | version)
    (result,) = replay(spec, options)
    if result.device is None and Path(device.library).is_file():
        (result,) = replay(spec, replace(options, drivers=(device.library,)))
    return result


class Trial(NamedTuple):
    """What the replays of a probe showed."""

    assessments: dict[str, AssessedRead]
    differing: int = 0  # reads that did not give the application's values
    result: Result | None = None  # that of a clean run of all the steps, which spares a replay of the spec


class Probe:
    """A capture up to its failure, with every read checked and with filler in uninitialised memory."""

    def __init__(self, captured: Captured, folder: Path) -> None:
        self._captured, self._folder = captured, folder
        self._uncertainties = read_uncertainties(captured.document)

    @cached_property
    def _spec(self) -> Spec:
        return self._probe_of(self._captured.document)

    def _probe_of(self, document: Document) -> Spec:
        """Returns the probe, in one thread if possible, so that no fault of timing spoils its values."""
        spec = check_document(probe_document(document), Folder(self._folder))
        return in_one_thread(spec) or spec

    @cached_property
    def _outline(self) -> Spec:
        """The probe with the same reads and rooms, for all that needs no replay."""
        thin = thinned(whole := self._captured.document)
        if len(thin["steps"]) == len(whole["steps"]):
            return self._spec
        return self._probe_of(thin)

    @cached_property
    def _rooms(self) -> dict[str, CheckedValues]:
        """Returns each read's room, with its uncertainty as the application's own calls show it."""
        rooms = spec_rooms(self._outline)
        known = {key: rooms[key]._replace(uncertainty=value) for key, value in self._uncertainties.items()}
        return defaultdict(CheckedValues, known)

    def assessments(self) -> dict[str, AssessedRead]:
        """Returns what can be said of the reads without a replay."""
        with suppress(InputError):  # the spec is written all the same, so that it can be mended
            return self._assessed({}, ()) if self._uncertainties else {}
        return {}

    def run(self, options: Options, say: Say) -> Trial:
        """Replays the probe once as it is, and perturbed if any read comes from floating-point work."""
        if not self._uncertainties:
            return Trial({})
        replay_once = partial(replay_on, self._captured.device)
        with scratch_folder() as scratch:
            sampler = Sampler(self._spec, self._folder, scratch, replay_once, options, say)
            result, repeated = sampler.repeat()
            reads = self._assessed(repeated, ())
            steady = [key for key, read in reads.items() if read.assessment.steadiness is Steadiness.STEADY]
            if is_clean(result) and (perturbed := sampler.perturbed(self._rooms, steady, repeated)):
                reads = self._assessed(repeated, perturbed)
        for failure in sampler.failures:
            self._captured.caveats.add("unperturbed", failure)
        differing = sum(read.assessment.steadiness is Steadiness.VARYING for read in reads.values())
        is_whole = not ("observed" in self._captured.document or self._captured.is_concurrent)
        stands_for_spec = is_clean(result) and is_whole
        return Trial(reads, differing, result if stands_for_spec else None)

    def _assessed(self, repeated: Recordings, perturbed: Sequence[Recordings]) -> dict[str, AssessedRead]:
        checks = sampled_checks((self._spec if repeated else self._outline).plans[None])
        return {key: self._assessed_read(check, repeated, perturbed) for key, check in checks.items()}

    def _assessed_read(
        self, check: Check, repeated: Mapping[str, Path], perturbed: Sequence[Recordings]
    ) -> AssessedRead:
        assert isinstance(check.expect, Data)
        reference, size = content(check.expect, self._folder), check.type.size
        samples = Samples(
            distinct_rounds(check, repeated.get(check.key)),
            distinct_rounds(check, *(recordings[check.key] for recordings in perturbed)),
        )
        assessment = assess(reference, check.type, self._rooms[check.key], samples)
        written = assessment.written or range(0)
        return AssessedRead(assessment, check.type, reference[written.start * size : written.stop * size])


def has_survived(document: Document, result: Result) -> bool:
    """Returns whether the replay ended as the application did."""
    return result.verdict == (Verdict.REPRODUCED if "observed" in document else Verdict.PASSED)


def describe_survival(spec: Spec, result: Result, differing: int) -> str:
    """Says whether the replay did what the application did, and how much a pass of the spec checks."""
    symptom, failure = symptom_of(spec.document), result.failure
    if result.verdict == Verdict.SKIPPED:
        return f"The replay was skipped, so it is not known whether the behaviour survived: {result.reason}"
    if symptom and failure and result.verdict == Verdict.REPRODUCED:
        return f"The behaviour survived: the replay shows the same {failure.symptom}."
    if failure:
        where = f" in {failure.call}" * bool(failure.call) + f" at step {failure.step}" * bool(failure.step)
        return f"The behaviour did not survive: the replay ends in {failure.symptom}{where}."
    if symptom:
        return f"The behaviour did not survive: the replay shows no {symptom}. If flaky, it needs --attempts."
    checked = Checked.of(spec)
    if checked.callbacks and not checked.values:
        passed = "the replay passed, and its callbacks ran as they should"
    elif checked.values:
        passed = f"the replay passed, and {checked.describe_values()} gave the same values"
    else:
        passed = "the replay passed, but the main run checks no values, so it would miss a wrong result"
    if differing:
        others = f"{differing:,} read(s) gave other values, and are checked only in the variant {AS_CAPTURED}"
        return f"The behaviour survived in part: {passed}. {others}."
    in_variant = (
        f", also in the variant {AS_CAPTURED}" if AS_CAPTURED in spec.variants and checked.values else ""
    )
    return f"The behaviour survived: {passed}{in_variant}."
