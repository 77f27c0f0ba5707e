"""Refuses a signature under `observed` that nothing in the spec could trigger."""

from collections.abc import Iterator

from clrepro.errors import suggestion
from clrepro.opencl.functions import BUILDS, function
from clrepro.plan.lowering import Lowered, all_steps
from clrepro.plan.ops import Call, Called, Check, CheckNumber, CheckText, Plan, walk
from clrepro.plan.returns import error_codes
from clrepro.spec.problems import Document, Problem, SpecPath, as_list, describe_value, items_under
from clrepro.value_class import value_class


@value_class
class _PossibleFailure:
    """One way in which a run could fail."""

    symptom: str
    names: tuple[str, ...] = ()
    call: str | None = None
    accept: tuple[int, ...] | None = None
    known_bad_values: tuple[int, ...] = ()


def _possible_failures(plan: Plan, document: Document) -> set[_PossibleFailure]:
    found = {_PossibleFailure("hang", ("exit",)), _PossibleFailure("crash", ("exit",))}
    if "stdout" in document.get("expected", {}):
        found.add(_PossibleFailure("wrong-output"))
    calls, latest = set(), None
    for step, op in walk(plan.steps):
        if step.leak_limit is not None:
            found.add(_PossibleFailure("leak", step.names))
        if step.timing and step.timing.at_most is not None:
            found.add(_PossibleFailure("slowdown", step.names))
        if isinstance(op, Call):
            calls.add((step.names, op.function, op.accept))
            latest = step, op.function
        elif isinstance(op, CheckText | CheckNumber | Called) or (
            isinstance(op, Check) and op.expect is not None
        ):
            known_bad_values = (
                tuple(position for position, _ in op.known_bad_values) if isinstance(op, Check) else ()
            )
            call = latest[1] if latest and latest[0] is step else None
            found |= {
                _PossibleFailure("wrong-result", step.names, call, known_bad_values=known_bad_values),
                _PossibleFailure("crash", step.names),
            }
    for names, call, accept in calls:
        found |= {_PossibleFailure("hang", names, call), _PossibleFailure("crash", names, call)}
        if call in BUILDS:
            found.add(_PossibleFailure("build-failure", names, call, accept))
        if (call not in BUILDS or 0 not in accept) and function(call).returns != "void":
            found.add(_PossibleFailure("error", names, call, accept))
    return found


def _fits(failure: _PossibleFailure, key: str, wanted: object, position: int) -> bool:
    match key:
        case "symptom":
            return failure.symptom in as_list(wanted)
        case "step":
            return any(name in failure.names for name in as_list(wanted))
        case "call":
            return failure.call in as_list(wanted)
        case "signal":
            return failure.symptom == "crash"
        case "got":
            return position in failure.known_bad_values
        case "error" if failure.accept is not None:
            is_build = failure.symptom == "build-failure"
            return any(
                code not in failure.accept and (failure.call not in BUILDS or is_build == (code != 0))
                for code in error_codes(wanted)
            )
    return key == "message"


def can_trigger(document: Document, plan: Plan) -> bool:
    """Returns whether the run could fail as any of its signatures says."""
    failures = _possible_failures(plan, document)
    return any(
        not any(_first_obstacle(signature, at, position, failures, {}))
        for position, (signature, at) in enumerate(items_under(document, "observed"))
    )


def untriggerable(
    document: Document, runs: list[tuple[Document, Lowered]], is_partial: bool
) -> Iterator[Problem]:
    """Yields a problem for each signature that none of the runs could trigger.

    `runs` are all that this `observed` judges. Partial plans lack their faulty steps, so in them only
    names are checked.
    """
    if "observed" not in document:
        return
    failures = set().union(
        *(_possible_failures(lowered.plan, each_document) for each_document, lowered in runs)
    )
    names = {name for failure in failures for name in failure.names}
    if is_partial:
        names |= {
            "end",
            *(name for _, lowered in runs for name, kind in lowered.plan.kinds.items() if kind.is_named),
        }
        names |= {str(step["id"]) for run, _ in runs for step in all_steps(run.get("steps")) if "id" in step}
    for position, (signature, at) in enumerate(items_under(document, "observed")):
        unknown = [(name, inner) for name, inner in items_under(signature, "step") if name not in names]
        for name, inner in unknown:
            hint = suggestion(name, sorted(names)[:2000])
            message = f"no step with calls or checks is named {describe_value(name)}{hint}"
            yield Problem((*at, *inner), message)
        if not unknown and not is_partial:
            yield from _first_obstacle(signature, at, position, failures, runs[0][1].misfits)


def _first_obstacle(
    signature: Document, at: SpecPath, position: int, failures: set[_PossibleFailure], misfits: dict[int, str]
) -> Iterator[Problem]:
    met: list[str] = []
    for key in ("step", "call", "symptom", "error", "signal", "got"):
        if key not in signature:
            continue
        left = {failure for failure in failures if _fits(failure, key, signature[key], position)}
        condition = f"{key} " + ("…" if key == "got" else " or ".join(map(str, as_list(signature[key]))))
        if not left:
            context = f" with {' and '.join(met)}" if met else ""
            hint = _hint(key, signature[key], failures, misfits.get(position))
            yield Problem((*at, key), f"nothing in this spec could fail with {condition}{context}{hint}")
            return
        failures = left
        met.append(condition)


def _hint(key: str, wanted: object, failures: set[_PossibleFailure], misfit: str | None) -> str:
    if key == "call":
        return suggestion(as_list(wanted)[0], sorted({failure.call for failure in failures if failure.call}))
    if key == "got":
        return f": {misfit}" if misfit else ": it needs a read with 'expect'"
    reasons = {
        "wrong-result": ": it needs a read or a query with 'expect', or 'called'",
        "leak": ": it needs a repeat with 'leak'",
        "slowdown": ": it needs a step with 'time'",
        "wrong-output": ": it needs 'expected.stdout', and belongs to no step or call",
        "error": ": an error from a build is a build-failure",
        "signal": ": only a crash has a signal",
    }
    if key == "error":
        return ": it needs a call for which that code is not accepted (see 'returns'), and no hang or crash"
    return reasons.get(as_list(wanted)[0] if key == "symptom" else key, "")
