"""The road for a recording whose device is not here.

The recording shows what the application met once. Nothing shows yet that its calls alone do the same, so this
road never says that the driver is at fault. It writes the archive with which that device can settle it.
"""

from dataclasses import replace

from clrepro.capture.writing.expectations import failing_step, first_steps
from clrepro.diagnose import rewriting
from clrepro.diagnose.application import Application
from clrepro.diagnose.bench import OCLGRIND_WITNESS, Bench, Witness
from clrepro.diagnose.evidence import count_launches, describe_failure, gather
from clrepro.diagnose.outcome import Diagnosis
from clrepro.diagnose.recorded_values import Comparison, compare_reads, launches_behind
from clrepro.diagnose.road import SANITIZER_SECONDS, Road
from clrepro.diagnose.ticket import Destination
from clrepro.isolate.cut import cut, segments
from clrepro.isolate.session import prepare
from clrepro.isolate.testbeds import CannotTell
from clrepro.isolate.writing import complete, seen_on
from clrepro.plan.check import Spec, check
from clrepro.plan.ops import walk
from clrepro.results.checked import Checked
from clrepro.results.failure import Failure
from clrepro.results.result import Result
from clrepro.results.verdict import Symptom, Verdict
from clrepro.spec.draft import draft_at
from clrepro.spec.expectations import AS_CAPTURED
from clrepro.spec.problems import Document, as_list

_UNCONFIRMED = "the spec has not run on the recorded device. Have it run there, and `merge` the result"
_UNLOCATED = (
    "the recording does not show which launch is wrong, if any. Have the archive run on the recorded device, "
    "`merge` the result, and `isolate` cuts that launch out"
)


class AbsentDeviceRoad(Road):
    def __init__(
        self, run: Application, bench: Bench, destination: Destination, diagnosis: Diagnosis
    ) -> None:
        super().__init__(run.spec, run, bench, destination, diagnosis)
        self.recorded = run
        self.obstacles: list[str] = []  # why good devices could not give the values

    def follow(self) -> None:
        bench, diagnosis, run = self.bench, self.diagnosis, self.recorded
        if not run.captured.device.name:
            raise CannotTell("the application got no further than looking for a device")
        diagnosis.unchecked += bench.find_good_for_absent(run.captured.device, self.spec)
        diagnosis.suspect, diagnosis.good = str(bench.suspect), [witness.name for witness in bench.good]
        diagnosis.unchecked.append(f"Nothing ran on the recorded device, {bench.suspect}.")
        diagnosis.doubts += run.gap_doubts
        failing = self.captured_failure()
        self.check_calls(failing)
        if failing and not (diagnosis.faults or run.has_crashed_outside):
            self.follow_recorded_failure(failing)
            if diagnosis.archive:
                return
        document = self.spec.document
        before_failure = first_steps(document, failing_step(document["steps"]))
        comparisons = self.compare(bench.saved(before_failure, self.spec.files))
        if comparisons and comparisons[0].wrong_file:
            diagnosis.faults = []  # what the application made of wrong values need not be its fault
            self.follow_wrong_values(comparisons)
        elif failing and run.has_crashed_outside and not diagnosis.faults:
            diagnosis.doubts.append("it crashed outside OpenCL, so the fault may be the application's own")
            self.follow_recorded_failure(failing)
        elif not (failing or diagnosis.faults):
            self.check_kernels()
            if run.ending.stopped is not None:
                diagnosis.doubts.append(run.why_stopped)
            if not diagnosis.faults:
                self.weigh_right_values(comparisons[0] if comparisons else None)

    def witnesses(self) -> list[Witness]:
        """Returns the good devices, other families first. Oclgrind joins unless there are two of those."""
        bench = self.bench
        unrelated = [witness for witness in bench.good if not bench.is_relative(witness)]
        simulated = [OCLGRIND_WITNESS] * (bench.can_simulate and len(unrelated) < 2)
        return [*unrelated, *simulated, *filter(bench.is_relative, bench.good)]

    def compare(self, capture: Spec) -> list[Comparison]:
        """Returns the comparisons that find wrong values, or else the one that finds none.

        One device of another family that gives the recorded values is enough, as good ones have bugs too.
        """
        bench, found = self.bench, list[Comparison]()
        if not (Checked.of(capture).values or AS_CAPTURED in capture.variants):
            return []
        for witness in self.witnesses():
            if found and bench.is_relative(witness):
                break
            try:
                comparison = compare_reads(capture, witness, bench)
            except CannotTell as obstacle:
                bench.check_time()
                self.obstacles.append(f"On {witness.name} {obstacle}.")
                continue
            if comparison.wrong_file is None:
                self.diagnosis.unchecked += (
                    f"{other.witness.name} gives other values than both the recording and {witness.name}."
                    for other in found
                )
                return [comparison]
            found.append(comparison)
        self.diagnosis.unchecked += self.obstacles
        return found

    def follow_wrong_values(self, wrong: list[Comparison]) -> None:
        bench, diagnosis, first = self.bench, self.diagnosis, wrong[0]
        names = "; ".join(comparison.witness.name for comparison in wrong)
        diagnosis.checked.append(f"The application read other values than {names} give: {first.detail}.")
        bench.say(diagnosis.checked[-1])
        self.spec = first.up_to_wrong_read(bench)
        self.check_calls(None)
        if not diagnosis.faults:
            self.check_kernels()
        if diagnosis.faults:
            return
        if all(comparison.witness.is_stand_in for comparison in wrong):
            diagnosis.doubts.append("only Oclgrind gives the expected values, and it has bugs of its own")
        assert first.wrong_file
        launches = launches_behind(self.spec, first.wrong_file)
        prepared = (
            self.prepared(self.spec, [comparison.witness for comparison in wrong]) if launches else None
        )
        alone = self.launch_alone(prepared, *launches) if prepared and len(launches) == 1 else None
        if prepared and not alone and len(launches) > 1:
            self.ticket.leave_unconfirmed(prepared, _UNLOCATED)
            return
        # A transfer is wrong, or the launch cannot be made alone.
        whole = self.spec.document | {"observed": {"symptom": str(Symptom.WRONG_RESULT)}}
        self.follow_unconfirmed(alone or bench.saved(whole, self.spec.files), Failure(Symptom.WRONG_RESULT))

    def prepared(self, spec: Spec, witnesses: list[Witness]) -> Spec | None:
        """Returns the launch-by-launch spec, which prefers the recorded device, if there can be one."""
        bench, folder = self.bench, self.bench.new_folder()
        real = [witness for witness in witnesses if not witness.is_stand_in] or witnesses
        drivers, selector = (
            tuple(witness.driver for witness in real),
            real[0].selector if len(real) == 1 else None,
        )
        isolation = prepare(spec, folder, replace(bench.request, good_drivers=drivers, good_device=selector))
        self.diagnosis.unchecked += map(str, isolation.omissions)
        if isolation.reproducer is None:
            self.diagnosis.unchecked.append(f"The launches cannot be made alone: {isolation.reason}.")
            return None
        prepared = check(draft_at(folder))
        return bench.saved(self.for_recorded_device(prepared.document), prepared.files)

    def for_recorded_device(self, document: Document) -> Document:
        """Returns the spec with a preference for the recorded device. Only binaries need its selector."""
        preferring = seen_on(rewriting.without_keys(document, "device"), self.bench.suspect)
        if "captured_on" not in preferring:
            return document
        return preferring | {"captured_on": self.recorded.spec.document["captured_on"]}

    def launch_alone(self, prepared: Spec, number: int) -> Spec | None:
        """Returns one launch of the prepared spec, or None if that checks none of its output."""
        document = prepared.document
        segment = next((segment for segment in segments(document) if segment.number == number), None)
        body = cut(document, segment) if segment else {"steps": []}
        if not (segment and any("expect" in step for step in body["steps"])):
            return None
        kernel = document["steps"][segment.launch]["kernel"].rpartition(".")[2]
        self.diagnosis.checked.append(f"Only launch {number} ({kernel}) can have made those values wrong.")
        heading = {
            "title": f"{kernel}: {Symptom.WRONG_RESULT} in one launch",
            "description": f"Launch {number} of '{self.spec.title}'. Recorded on {self.bench.suspect}.",
            "observed": {"symptom": str(Symptom.WRONG_RESULT)},
        }
        alone = complete(body, heading, document, document.get("device"))
        return self.bench.saved(self.for_recorded_device(alone), prepared.files)

    def follow_recorded_failure(self, spec: Spec) -> None:
        failure = self.recorded_failure(spec)
        self.diagnosis.checked.append(f"In the recording {describe_failure(failure)}.")
        self.follow_unconfirmed(spec, failure)

    def recorded_failure(self, spec: Spec) -> Failure:
        """Returns what `observed` says, or else the first error that `spec` no longer accepts."""
        if observed := spec.document.get("observed"):
            calls = as_list(observed.get("call", []))
            facts = {key: observed.get(key) for key in ("step", "error", "signal")}
            return Failure(
                Symptom(as_list(observed["symptom"])[0]), call=calls[0] if len(calls) == 1 else None, **facts
            )
        captured, strict = self.spec.document["steps"], spec.document["steps"]
        for step, _ in walk(spec.plans[None].steps):
            match step.where:
                case ("steps", int(at)) if "returns" in captured[at].keys() - strict[at].keys():
                    return Failure(Symptom.ERROR, step.name, error=str(as_list(captured[at]["returns"])[0]))
        return Failure(Symptom.ERROR)

    def follow_unconfirmed(self, spec: Spec, failure: Failure) -> None:
        """Writes the archive, unless Oclgrind or the good devices show another cause for the failure."""
        bench = self.bench
        as_recorded = Result(bundle=spec.id, verdict=Verdict.REPRODUCED, failure=failure)
        evidence = gather(spec, as_recorded, bench, min(SANITIZER_SECONDS, bench.seconds_left / 3))
        if not self.is_complete:  # the missing calls may be what it lacks
            evidence.blame.doubts += (
                f"the spec may be at fault: {fault.message}" for fault in evidence.blame.faults
            )
            evidence.is_shared, evidence.blame.faults = evidence.is_shared or bool(evidence.blame.faults), []
        self.ticket.conclude_unconfirmed(evidence, _UNCONFIRMED)

    def weigh_right_values(self, comparison: Comparison | None) -> None:
        """Says how much of the recording is known to be right. If not all is, the other machine may tell."""
        diagnosis, doubts = self.diagnosis, list[str]()
        if comparison and comparison.right:
            name = comparison.witness.name
            diagnosis.checked.append(
                f"{comparison.right:,} read(s) of the application gave the values of {name}."
            )
            if self.bench.is_relative(comparison.witness):
                doubts.append(
                    "only a driver of the recorded one's family gives its values, and may share its bugs"
                )
        elif not self.witnesses():
            doubts.append("wrong values cannot be seen without a good device; name one with --good-driver")
        elif count_launches(self.spec) or self.obstacles:
            doubts.append("no value that the application read could be compared")
        if comparison and comparison.unsteady:
            doubts.append(f"{comparison.unsteady:,} read(s) vary on a good device too, and were not compared")
        diagnosis.doubts += doubts
        diagnosis.unchecked += self.recorded.captured.caveats.texts(["unchecked", "deferred", "printf"])
        is_open = (
            (doubts or self.recorded.has_wrong_result) and count_launches(self.spec) and self.witnesses()
        )
        if is_open and (prepared := self.prepared(self.spec, self.witnesses()[:1])):
            self.ticket.leave_unconfirmed(prepared, _UNLOCATED)
