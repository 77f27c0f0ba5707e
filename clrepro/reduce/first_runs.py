"""The first runs: they show the bug, tighten its signature, and find out what can vouch for a candidate."""

import math
import os
import time
from dataclasses import replace
from typing import NamedTuple

from clrepro.errors import InputError
from clrepro.plan.variant_values import reference_variants
from clrepro.reduce.candidate import Candidate, without_keys
from clrepro.reduce.further_drivers import describe_device
from clrepro.reduce.guards import Guard, GuardStatus
from clrepro.reduce.measurements import Margin
from clrepro.reduce.reduction import Reduction, failing_step, generous_timeout
from clrepro.reduce.runner import Runner
from clrepro.reduce.signature import tightened
from clrepro.results.judge import step_names
from clrepro.results.result import Attempts, DeviceFacts, Result
from clrepro.results.verdict import Symptom, Verdict
from clrepro.run import oclgrind

_MISSED = 0.05  # the accepted chance of taking a candidate that has a flaky bug for one that has not
_MOST_WORKERS = 8
# Other runs beside it could fake any other symptom, by slowing the driver down.
_UNTIMED = (
    Symptom.WRONG_RESULT,
    Symptom.WRONG_OUTPUT,
    Symptom.BUILD_FAILURE,
    Symptom.ERROR,
    Symptom.CRASH,
)
_HINT_AFTER_PASS = (
    ". If the bug is flaky, give --attempts. A capture from the driver at fault expects "
    "the wrong values: `clrepro replay --bless` takes the right ones from a good driver"
)


class Start(NamedTuple):
    reduction: Reduction
    result: Result  # of the original spec on the driver at fault
    devices: list[DeviceFacts]  # the faulty one, and the good one if there is one


def describe_result(result: Result) -> str:
    """Describes a result in half a line."""
    failure, device = result.failure, result.device
    where = f" on {device.name} ({device.platform} {device.driver})" if device else ""
    how = failure and (f"{failure.symptom} at step {failure.step}" if failure.step else failure.symptom)
    detail = result.reason or how
    code = f" ({failure.error})" if failure and failure.error else ""
    return f"{result.verdict}{where}" + (f": {detail}{code}" if detail else "")


def without_spare_variants(candidate: Candidate) -> Candidate:
    """Returns the candidate with only those variants that give expected values."""
    plans = candidate.spec.plans
    references = (
        {name for plan in plans.values() for name in reference_variants(plan)}
        if reference_variants(plans[None])
        else set()
    )
    document = candidate.document
    variants = {name: patch for name, patch in document.get("variants", {}).items() if name in references}
    return candidate.with_document(
        document | {"variants": variants} if variants else without_keys(document, "variants")
    )


def start(original: Candidate, runner: Runner) -> Start:
    """Replays the original spec, and returns the reduction of its bug with that first result."""
    began = time.monotonic()
    first = runner.on_faulty(original.spec, with_trivial_kernel=True)
    seconds = time.monotonic() - began
    if first.verdict != Verdict.REPRODUCED or first.failure is None:
        hint = _HINT_AFTER_PASS if first.verdict == Verdict.PASSED else ""
        raise InputError(f"there is no bug to keep: the spec is {describe_result(first)}{hint}")
    step = failing_step(original, first)
    is_in_thread = bool(step and "threads" in step.where)
    signature = tightened(original.document, first.failure, step_names(step, first.failure), is_in_thread)
    document = original.document | {"observed": signature.observed}
    if signature.symptom != Symptom.WRONG_OUTPUT:
        document = without_keys(document, "expected")
    best = without_spare_variants(
        replace(original, document=document, target=original.tag_of(step) if step else None)
    )
    reduction = Reduction(best, signature, runner, attempts_needed(first.attempt_counts))
    if first.failure.measurement:
        reduction.margin = Margin(first.failure.measurement)
    if signature.symptom == Symptom.HANG:
        reduction.learn_timeout(first, seconds)
        reduction.is_warm = True  # a compilation that never ends leaves nothing in a cache
    if signature.frames:
        _try_frames(reduction)
    devices = [first.device] if first.device else []
    reduction.guards[Guard.CALLS] = GuardStatus(True)
    if runner.good:
        devices.append(_compare_with_good_driver(reduction))
    else:
        reduction.guards[Guard.GOOD_DRIVER] = GuardStatus(False, "none was given, so every value was kept")
    reduction.workers = _worker_count(signature.symptom, devices)
    return Start(reduction, first, devices)


def attempts_needed(counts: Attempts) -> int:
    """Returns how many clean attempts show that a candidate lacks a bug that appeared this often."""
    if counts.total == 1:
        return 1
    rate = counts.reproduced / (counts.total + 1)  # errs towards rare
    return math.ceil(math.log(_MISSED) / math.log(1 - rate))


def _try_frames(reduction: Reduction) -> None:
    """Replays the bug again, and keeps the signature's frames only if they recur."""
    for _ in range(reduction.attempts):
        again = reduction.runner.on_faulty(
            reduction.best.spec,
            attempts=1,
            timeout=reduction.short_timeout or reduction.runner.faulty.timeout,
        )
        if again.verdict == Verdict.REPRODUCED and again.failure:
            reduction.signature = reduction.signature.keeping_frames_of(again.failure)
            return
    # It took the short timeout for another hang, or else the bug is rarer than it seemed.
    reduction.attempts, reduction.short_timeout = max(3, reduction.attempts), None


def _compare_with_good_driver(reduction: Reduction) -> DeviceFacts:
    """Refuses a spec that does not pass on the good driver, and returns the device on which it does."""
    began = time.monotonic()
    result, _ = reduction.runner.on_good(reduction.best)
    if result.verdict != Verdict.PASSED or result.device is None:
        raise InputError(f"the spec must pass on the good driver, and there it is {describe_result(result)}")
    reduction.reference_timeout = generous_timeout(began)
    reduction.guards[Guard.GOOD_DRIVER] = GuardStatus(True, describe_device(result.device))
    reduction.measure_margin()
    return result.device


def _worker_count(symptom: Symptom, devices: list[DeviceFacts]) -> int:
    """Returns how many runs may go on at once. On a GPU they could starve or crash each other."""
    is_safe = symptom in _UNTIMED and all(
        device.type == "cpu" or device.platform == oclgrind.PLATFORM for device in devices
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS) if is_safe else 1
