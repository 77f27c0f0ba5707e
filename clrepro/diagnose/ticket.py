"""Takes a failing spec to the archive: weighs it, reduces it, tries the control, and packs."""

import json
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clrepro.atomic import replacing
from clrepro.bundle.evidence import this_machine
from clrepro.bundle.members import Member
from clrepro.bundle.names import ENVIRONMENT
from clrepro.bundle.reader import Bundle
from clrepro.bundle.writer import pack
from clrepro.diagnose import rewriting
from clrepro.diagnose.bench import Bench, OutOfTime, has_passed
from clrepro.diagnose.evidence import Evidence, count_launches, describe_failure, gather
from clrepro.diagnose.outcome import Diagnosis
from clrepro.errors import InputError
from clrepro.export.build import archive_members
from clrepro.export.program import translate
from clrepro.machine.drivers import driver_library
from clrepro.native import Target
from clrepro.plan.check import Spec, check, check_document
from clrepro.reduce.first_runs import describe_result
from clrepro.reduce.guards import describe_guards
from clrepro.reduce.session import reduce
from clrepro.report.phrases import sanitizer_lines
from clrepro.results.result import Result
from clrepro.results.sanitizer import SanitizerReport, SanitizerStatus
from clrepro.results.verdict import Symptom, Verdict
from clrepro.run import oclgrind
from clrepro.spec.draft import draft_at
from clrepro.spec.problems import Problems
from clrepro.spec.variants import apply_variant

_SANITIZER_SECONDS = 60.0  # for one spec; `reduce` shrinks what takes longer
_LAST_REPLAYS = 6  # about as many follow the search: to confirm its result, for the control and the record
_FURTHER_RUNS = 3  # to see whether the wrong values vary
_UNWEIGHED = "This is unfinished. It has not been reduced, and it is not yet known whose fault it shows."
FROM_RECORDING = "This was made from a recording, without its device. Only a result from there shows the bug."
_UNRECORDED = "This is unfinished. The reduced spec has not been replayed for the record."


class Destination(NamedTuple):
    """Where the archive goes, and what it has beside the spec and its results."""

    path: Path
    executables: Sequence[Target] = ()
    members: Mapping[str, Member] = {}


class Ticket:
    """The archive of one diagnosis, which holds the best spec so far."""

    def __init__(self, destination: Destination, bench: Bench, diagnosis: Diagnosis) -> None:
        self.target, self._destination = destination.path, destination
        self.bench, self.diagnosis = bench, diagnosis
        self._earlier = bench.new_folder()  # a copy of the file that was at the target
        if self.target.exists():
            shutil.copyfile(self.target, self._earlier)
        self._tries: list[str] = []  # how the further tries on the suspect device went

    def pursue(
        self,
        spec: Spec,
        result: Result | None = None,
        may_be_rounding: bool = False,
        is_simulated: bool = False,
    ) -> bool:
        """Finds out whose fault a spec's failure is, and returns whether that led to the archive.

        `result` is that of the suspect device, if there is one. With `may_be_rounding`, the wrong values
        count only if the spec comes down to one launch, in which rounding differences cannot build up.
        `is_simulated` says that the expected values come from Oclgrind, which then needs a second witness.
        """
        bench = self.bench
        self._pack(spec, [_UNWEIGHED])
        bench.say(f"Wrote {self.target}, which goes again unless the driver may be at fault.")
        result = result or bench.replay(spec)
        if result.verdict is not Verdict.REPRODUCED:
            self.diagnosis.doubts.append(f"the failure did not recur: the spec is {describe_result(result)}")
            self._withdraw()
            return False
        began = time.monotonic()
        best = gather(spec, result, bench, min(_SANITIZER_SECONDS, bench.seconds_left / 3))
        if best.is_ticket_worthy:
            reserve = 2 * (time.monotonic() - began) + _LAST_REPLAYS * bench.suspect_seconds
            best = self._improved(best, reserve)
        has_loop = any("repeat" in step for step in best.spec.document.get("steps", ()))
        if may_be_rounding and count_launches(best.spec) > (0 if has_loop else 1):
            best.blame.doubts.append(
                "every launch is right alone, so the wrong values may be rounding differences that built up"
            )
        if is_simulated and best.is_ticket_worthy and not self._has_second_witness(best):
            best.blame.doubts.append(
                "only Oclgrind gives the expected values, and it has bugs of its own; "
                "name a driver that can run the spec with --good-driver"
            )
        self._conclude(best)
        return best.is_ticket_worthy

    def _has_second_witness(self, evidence: Evidence) -> bool:
        """Returns whether a real driver gives Oclgrind's values, or the suspect one contradicts itself."""
        if rewriting.CONTROL in evidence.spec.controls or len(evidence.passing) > 1:
            return True
        with self.bench.until(math.inf):
            for _ in range(_FURTHER_RUNS):
                again = self.bench.replay(evidence.spec)
                mismatch = again.failure and again.failure.mismatch
                if has_passed(again) or (mismatch and mismatch != evidence.failure.mismatch):
                    self._tries.append("The suspect device gives other values from run to run.")
                    return True
        return False

    def _improved(self, first: Evidence, reserve: float) -> Evidence:
        """Returns the evidence on the reduced spec with its control, or the first if that does not hold."""
        bench, diagnosis = self.bench, self.diagnosis
        try:
            if reduced := self._reduced(first, bench.seconds_left - reserve):
                self._pack(reduced, [_UNRECORDED, *_doubt_sentences(first)])
            # Past the deadline if need be, since the reduction would otherwise be lost.
            with bench.until(math.inf if reduced else bench.request.deadline):
                spec, control = self._with_control(reduced or first.spec)
                if spec is first.spec:
                    self._tries = control
                    return first
                result = bench.replay(spec, with_variants=True)
                last = gather(spec, result, bench, _SANITIZER_SECONDS) if result.verdict.is_failure else None
        except OutOfTime as obstacle:
            diagnosis.unchecked.append(f"The control was not tried: {obstacle}.")
            return first
        if last and last.blame.faults and first.sanitizer.status is SanitizerStatus.NOT_RUN:
            return last  # without Oclgrind `reduce` changes no kernel, so this fault was there before
        if last and last.is_ticket_worthy and len(last.blame.doubts) <= len(first.blame.doubts):
            self._tries = control
            return last
        diagnosis.unchecked.append("The last spec did not hold up, so the archive has the unreduced one.")
        diagnosis.sizes = {}
        return first

    def _reduced(self, evidence: Evidence, seconds: float) -> Spec | None:
        bench, diagnosis, folder = self.bench, self.diagnosis, self.bench.new_folder()
        if seconds <= 0:
            diagnosis.unchecked.append("No time was left to reduce the spec; --max-time allows more.")
            return None
        good = [witness for witness in evidence.passing if not witness.is_stand_in] or evidence.passing
        options = replace(bench.options(), on_wait=bench.request.on_wait)
        if good and good[0].platform == oclgrind.PLATFORM and evidence.failure.symptom != Symptom.HANG:
            options = replace(options, timeout=options.timeout or oclgrind.PATIENT_SECONDS)
        bench.say(f"Reducing, for at most {seconds:.0f} s. Ctrl-C keeps the best so far.")
        try:
            summary = reduce(
                evidence.spec,
                folder,
                options,
                good_drivers=[witness.driver for witness in good],
                good_device=good[0].selector if good else None,
                with_kernels=bool(good),
                seconds=seconds,
                on_progress=bench.say,
            )
        except InputError as obstacle:
            diagnosis.unchecked.append(f"The spec could not be reduced: {obstacle}.")
            return None
        for guard, status in summary.guards.items():
            (diagnosis.checked if status.ran else diagnosis.unchecked).extend(
                describe_guards({guard: status})
            )
        diagnosis.unchecked += summary.notes
        diagnosis.sizes, diagnosis.was_interrupted = summary.after, summary.was_interrupted
        if summary.was_interrupted:
            bench.say("Replaying the best spec for the record. Another Ctrl-C skips that.")
        return check(draft_at(folder))

    def _with_control(self, spec: Spec) -> tuple[Spec, list[str]]:
        """Tries the spec unoptimised, and makes that its control if it passes. Also says how that went."""
        document, patch = spec.document, rewriting.control_patch(spec.document)
        if patch is None or rewriting.CONTROL in spec.variants:
            return spec, []
        self.bench.say("Trying it with -cl-opt-disable.")
        unoptimised = apply_variant(document, rewriting.CONTROL, patch, Problems())
        try:
            result = self.bench.replay(check_document(unoptimised, spec.files))
        except InputError as obstacle:  # as when its values come from a variant
            return spec, [f"The spec could not be tried with -cl-opt-disable: {obstacle}"]
        if not has_passed(result):
            how = "fails too" if result.verdict.is_failure else f"is {describe_result(result)}"
            return spec, [f"With -cl-opt-disable the spec {how}, so that is no control."]
        variants = document.get("variants", {}) | {rewriting.CONTROL: patch}
        controlled = self.bench.saved(document | {"variants": variants}, spec.files)
        return controlled, [
            f"With -cl-opt-disable the spec passes, which is its control '{rewriting.CONTROL}'."
        ]

    def conclude_unconfirmed(self, evidence: Evidence, doubt: str) -> None:
        """Writes the archive for a failure that only a recording has shown, unless that has another cause."""
        self._note(evidence)
        if evidence.is_ticket_worthy:
            good = [replace(result, sanitizer=evidence.sanitizer) for result in evidence.results()[1:]]
            self.leave_unconfirmed(evidence.spec, doubt, good)

    def leave_unconfirmed(self, spec: Spec, doubt: str, results: Sequence[Result] = ()) -> None:
        """Writes an archive that has yet to run on the suspect device."""
        doubts = self.diagnosis.doubts
        self._pack(
            spec, [FROM_RECORDING, *map(_doubt_sentence, dict.fromkeys(doubts))], results, is_final=True
        )
        doubts.append(doubt)

    def _conclude(self, evidence: Evidence) -> None:
        self._note(evidence)
        if not evidence.is_ticket_worthy:
            self._withdraw()
            return
        if not evidence.blame.doubts:
            self.diagnosis.bug = describe_failure(evidence.failure)
        self._pack(evidence.spec, _doubt_sentences(evidence) + self._tries, evidence.results(), is_final=True)

    def _note(self, evidence: Evidence) -> None:
        diagnosis, blame = self.diagnosis, evidence.blame
        diagnosis.faults += blame.faults
        diagnosis.doubts += blame.doubts
        note_sanitizer(evidence.sanitizer, diagnosis)
        diagnosis.checked += (
            f"The spec is {describe_result(result)}." for result in evidence.results() if result.device
        )
        diagnosis.checked += self._tries
        diagnosis.unchecked += (
            f"A good device cannot run the spec, which is {describe_result(result)}."
            for witness, result in evidence.on_good.values()
            if witness not in (*evidence.passing, *evidence.failing)
        )

    def _withdraw(self) -> None:
        """Takes the archive back, and restores the one that was there before."""
        if self._earlier.exists():
            with self._earlier.open("rb") as source, replacing(self.target) as copy:
                shutil.copyfileobj(source, copy)
        else:
            self.target.unlink()
        self.diagnosis.archive, self.diagnosis.sizes = None, {}

    def _pack(
        self, spec: Spec, caveats: Sequence[str], results: Sequence[Result] = (), is_final: bool = False
    ) -> None:
        """Writes the archive. The machine is described only beside results, since that takes a while."""
        request, members = self.bench.request, {}
        if results:
            drivers = [*filter(None, [request.driver]), *request.good_drivers]
            members = this_machine(list(map(driver_library, drivers)))
            with members[ENVIRONMENT].open() as stream:
                machine = json.load(stream)
            results = [replace(result, machine=machine) for result in results]
        described = self.bench.saved(rewriting.with_caveats(spec.document, caveats), spec.files)
        members |= {**self._destination.members, **(self._executables(described) if is_final else {})}
        for warning in pack(Bundle(described), self.target, members, results):
            self.bench.say(f"warning: {warning}")
        self.diagnosis.archive = self.target

    def _executables(self, spec: Spec) -> dict[str, Member]:
        if not (systems := self._destination.executables):
            return {}
        self.bench.say(f"Building the executable for {' and '.join(systems)}.")
        try:
            return {
                name: Member.of(built) for name, built in archive_members(translate(spec), systems).items()
            }
        except InputError as obstacle:
            self.diagnosis.unchecked.append(
                f"The archive has no executable, which `pack --exe` can add: {obstacle}."
            )
            return {}


def _doubt_sentences(evidence: Evidence) -> list[str]:
    return list(map(_doubt_sentence, evidence.blame.doubts))


def _doubt_sentence(doubt: str) -> str:
    return f"It is not certain that the driver is at fault: {doubt}."


def note_sanitizer(report: SanitizerReport, diagnosis: Diagnosis) -> None:
    """Notes what Oclgrind did and did not check. Its findings are noted as faults or doubts."""
    summary, *details = sanitizer_lines(report)
    if report.status is SanitizerStatus.CLEAN:
        diagnosis.checked.append(summary)
        diagnosis.unchecked += details[1:]
    elif report.status is SanitizerStatus.NOT_RUN:
        diagnosis.unchecked.append(summary)
