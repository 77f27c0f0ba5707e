"""Judges the records in an exported program's result with clrepro's own judge, as if replay had made them."""

from dataclasses import replace

from clrepro.errors import InputError
from clrepro.export.migration import migrated
from clrepro.export.records import ExportedRecord, fits, with_spec_texts
from clrepro.plan.check import Run, Spec
from clrepro.plan.programs import NoBinary
from clrepro.results.judge import judge, judge_run
from clrepro.results.outcomes import Tally, concluded
from clrepro.results.privacy import without_private_text
from clrepro.results.result import Outcome, Result
from clrepro.results.verdict import Verdict


def rejudged(spec: Spec, result: Result, name: str) -> Result:
    """Returns a result with its records judged, or as it is if it has none. `name` is for messages."""
    if result.records is None:
        return result
    try:
        claimed: dict[Run, Outcome] = {None: result}
        claimed.update(result.variants.items())
        outcomes = {run: _outcome(spec, run, outcome) for run, outcome in claimed.items()}
        outcomes = concluded(spec, outcomes, bool(result.setup_confirmed), result.setup_answers)
    except (LookupError, NoBinary) as error:
        raise InputError(f"{name} does not fit the spec that it claims to have run: {error}") from None
    variants = {run: outcome.to_json() for run, outcome in outcomes.items() if run is not None}
    scrubbed = without_private_text(Result.from_json(outcomes[None].to_json() | {"variants": variants}))
    return replace(scrubbed, bundle=result.bundle, run=result.run, date=result.date, version=result.version)


def _outcome(spec: Spec, run: Run, claimed: Outcome) -> Outcome:
    """Returns the claimed outcome with the judge's findings laid over it, so that unknown keys stay."""
    if run not in spec.runs:
        raise LookupError(f"there is no variant '{run}'")
    content = replace(claimed, records=None).to_json()
    if claimed.verdict == Verdict.SKIPPED:  # for a cause that no record holds, such as a broken installation
        # Only what was loaded on a device can explain a failure.
        return Outcome.from_json(content if claimed.device else content | {"device": None, "binaries": {}})
    if not claimed.records or not claimed.device:
        raise LookupError("a verdict has no record or no device")
    plan = spec.plan_for(run, claimed.device.name, allow_source=bool(claimed.from_source))
    tally = Tally()
    for record in map(ExportedRecord.from_json, claimed.records):
        is_of_first_release = record.position is None
        record = with_spec_texts(spec.runs[run], record if fits(plan, record) else migrated(plan, record))
        judgement = judge_run(spec, run, plan, record)
        if is_of_first_release and judgement.verdict == Verdict.SKIPPED and judgement.failure:
            # A released result opens as it was stored, whether it lies in an archive or beside one.
            note = f"Do not rely on this verdict. This release would have skipped the run: {judgement.reason}"
            judgement = replace(judge(spec.runs[run], plan, record), notes=(note,))
        tally.add(judgement, record, record.attempts)
    if skipped := claimed.attempt_counts.skipped:
        tally.counts[Verdict.SKIPPED] += skipped
    judged = tally.outcome(plan, claimed.device)
    judged = replace(judged, notes=claimed.notes + judged.notes)
    return Outcome.from_json(content | {"binaries": {}} | judged.to_json())
