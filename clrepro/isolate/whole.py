"""Once every launch is right alone, finds out whether the spec is wrong as a whole."""

from clrepro.isolate.programs import with_programs_from_source
from clrepro.isolate.snapshots import READS, Instrumentation
from clrepro.isolate.study import Study
from clrepro.isolate.testbeds import Testbed
from clrepro.plan.check import Spec, check_document
from clrepro.results.record import Ending
from clrepro.results.verdict import Symptom, Verdict

_WHOLE_IS_WRONG = (
    "Every launch is right, and the whole spec is wrong: {how}. "
    "The fault lies between the launches, in their order or in a transfer; `reduce` can shrink it."
)
_MAY_BE_ROUNDING = (
    "Every launch is right, and the whole spec misses its expected values: {how}. Rounding differences may "
    "have built up. If the values are far off, the fault lies between the launches; use `reduce`."
)


def examine_whole(spec: Spec, study: Study, suspect: Testbed, is_exact: bool) -> None:
    """Notes how the whole spec fares. `is_exact` says that no rounding can have built up between launches."""
    study.request.on_progress(f"Running the whole spec on {suspect}.")
    isolation = study.isolation
    agrees = _reads_agree(study, suspect) if is_exact else None
    if agrees is False:
        isolation.is_whole_wrong = True
        isolation.notes.append(_WHOLE_IS_WRONG.format(how="it reads other values than on a good device"))
        return
    is_plain = spec is study.spec and not spec.plans[None].binaries
    if agrees and is_plain and not spec.document.keys() & {"observed", "expected", "attempts"}:
        return
    outcome = suspect.replay(spec, spec.document.get("attempts", 1))
    if outcome.verdict is Verdict.SKIPPED:
        isolation.notes.append(f"The whole spec could not be judged on the suspect device: {outcome.reason}.")
    elif failure := outcome.failure:
        how = f"{failure.symptom}{f' at step {failure.step}' * bool(failure.step)}"
        control = check_document(with_programs_from_source(spec.draft.raw), spec.files)
        if study.good[0].replay(control).verdict is not Verdict.PASSED:
            isolation.notes.append(
                f"The whole spec fails ({how}), but does not pass on a good device either."
            )
        elif failure.mismatch and failure.symptom == Symptom.WRONG_RESULT and not is_exact:
            isolation.notes.append(_MAY_BE_ROUNDING.format(how=how))
        else:
            isolation.is_whole_wrong = True
            isolation.notes.append(_WHOLE_IS_WRONG.format(how=how))


def _reads_agree(study: Study, suspect: Testbed) -> bool | None:
    """Returns whether the spec reads the same bytes as on the good device, or None if that says nothing.

    This needs no `expect`, and is not misled by one that holds the suspect driver's own values.
    """
    survey = study.survey
    is_all_compared = sum(row.compared for row in study.rows.values()) == survey.counts.total()
    if study.reads is None or survey.has_hazards or not is_all_compared:
        return None
    plan, expected = Instrumentation(survey, ()).plan, study.reads.read()

    def agrees_on(testbed: Testbed) -> bool | None:
        path, stream = study.runner.new_file()
        record = testbed.run(plan, study.pool.folder, {READS: path})
        return stream.read() == expected if record.ending == Ending.COMPLETED else None

    if (agrees := agrees_on(suspect)) is not False:
        return agrees
    return False if agrees_on(study.good[0]) and agrees_on(suspect) is False else None
