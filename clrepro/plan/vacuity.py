"""Finds what keeps a run from ever showing its bug, so that a clean run of it would prove nothing."""

import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path

from clrepro.data.types import TYPES
from clrepro.data.values import Data, File, Raw
from clrepro.opencl.types import scalar_name
from clrepro.plan.constants import known_value
from clrepro.plan.findings import Finding, FindingKind
from clrepro.plan.observed import can_trigger
from clrepro.plan.ops import Check, CheckNumber, CheckText, FromVariant, Op, Plan, Step, walk
from clrepro.plan.variant_values import timings
from clrepro.spec.files import Files
from clrepro.spec.identity import bundle_id
from clrepro.spec.problems import Document, as_list, items_under


def vacuity_findings(
    run: str | None, runs: Mapping[str | None, Document], plan: Plan, files: Files
) -> list[Finding]:
    """Returns why the run cannot fail as it is meant to. This is cheap, since every pass asks it."""
    document = runs[run]
    signatures = as_list(document.get("observed", {}))
    findings = [
        Finding(FindingKind.VACUOUS, step.where, f"this check cannot fail: {reason}")
        for step, op in walk(plan.steps)
        if (reason := _why_always_true(op, plan, run, runs)) and _could_be_the_bug(step, signatures)
    ]
    for step, timing in timings(plan):
        if timing.variant != run and _is_twin(timing.variant, run, runs):
            message = (
                f"this cannot fail: it takes its time from variant '{timing.variant}', which runs the same"
            )
            findings.append(Finding(FindingKind.VACUOUS, step.where, message))
    findings += _accepted_bad_values(document, plan, files)
    if run is None and len(runs) > 1 and "observed" in document and not can_trigger(document, plan):
        message = "only a variant can fail in this way, and the main run decides the verdict"
        findings.append(Finding(FindingKind.VACUOUS, ("observed",), message))
    return findings


def _could_be_the_bug(step: Step, signatures: list[Document]) -> bool:
    return any(
        "wrong-result" in as_list(signature.get("symptom", "wrong-result"))
        and ("step" not in signature or not set(step.names).isdisjoint(as_list(signature["step"])))
        for signature in signatures
    )


def _why_always_true(op: Op, plan: Plan, run: str | None, runs: Mapping[str | None, Document]) -> str | None:
    if type(op) is Check and op.expect is not None:
        if op.count == 0:
            return "it expects no values"
        if _accepts_any_number(op):
            return "its tolerance accepts any number"
        twin = op.expect.name if isinstance(op.expect, FromVariant) and op.expect.name != run else None
        if _is_twin(twin, run, runs):
            return f"it expects the values of variant '{twin}', which runs exactly the same"
    elif type(op) is CheckText and not (op.whole or op.expected):
        return "every text contains the empty one"
    elif type(op) is CheckNumber and (bound := known_value(op.expected)) is not None:
        low, high = TYPES[scalar_name(plan.variables[op.name])].bounds
        holds = {"at_least": bound <= low, "at_most": bound >= high, "contains": bound == 0}
        return f"every answer meets '{op.relation}: {bound}'" if holds.get(op.relation) else None
    return None


def _is_twin(variant: str | None, run: str | None, runs: Mapping[str | None, Document]) -> bool:
    return variant is not None and variant in runs and _behaviour(runs[variant]) == _behaviour(runs[run])


def _behaviour(document: Document) -> str:
    """Returns a digest that is equal for runs which make the same calls on the same device."""
    judging = ("observed", "expected", "intended", "timeout", "attempts")
    return bundle_id(
        {None: {key: value for key, value in document.items() if key not in judging}}, frozenset(), {}
    )


def _accepts_any_number(check: Check) -> bool:
    if check.tolerance is None:
        return False
    values = 2 ** (8 * check.type.scalar_size) - 1
    widest_gap = {"e": 131008.0, "f": 6.8e38, "d": math.inf}.get(check.type.code, values)
    bounds = check.tolerance
    if bounds.outliers >= check.count:
        return True
    return (bounds.abs or 0) >= widest_gap or (bounds.ulp or 0) >= values or bounds.rel == math.inf


def _accepted_bad_values(document: Document, plan: Plan, files: Files) -> Iterator[Finding]:
    """Yields each signature whose `got` would pass every check that it could belong to."""
    for position, (signature, where) in enumerate(items_under(document, "observed")):
        if "got" not in signature:
            continue
        pairs = {
            (op.expect, bad_values, op.tolerance): op
            for step, op in walk(plan.steps)
            if type(op) is Check and _could_be_the_bug(step, [signature])
            for owner, bad_values in op.known_bad_values
            if owner == position
        }
        if pairs and all(_accepts(check, bad_values, files) for (_, bad_values, _), check in pairs.items()):
            message = "'expect' accepts these values, so the check passes where the bug is"
            yield Finding(FindingKind.VACUOUS, (*where, "got"), message)


def _accepts(check: Check, values: Data, files: Files) -> bool:
    expected = check.expect
    if not isinstance(expected, Data):
        return False
    if isinstance(expected.source, Raw) and isinstance(values.source, Raw) and check.tolerance is None:
        return expected.source == values.source  # spares a small replay the import of numpy
    from clrepro.data.compare import compare
    from clrepro.data.generate import content, pieces

    has_file = isinstance(expected.source, File) or isinstance(values.source, File)
    with files.on_disk() if has_file else nullcontext(Path()) as folder:
        is_exact = check.tolerance is None and not check.type.is_float
        got = content(values, folder)
        if is_exact:
            return got == content(expected, folder)
        return not compare(memoryview(got), pieces(expected, folder), check.type, check.tolerance)
