"""The road from a misbehaving spec to its archive. It only decides which part runs next."""

from dataclasses import replace

from clrepro.diagnose import faults, rewriting
from clrepro.diagnose.application import Application
from clrepro.diagnose.bench import OCLGRIND_WITNESS, Bench, Witness, has_passed
from clrepro.diagnose.evidence import count_launches, describe_failure
from clrepro.diagnose.outcome import Diagnosis, Fault
from clrepro.diagnose.ticket import Destination, Ticket, note_sanitizer
from clrepro.isolate import outcome as isolate_outcome
from clrepro.isolate.session import isolate
from clrepro.machine.drivers import OCLGRIND
from clrepro.plan.check import Spec, check
from clrepro.reduce.first_runs import describe_result
from clrepro.results.result import Result
from clrepro.results.sanitizer import SanitizerStatus
from clrepro.results.verdict import Symptom, Verdict
from clrepro.spec.draft import draft_at
from clrepro.spec.expectations import AS_CAPTURED

_FURTHER_ATTEMPTS = 5  # for a failure of the application's that its first replay does not show
SANITIZER_SECONDS = 120.0  # for a whole application


class Road:
    """Each step returns whether it has settled the matter."""

    def __init__(
        self,
        spec: Spec,
        run: Application | None,
        bench: Bench,
        destination: Destination,
        diagnosis: Diagnosis,
    ) -> None:
        self.spec, self.run, self.bench, self.diagnosis = spec, run, bench, diagnosis
        self.ticket = Ticket(destination, bench, diagnosis)
        self.is_complete = not (run and run.gaps)
        self.wrong_values: tuple[Spec, Result] | None = None  # the input's own checks fail on the suspect
        self.isolation = isolate_outcome.Isolation()
        self.is_clean_in_oclgrind = False

    def follow(self) -> None:
        bench, diagnosis = self.bench, self.diagnosis
        diagnosis.suspect = str(bench.suspect)
        diagnosis.unchecked += bench.find_good(self.spec)
        diagnosis.good = [witness.name for witness in bench.good]
        failing = self.failing_spec()
        self.check_calls(failing)
        if not ((failing and self.follow_failure(failing)) or self.follow_wrong_launch()):
            self.check_kernels()
            if diagnosis.faults or not self.follow_whole():
                self.sum_up()

    def blame(self, blame: faults.Blame) -> None:
        known = {fault.kind for fault in self.diagnosis.faults if fault.kernel is None}
        self.diagnosis.faults += (fault for fault in blame.faults if fault.kind not in known)
        self.diagnosis.doubts += (doubt for doubt in blame.doubts if doubt not in self.diagnosis.doubts)

    def check_calls(self, failing: Spec | None) -> None:
        for spec in [self.spec, failing] if self.run and failing else [self.spec]:
            self.blame(faults.host_faults(spec, self.is_complete, self.bench))
        if not (self.diagnosis.faults or self.diagnosis.doubts):
            self.diagnosis.checked.append(
                "The calls have no deadlock, race, missing argument or use after release."
            )

    def follow_failure(self, spec: Spec) -> bool:
        """Follows a hang, a crash or an error up. Wrong values are left for `isolate`."""
        spec, result = self.replayed(spec)
        failure = result.failure
        if result.verdict is Verdict.SKIPPED:
            self.blame(
                causes := faults.causes_of(failure, spec, self.is_complete) if failure else faults.Blame()
            )
            if not (causes.faults or causes.doubts):
                self.diagnosis.doubts.append(f"the spec is {describe_result(result)}")
            return bool(causes.faults)
        if failure is None:
            return False
        is_of_callback = failure.mismatch is None and spec.plans[None].is_concurrent
        if failure.symptom == Symptom.WRONG_RESULT and not is_of_callback:
            self.wrong_values = spec, result
            return False
        self.bench.say(f"On the suspect device {describe_failure(failure)}.")
        self.ticket.pursue(spec, result)
        return True

    def failing_spec(self) -> Spec | None:
        """Returns the spec to replay, or None for a plain application whose calls all went well."""
        if self.run is None:
            return self.spec
        failing = self.captured_failure()
        if failing is None and self.spec.plans[None].is_concurrent:  # a `called` may fail where no call did
            return self.bench.saved(rewriting.without_checks(self.spec.document), self.spec.files)
        return failing

    def captured_failure(self) -> Spec | None:
        """Returns the capture as a test for the application's hang, crash or error, if it had one."""
        document = self.spec.document
        if "observed" in document:
            return self.bench.saved(rewriting.without_checks(document), self.spec.files)
        strict = rewriting.with_errors_as_failures(document)
        return self.bench.saved(strict, self.spec.files) if strict else None

    def replayed(self, spec: Spec) -> tuple[Spec, Result]:
        """Returns the spec as it shows a failure on the suspect device, if it does, with its result."""
        bench, result = self.bench, self.bench.replay(spec)
        if result.verdict is Verdict.PASSED and self.run and "observed" in spec.document:
            spec = bench.saved(spec.document | {"attempts": _FURTHER_ATTEMPTS}, spec.files)
            result = bench.replay(spec)
        if result.verdict is Verdict.DIFFERENT:
            self.diagnosis.checked.append("The replay fails in another way than `observed` says.")
            spec = bench.saved(rewriting.without_keys(spec.document, "observed"), spec.files)
            result = bench.replay(spec)
        return spec, result

    def follow_wrong_launch(self, is_simulated: bool = False) -> bool:
        """Compares each launch with the good devices, or with Oclgrind, which stands in if none runs any."""
        bench, diagnosis = self.bench, self.diagnosis
        if not count_launches(self.spec):
            return False
        request = replace(bench.request, good_drivers=(OCLGRIND,), good_device=None)
        isolation = isolate(self.spec, bench.new_folder(), request if is_simulated else bench.request)
        if not is_simulated and bench.can_simulate and self.has_no_reference(isolation):
            bench.say("No good device can run the launches, so Oclgrind stands in.")
            diagnosis.unchecked += isolation.notes
            return self.follow_wrong_launch(is_simulated=True)
        self.isolation = isolation
        diagnosis.unchecked += map(str, isolation.omissions)
        if isolation.launch is None or isolation.reproducer is None:
            for note in isolation.notes:
                bench.say(note)
            if compared := sum(row.compared for row in isolation.kernels):
                total, good = sum(row.launches for row in isolation.kernels), "; ".join(isolation.good)
                diagnosis.checked.append(f"{compared:,} of {total:,} launches give the results of {good}.")
            return False
        launch = isolation.launch
        diagnosis.checked.append(f"Launch {launch.number} ({launch.kernel}) differs: {launch.detail}.")
        bench.say(diagnosis.checked[-1])
        if (
            self.ticket.pursue(check(draft_at(isolation.reproducer)), is_simulated=is_simulated)
            and diagnosis.bug
        ):
            diagnosis.bug = f"{diagnosis.bug} in kernel {launch.kernel}"
        return bool(diagnosis.archive or diagnosis.faults)

    def has_no_reference(self, isolation: isolate_outcome.Isolation) -> bool:
        """Returns whether the suspect device never got to run a launch, with time still left."""
        has_run = any(row.worst_error is not None for row in isolation.kernels)
        return not (isolation.launch or has_run or self.wrong_values) and self.bench.seconds_left > 0

    def check_kernels(self) -> None:
        """Runs the whole under Oclgrind, since a kernel may be at fault though all the drivers agree."""
        if not count_launches(self.spec):
            return
        report = self.bench.sanitize(self.spec, min(SANITIZER_SECONDS, self.bench.seconds_left / 2))
        note_sanitizer(report, self.diagnosis)
        self.is_clean_in_oclgrind = report.status is SanitizerStatus.CLEAN
        self.blame(faults.kernel_faults(report, self.spec, self.bench))
        if report.status is SanitizerStatus.NOT_RUN and self.isolation.omissions:
            self.diagnosis.doubts.append("some outputs were checked neither by comparison nor by Oclgrind")

    def follow_whole(self) -> bool:
        """Follows wrong values up that no single launch explains."""
        may_be_rounding = not self.isolation.is_whole_wrong
        is_capture = self.run is not None or "captured_on" in self.spec.document
        if self.wrong_values and not (is_capture and self.has_values_of_no_good_device()):
            has_compared = self.isolation.conclusion is isolate_outcome.Conclusion.NO_LAUNCH_DIFFERS
            is_right_alone = has_compared and not self.bench.has_only_relatives
            self.ticket.pursue(*self.wrong_values, may_be_rounding and (is_right_alone or is_capture))
            return True
        if self.diagnosis.doubts and may_be_rounding:
            return False
        if not (is_capture and self.bench.good):
            return False
        spec = self.spec
        if self.run:
            spec = self.bench.saved(rewriting.without_keys(spec.document, "observed"), spec.files)
        if (
            may_be_rounding
            and AS_CAPTURED not in spec.variants
            and self.is_right_on(spec, self.bench.good[0])
        ):
            return False
        blessed = self.bench.blessed(self.run.verified(self.bench) if self.run else spec, self.bench.good[0])
        result = self.bench.replay(blessed)
        if result.verdict.is_failure:
            self.ticket.pursue(blessed, result, may_be_rounding)
            return True
        if has_passed(result) and may_be_rounding:
            self.diagnosis.checked.append("The whole gives the good devices' values, within its tolerances.")
        else:
            self.diagnosis.doubts.append(f"with the good values the whole is {describe_result(result)}")
        return False

    def has_values_of_no_good_device(self) -> bool:
        """Returns whether the input fails on each good device, as a capture from a faulty driver does."""
        bench = self.bench
        witnesses = [*bench.good, *[OCLGRIND_WITNESS] * (bench.has_only_relatives and bench.can_simulate)]
        return bool(bench.good) and not any(
            has_passed(bench.replay(self.spec, witness)) for witness in witnesses
        )

    def is_right_on(self, capture: Spec, witness: Witness) -> bool:
        """Returns whether a good device gives the values that the application read."""
        if is_right := has_passed(self.bench.replay(capture, witness)):
            self.diagnosis.checked.append(f"The application read the values that {witness.name} gives.")
        return is_right

    def sum_up(self) -> None:
        """Notes all that keeps a road without a find from meaning that nothing is wrong."""
        diagnosis, isolation, run = self.diagnosis, self.isolation, self.run
        doubts = diagnosis.doubts
        if not (self.bench.good or isolation.good):
            doubts.append("wrong values cannot be seen without a good device; name one with --good-driver")
        elif isolation.reason:
            doubts.append(isolation.reason)
        elif isolation.is_whole_wrong and not doubts:
            doubts.append("the whole reads other values than on a good device, and no `expect` shows that")
        elif self.bench.good and self.bench.has_only_relatives and not (doubts or diagnosis.faults):
            self.ask_oclgrind()
        if run is None or diagnosis.archive:
            return
        doubts += run.gap_doubts
        if run.has_crashed_outside and not doubts:
            how = f"it crashed with {run.ending.signal} outside OpenCL, and its calls alone do not crash"
            diagnosis.faults.append(Fault(str(Symptom.CRASH), how))
        elif "observed" in self.spec.document:
            doubts.append("the application's failure does not show when its calls are replayed")
        elif run.ending.stopped is not None:
            doubts.append(run.why_stopped)
        elif run.ending.status:
            diagnosis.unchecked.append(f"The application ended with status {run.ending.status}.")

    def ask_oclgrind(self) -> None:
        """Compares with Oclgrind's values, since the good devices may all share the suspect's bug."""
        diagnosis = self.diagnosis
        relatives = "every good device is of the suspect's family, and may share its bugs"
        result = (
            self.bench.replay(self.spec, OCLGRIND_WITNESS)
            if self.is_clean_in_oclgrind and self.bench.can_simulate
            else None
        )
        if result and has_passed(result):
            diagnosis.checked.append("Oclgrind gives the same values.")
        elif result and result.failure and result.failure.symptom == Symptom.WRONG_RESULT:
            if self.bench.has_named_good or not self.follow_wrong_launch(is_simulated=True):
                diagnosis.doubts.append(
                    f"{relatives}, and Oclgrind gives other values; name another driver with --good-driver"
                )
        else:
            diagnosis.unchecked.append(f"{relatives.capitalize()}.")
