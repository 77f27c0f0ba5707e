"""From a spec and a record to a verdict. Pure functions, which never see a driver."""

import difflib
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from clrepro.machine.likeness import Likeness
from clrepro.opencl.constants import error_name
from clrepro.opencl.functions import BUILDS, LAUNCHES
from clrepro.plan.check import Run, Spec
from clrepro.plan.due_checks import due_output
from clrepro.plan.findings import Finding, FindingKind
from clrepro.plan.ops import Call, Op, Plan, Step, walk
from clrepro.plan.returns import error_codes
from clrepro.plan.unfilled import unfilled_finding
from clrepro.results import messages
from clrepro.results.failure import EXIT_STEP, Failure
from clrepro.results.record import EXIT, MEASURED_ENDINGS, Ending, Record
from clrepro.results.verdict import Symptom, Verdict
from clrepro.spec.problems import Document, as_list
from clrepro.value_class import value_class

OUTPUT_CHARACTERS = 20_000  # of stdout, stderr or a diff that a result holds: half from each end
DIFF_LINES = 200  # of each side that a diff compares
DIFF_CONTEXT = 3  # lines before the first difference
_WORST_FIRST = (Verdict.REPRODUCED, Verdict.DIFFERENT, Verdict.SKIPPED, Verdict.PASSED)


@value_class
class Judgement:
    """The verdict on one attempt, with its failure or the reason why it was skipped."""

    verdict: Verdict
    failure: Failure | None = None
    reason: str | None = None
    notes: tuple[str, ...] = ()


def judge(document: Document, plan: Plan, record: Record) -> Judgement:
    """Returns what an attempt's record means for the spec whose plan it ran."""
    if record.ending == Ending.UNJUDGED:
        return Judgement(Verdict.SKIPPED, reason=record.reason)
    step, call = locate(plan, record.position, record.ending == Ending.MISMATCH)
    failure = _failure(document, record, step, None if record.ending in MEASURED_ENDINGS else call)
    if failure is None:
        return Judgement(Verdict.PASSED)
    names = step_names(step, failure)
    signatures = enumerate(as_list(document.get("observed", {})))
    is_observed = any(_matches(signature, index, failure, names, record) for index, signature in signatures)
    return Judgement(Verdict.REPRODUCED if is_observed else Verdict.DIFFERENT, failure)


def judge_run(
    spec: Spec, run: Run, plan: Plan, record: Record, likeness: Likeness | None = None
) -> Judgement:
    """Judges a record as `judge` does, but skips a failure that the machine or the spec itself explains."""
    judgement = judge(spec.runs[run], plan, record)
    if (failure := judgement.failure) is None:
        return judgement
    if record.trouble:
        reason = messages.MACHINE_EXPLAINS.format(symptom=failure.symptom, trouble=record.trouble)
        return Judgement(Verdict.SKIPPED, failure, reason)
    if likeness is not None and (lack := _lack(spec.runs[run], plan, record, judgement, likeness)):
        return Judgement(Verdict.SKIPPED, failure, lack)
    for finding in (*_unfilled_handle(spec.runs[run], plan, record), *spec.findings(run, plan)):
        if finding.explains(failure.symptom, failure.position, failure.build_log or ""):
            reason = messages.SPEC_EXPLAINS.format(
                symptom=failure.symptom, finding=spec.describe(run, finding)
            )
            return Judgement(Verdict.SKIPPED, failure, reason)
    return judgement


def _lack(
    document: Document, plan: Plan, record: Record, judgement: Judgement, likeness: Likeness
) -> str | None:
    """Returns what a capture's failure shows the device to lack, or None if it is no allowed refusal."""
    from clrepro.results.refusals import allowed_refusals

    assert judgement.failure
    is_observed = "observed" in document and judgement.verdict == Verdict.REPRODUCED
    for refusal in allowed_refusals(document, plan, likeness):
        is_in_place = not refusal.positions or record.position in refusal.positions
        applies = is_in_place and (refusal.overrules_observed or not is_observed)
        if applies and _matches(refusal.signature, 0, judgement.failure, (), record):
            return refusal.reason
    return None


def _unfilled_handle(document: Document, plan: Plan, record: Record) -> Iterator[Finding]:
    step, _ = locate(plan, record.unfilled_position)
    if step and record.unfilled_name and FindingKind.UNFILLED not in as_list(document.get("intended", [])):
        yield unfilled_finding(step, record.unfilled_name)


def judge_attempt(
    spec: Spec, run: Run, plan: Plan, record: Record, likeness: Likeness | None = None
) -> tuple[Judgement, Record]:
    """Judges an attempt's ending and the late checks that were due by then, and returns the one that decides.

    A failure that `observed` describes comes before one that it does not, and otherwise the earlier does.
    """
    record = _as_hang_before_reset(spec.runs[run], plan, record)
    records = [record]
    if record.earlier:
        earlier = replace(record.earlier, stdout=record.stdout, stderr=record.stderr)
        records.insert(record.position == EXIT, earlier)
    if _has_wrong_output_so_far(spec, run, plan, record):
        printed = replace(
            record, ending=Ending.COMPLETED, position=None, trouble=None, signal=None, threads=()
        )
        records.append(printed)
    judged = [(judge_run(spec, run, plan, candidate, likeness), candidate) for candidate in records]
    judged.sort(key=lambda pair: _WORST_FIRST.index(pair[0].verdict))
    (judgement, decisive), *others = judged
    notes = (
        messages.ALSO_FAILED.format(symptom=other.failure.symptom)
        for other, _ in others
        if other.failure and other.verdict.is_failure
    )
    return replace(judgement, notes=tuple(notes)), decisive


def _as_hang_before_reset(document: Document, plan: Plan, record: Record) -> Record:
    """Returns the hang that a reset of the GPU turned into an error or a crash, if that is the spec's bug."""
    if not record.stall or record.ending not in (Ending.ERROR, Ending.CRASH):
        return record
    hang = replace(record.stall, stdout=record.stdout, stderr=record.stderr, earlier=record.earlier)
    verdicts = [judge(document, plan, reading).verdict for reading in (record, hang)]
    return hang if verdicts == [Verdict.DIFFERENT, Verdict.REPRODUCED] else record


def _has_wrong_output_so_far(spec: Spec, run: Run, plan: Plan, record: Record) -> bool:
    """Returns whether a run that ended early had by then failed to print what `expected.stdout` says."""
    expected = spec.runs[run].get("expected", {})
    if "stdout" not in expected or record.position is None or record.ending == Ending.UNJUDGED:
        return False
    if _output_diff(expected, record) is None:
        return False
    due = due_output(plan, spec.files)
    position = math.inf if record.position == EXIT else record.position
    has_stopped, is_complete = record.ending == Ending.STOPPED, position > due.all_after
    if not has_stopped and position <= due.some_after:
        return False
    if has_stopped and is_complete:
        return True
    wanted, actual = (_lines(text, "exact") for text in (expected["stdout"], record.stdout))
    if expected.get("stdout_order") == "any":
        wanted_lines = Counter(wanted if wanted[-1] else wanted[:-1])
        has_all, has_only = wanted_lines <= Counter(actual), Counter(actual[:-1]) <= wanted_lines
    else:
        wanted_text, actual_text = "\n".join(wanted), "\n".join(actual)
        has_all, has_only = actual_text.startswith(wanted_text), wanted_text.startswith(actual_text)
    # The kernels may have more to print, and a driver that fails may add last words of its own.
    return not ((has_only and not is_complete) or (has_all and not has_stopped))


def step_names(step: Step | None, failure: Failure) -> tuple[str, ...]:
    """Returns the names by which a signature may call the failing step. The exit is no step of the plan."""
    return step.names if step else (failure.step,) if failure.step else ()


def locate(plan: Plan, position: int | None, or_last_call: bool = False) -> tuple[Step | None, Call | None]:
    """Returns an operation's step, and the operation if it is a call.

    With `or_last_call`, the step's last call before it stands for an operation that is none.
    """
    if position is None or position < 0:
        return None, None
    latest: tuple[Step, Call] | None = None
    step: Step | None = None
    op: Op | None = None
    for step, op in islice(walk(plan.steps), position + 1):
        if isinstance(op, Call):
            latest = step, op
    return step, latest[1] if latest and (latest[1] is op or (or_last_call and latest[0] is step)) else None


def has_launched(plan: Plan, record: Record) -> bool:
    """Returns whether a kernel had been handed to the driver when the attempt ended."""
    is_ordered = not plan.is_concurrent and record.ending not in MEASURED_ENDINGS
    is_early = (
        is_ordered
        and record.position is not None
        and record.position >= 0
        and max(record.rounds, default=1) == 1
    )
    reached = (record.position or 0) + (record.ending != Ending.ERROR) if is_early else None
    return any(
        isinstance(op, Call) and op.function in LAUNCHES for _, op in islice(walk(plan.steps), reached)
    )


def _failure(document: Document, record: Record, step: Step | None, call: Call | None) -> Failure | None:
    failure = _symptom_facts(document, record, call)
    if failure is None:
        return None
    failure = replace(failure, stdout=shortened(record.stdout), stderr=shortened(record.stderr))
    if step is None:
        return replace(failure, step=EXIT_STEP if record.position == EXIT else None)
    return replace(
        failure,
        step=step.name,
        call=call.function if call else None,
        step_number=step.number,
        label=step.label,
        position=record.position,
        rounds=record.rounds,
        thread=record.thread,
        pending=record.pending,
    )


def _symptom_facts(document: Document, record: Record, call: Call | None) -> Failure | None:
    """Returns the failure without its place and its output, or None if the attempt was clean."""
    match record.ending:
        case Ending.COMPLETED:
            diff = _output_diff(document.get("expected", {}), record)
            return None if diff is None else Failure(Symptom.WRONG_OUTPUT, diff=diff)
        case Ending.ERROR:
            assert call is not None and record.code is not None
            return Failure(
                Symptom.BUILD_FAILURE if call.function in BUILDS and record.code != 0 else Symptom.ERROR,
                error=error_name(record.code),
                accepted=tuple(map(error_name, call.accept)),
                build_log=record.build_log,
            )
        case Ending.MISMATCH:
            return Failure(Symptom.WRONG_RESULT, mismatch=record.mismatch, answer=record.answer)
        case Ending.LEAK | Ending.SLOWDOWN:
            return Failure(Symptom(record.ending), measurement=next(reversed(record.measurements), None))
        case Ending.HANG | Ending.CRASH:
            symptom = Symptom.HANG if record.ending == Ending.HANG else Symptom.CRASH
            failure = Failure(
                symptom, signal=record.signal, exit_status=record.exit_status, timeout=record.timeout
            )
            return with_stacks(failure, record)
        case Ending.STOPPED | Ending.UNJUDGED:
            return None


def with_stacks(failure: Failure, record: Record) -> Failure:
    """Returns the failure with the stacks that the record has."""
    return replace(failure, stack=record.threads[0].stack if record.threads else (), threads=record.threads)


def shortened(output: str) -> str:
    """Returns as much of an output as a result holds."""
    if len(output) <= OUTPUT_CHARACTERS:
        return output
    half = OUTPUT_CHARACTERS // 2
    return output[:half] + messages.OUTPUT_LEFT_OUT.format(count=len(output) - 2 * half) + output[-half:]


def _lines(text: str, order: str) -> list[str]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return sorted(lines[:-1] if lines[-1] == "" else lines) if order == "any" else lines


def _output_diff(expected: Document, record: Record) -> str | None:
    if "stdout" not in expected:
        return None
    wanted, actual = (
        _lines(text, expected.get("stdout_order", "exact")) for text in (expected["stdout"], record.stdout)
    )
    if wanted == actual and not record.output_cut:
        return None
    # Only a window around the first difference is compared: difflib takes minutes on long outputs.
    first = next(
        (at for at, pair in enumerate(zip(wanted, actual, strict=False)) if pair[0] != pair[1]), None
    )
    start = max(0, (min(len(wanted), len(actual)) if first is None else first) - DIFF_CONTEXT)
    wanted, actual = (
        _window(lines, start, expected.get("stdout_order") != "any") for lines in (wanted, actual)
    )
    origin = messages.DIFF_ORIGIN.format(line=start + 1) if start else ""
    return shortened(
        "\n".join(
            difflib.unified_diff(
                wanted, actual, messages.DIFF_EXPECTED + origin, messages.DIFF_ACTUAL + origin, lineterm=""
            )
        )
    )


def _window(lines: list[str], start: int, has_tail: bool) -> list[str]:
    """Returns the lines to compare. With `has_tail`, the last line is what follows the last newline."""
    if has_tail:
        lines = [*lines[:-1], lines[-1] + messages.NO_FINAL_NEWLINE] if lines[-1] else lines[:-1]
    return lines[start : start + DIFF_LINES]


def _matches(
    signature: Document, index: int, failure: Failure, names: tuple[str, ...], record: Record
) -> bool:
    return (
        has_facts(signature, failure, names)
        and has_message(signature, (record.build_log or "", record.stdout, record.stderr))
        and ("got" not in signature or index in record.got)
    )


def has_facts(signature: Document, failure: Failure, names: tuple[str, ...]) -> bool:
    """Returns whether all of a signature holds but `message` and `got`. `names` are the failing step's."""
    facts = {"symptom": failure.symptom, "call": failure.call, "signal": failure.signal}

    def holds(key: str, wanted: Any) -> bool:
        match key:
            case "step":
                return any(name in names for name in as_list(wanted))
            case "error":
                return any(error_name(code) == failure.error for code in error_codes(wanted))
        return key in ("message", "got") or facts.get(key) in as_list(wanted)

    return all(holds(key, wanted) for key, wanted in signature.items())


def has_message(signature: Document, texts: Iterable[str]) -> bool:
    """Returns whether one of the texts holds the signature's message, if it states one."""
    return "message" not in signature or any(
        part in text.replace("\r\n", "\n") for text in texts for part in as_list(signature["message"])
    )


def is_observed_hang(document: Document, step: Step, call: Call) -> bool:
    """Returns whether a signature names a hang in this very step or function."""
    return any(
        signature.keys() & {"step", "call"}
        and has_facts(signature, Failure(Symptom.HANG, call=call.function), step.names)
        for signature in as_list(document.get("observed", []))
    )
