"""Makes a run's outcome from the judgements of its attempts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from clrepro.machine.device import Device
from clrepro.opencl.constants import error_name
from clrepro.plan.check import Run, Spec
from clrepro.plan.ops import Plan, Variable, arguments_of
from clrepro.results import messages
from clrepro.results.checked import Checked
from clrepro.results.judge import OUTPUT_CHARACTERS, Judgement, locate, shortened
from clrepro.results.record import Ending, Record
from clrepro.results.result import Attempts, DeviceFacts, Outcome, SetupAnswer
from clrepro.results.verdict import Verdict, decisive_verdict
from clrepro.spec.files import read
from clrepro.spec.problems import as_list

_BINARY_LOADING_CALLS = ("clCreateProgramWithBinary", "clBuildProgram")
_LATE_LOAD_FAILURE = "clCreateKernel", "CL_OUT_OF_HOST_MEMORY"  # AMD's runtime loads a code object only there


def skipped(reason: str, device: Device | None = None) -> Outcome:
    """Returns the outcome of a run of which no attempt could be made."""
    facts = DeviceFacts.of(device) if device else None
    return Outcome(verdict=Verdict.SKIPPED, reason=reason, device=facts, attempts=Attempts(0))


class Tally:
    """Counts a run's attempts, and keeps only the first of each verdict, however many are made."""

    def __init__(self) -> None:
        self.counts: Counter[Verdict] = Counter()
        self._first: dict[Verdict, tuple[Judgement, Record]] = {}

    def add(self, judgement: Judgement, record: Record, attempts: int = 1) -> None:
        self.counts[judgement.verdict] += attempts
        self._first.setdefault(judgement.verdict, (judgement, record))

    @property
    def decisive(self) -> tuple[Judgement, Record]:
        return self._first[decisive_verdict(self.counts)]

    def outcome(self, plan: Plan, device: DeviceFacts) -> Outcome:
        judgement, record = self.decisive
        notes = [messages.SOURCE_STOOD_IN.format(program=name) for name in plan.from_source]
        notes += judgement.notes
        if record.ending == Ending.STOPPED:
            notes.append(messages.STOPPED_EARLY)
        if record.stacks_note and judgement.failure:
            notes.append(record.stacks_note)
        if record.uncalled_callbacks:
            notes.append(messages.CALLBACK_NEVER_RAN)
        if record.reason and not judgement.reason:
            notes.append(f"Afterwards, {record.reason}.")
        return Outcome(
            verdict=judgement.verdict,
            reason=judgement.reason,
            device=device,
            failure=judgement.failure,
            attempts=Attempts.of(self.counts),
            notes=tuple(notes),
            stdout="" if judgement.failure else shortened(record.stdout),
            is_stdout_cut=len(record.stdout) > OUTPUT_CHARACTERS,
            measurements=record.measurements,
            binaries=dict(plan.binaries),
            from_source=plan.from_source,
        )


def with_note(outcome: Outcome, note: str) -> Outcome:
    return replace(outcome, notes=(*outcome.notes, note))


def withdrawn(outcome: Outcome, reason: str) -> Outcome:
    """Returns the outcome with `skipped` as its verdict and as every attempt's."""
    attempts = Attempts.of({Verdict.SKIPPED: outcome.attempt_counts.total})
    return replace(outcome, verdict=Verdict.SKIPPED, reason=reason, attempts=attempts)


def concluded(
    spec: Spec,
    outcomes: Mapping[Run, Outcome],
    is_setup_confirmed: bool,
    answers: Mapping[str, SetupAnswer] | None = None,
) -> dict[Run, Outcome]:
    """Returns one device's outcomes with the set-up applied, controls marked and load failures explained."""
    if is_setup_confirmed:
        answers = dict.fromkeys(as_list(spec.document.get("setup", [])), SetupAnswer.YES)
    final = {
        run: _with_setup(_unless_vacuous(outcome, spec, run), spec, run, answers or {})
        for run, outcome in outcomes.items()
    }
    for run, outcome in outcomes.items():
        if final[run].verdict == Verdict.PASSED and messages.STOPPED_EARLY not in outcome.notes:
            final[run] = replace(final[run], checked=Checked.of(spec, run))
        if run in spec.controls:
            final[run] = replace(final[run], control=True)
            # It ought to pass only under the set-up.
            if final[run].verdict.is_failure and SetupAnswer.NO not in final[run].setup_answers.values():
                final[None] = with_note(final[None], messages.CONTROL_FAILED.format(variant=run))
    return final | dict(_explained_load_failures(spec, final))


def _unless_vacuous(outcome: Outcome, spec: Spec, run: Run) -> Outcome:
    """Withholds the pass of a run that could not have failed."""
    for finding in spec.vacuity(run)[:1] if outcome.verdict == Verdict.PASSED else ():
        return withdrawn(outcome, messages.CANNOT_SHOW_BUG.format(finding=spec.describe(run, finding)))
    return outcome


def _with_setup(outcome: Outcome, spec: Spec, run: Run, answers: Mapping[str, SetupAnswer]) -> Outcome:
    """Withholds a pass while a condition that the bug needs may be absent."""
    conditions = as_list(spec.runs[run].get("setup", []))
    if not conditions:
        return outcome
    answers = {condition: answers[condition] for condition in conditions if condition in answers}
    unconfirmed = [condition for condition in conditions if answers.get(condition) != SetupAnswer.YES]
    outcome = replace(outcome, setup_confirmed=not unconfirmed, setup_answers=dict(answers))
    if not unconfirmed or outcome.verdict != Verdict.PASSED:
        return outcome
    if absent := [condition for condition, answer in answers.items() if answer == SetupAnswer.NO]:
        reason = messages.SETUP_ABSENT.format(conditions="; ".join(absent))
    elif all(condition in answers for condition in unconfirmed):
        reason = messages.SETUP_UNKNOWN.format(conditions="; ".join(unconfirmed))
    else:
        reason = messages.SETUP_UNCONFIRMED.format(conditions="; ".join(unconfirmed))
        reason += messages.HOW_TO_CONFIRM_SETUP if run is None else ""
    return replace(withdrawn(outcome, reason), is_pass_withheld=True, passed_without_setup=bool(absent))


def _explained_load_failures(spec: Spec, outcomes: Mapping[Run, Outcome]) -> Iterator[tuple[Run, Outcome]]:
    """Yields each run whose binary did not load, explained beside the binaries that did load."""
    unloadable = {run: _unloadable_binary(spec, run, outcome) for run, outcome in outcomes.items()}
    for run, outcome in outcomes.items():
        if (path := unloadable[run]) and outcome.failure and outcome.device:
            from clrepro.binaries.explain import explain_load_failure
            from clrepro.binaries.identify import identify

            loaded = {
                name or "main": identify(read(spec.files, next(iter(other.binaries.values()))))
                for name, other in outcomes.items()
                if other.binaries and other.device == outcome.device and not unloadable[name]
                if other.verdict != Verdict.SKIPPED or other.setup_confirmed is not None
            }
            explanation = explain_load_failure(identify(read(spec.files, path)), outcome.device.name, loaded)
            yield run, replace(outcome, failure=replace(outcome.failure, explanation=explanation))


def _unloadable_binary(spec: Spec, run: Run, outcome: Outcome) -> str | None:
    """Returns the path of the binary that the run failed to load, if that is how it failed."""
    failure = outcome.failure
    if not (failure and outcome.device and outcome.binaries):
        return None
    is_late = (failure.call, failure.error) == _LATE_LOAD_FAILURE
    if not (is_late or failure.call in _BINARY_LOADING_CALLS) or failure.error == error_name(0):
        return None
    plan = spec.plan_for(run, outcome.device.name, allow_source=bool(outcome.from_source))
    _, call = locate(plan, failure.position)
    if call is None or call.function != failure.call:
        return None
    subject = Variable(call.result) if call.result and not is_late else arguments_of(call).get("program")
    return outcome.binaries.get(subject.name) if isinstance(subject, Variable) else None
