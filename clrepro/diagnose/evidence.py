"""Gathers what the good devices and Oclgrind say of a spec that fails, and weighs it."""

from dataclasses import dataclass, replace
from itertools import islice

from clrepro.diagnose.bench import OCLGRIND_WITNESS, Bench, Witness, has_passed
from clrepro.diagnose.faults import Blame, kernel_faults
from clrepro.diagnose.outcome import Fault
from clrepro.opencl.functions import LAUNCHES
from clrepro.plan.check import Spec
from clrepro.plan.ops import Call, walk
from clrepro.reduce.first_runs import describe_result
from clrepro.results.failure import Failure
from clrepro.results.result import Result
from clrepro.results.sanitizer import SanitizerReport, SanitizerStatus
from clrepro.results.verdict import Symptom

_REFUSALS = (Symptom.ERROR, Symptom.BUILD_FAILURE)


@dataclass
class Evidence:
    """How one spec fares everywhere. It fails on the suspect device."""

    spec: Spec
    on_suspect: Result
    failure: Failure
    on_good: dict[str, tuple[Witness, Result]]  # by the device's name
    sanitizer: SanitizerReport
    blame: Blame  # what speaks against a driver bug
    is_shared: bool = False  # the good devices fail it too

    @property
    def passing(self) -> list[Witness]:
        return [witness for witness, result in self.on_good.values() if has_passed(result)]

    @property
    def failing(self) -> list[Witness]:
        return [witness for witness, result in self.on_good.values() if self.fails_too(witness, result)]

    def fails_too(self, witness: Witness, result: Result) -> bool:
        """Returns whether a failure counts. A refusal at another step only shows what that device lacks."""
        if not (result.failure and result.verdict.is_failure):
            return False
        if witness.is_stand_in:  # it has bugs and limits of its own
            return self.is_same(result)
        return result.failure.symptom not in _REFUSALS or result.failure.step == self.failure.step

    def is_same(self, result: Result) -> bool:
        facts = ("symptom", "step", "error")
        return all(getattr(result.failure, fact, None) == getattr(self.failure, fact) for fact in facts)

    @property
    def is_ticket_worthy(self) -> bool:
        """Whether the driver may be at fault, since nothing shows another cause."""
        return not (self.blame.faults or self.is_shared)

    def results(self) -> list[Result]:
        """Returns the results of the suspect device, and of the good ones that could run the spec."""
        others = (self.on_good[witness.name][1] for witness in (*self.passing, *self.failing))
        return [replace(self.on_suspect, sanitizer=self.sanitizer), *others]


def count_launches(spec: Spec, until: int | None = None) -> int:
    """Returns how many launches the spec has, as they are written, up to an operation's position."""
    operations = islice(walk(spec.plans[None].steps), None if until is None or until < 0 else until + 1)
    return sum(isinstance(op, Call) and op.function in LAUNCHES for _, op in operations)


def gather(spec: Spec, on_suspect: Result, bench: Bench, sanitizer_seconds: float) -> Evidence:
    """Runs a spec that has failed on the suspect device under Oclgrind and on each good device."""
    assert on_suspect.failure
    report = bench.sanitize(spec, sanitizer_seconds)
    evidence = Evidence(spec, on_suspect, on_suspect.failure, {}, report, kernel_faults(report, spec, bench))
    if not evidence.blame.faults:
        for witness in bench.good:
            evidence.on_good[witness.name] = witness, bench.replay(spec, witness)
        voters = (*evidence.passing, *evidence.failing)
        if bench.can_simulate and all(map(bench.is_relative, voters)):
            evidence.on_good[OCLGRIND_WITNESS.name] = OCLGRIND_WITNESS, bench.replay(spec, OCLGRIND_WITNESS)
        _weigh_good_devices(evidence, bench)
        if report.status is SanitizerStatus.NOT_RUN and count_launches(spec, evidence.failure.position):
            evidence.blame.doubts.append(
                "a race or an access out of bounds in the kernel would look the same, "
                f"and Oclgrind could not rule that out: {report.reason}"
            )
    return evidence


def _weigh_good_devices(evidence: Evidence, bench: Bench) -> None:
    """Notes a fault or a doubt unless the good devices pass. One of the suspect's family may fail too."""
    blame, failure, failing = evidence.blame, evidence.failure, evidence.failing
    unrelated = [witness for witness in failing if not bench.is_relative(witness)]
    results = [evidence.on_good[witness.name][1] for witness in failing]
    described = "; ".join(map(describe_result, results))
    # Oclgrind does not overrule the good drivers that the user has named.
    is_overruled = bool(failing) and bench.has_named_good
    passing = [witness for witness in evidence.passing if not (witness.is_stand_in and is_overruled)]
    evidence.is_shared = bool(failing) and not passing
    if passing and not unrelated:
        return
    if not failing:
        blame.doubts.append("no good device could run the spec, so it may fail on every driver")
    elif passing:
        blame.doubts.append(f"the good devices disagree, since the spec is also {described}")
    elif not unrelated:
        blame.doubts.append(
            f"the spec is also {described}. Drivers of one family share bugs, "
            "so name one of another family with --good-driver"
        )
    elif failure.symptom != Symptom.HANG and all(map(evidence.is_same, results)):
        names = "; ".join(witness.name for witness in failing)
        what = f"{describe_failure(failure)}, as it does on {names}"
        blame.faults.append(Fault(str(failure.symptom), f"every driver that was tried agrees: {what}"))
    else:  # what hangs everywhere may only be slow
        blame.doubts.append(f"the spec passes nowhere, since it is also {described}")


def describe_failure(failure: Failure) -> str:
    """Describes a failure in half a line, with the compiler's first error if there is one."""
    complaints = [line.strip() for line in (failure.build_log or "").splitlines() if "error" in line]
    detail = complaints[0][:300] if complaints else failure.error or failure.signal
    call = f" in {failure.call}" * bool(failure.call and failure.symptom != Symptom.WRONG_RESULT)
    return f"it ends in {failure.symptom}{call}" + f" ({detail})" * bool(detail)
