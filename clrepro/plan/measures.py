"""Lowers `time` and `leak`, which have a step measured."""

from collections.abc import Iterable, Sequence

from clrepro.errors import suggestion
from clrepro.opencl.functions import Action, Role, function
from clrepro.plan import ops
from clrepro.plan.constants import known_value
from clrepro.plan.state import Lowering
from clrepro.spec.problems import Document, LoweringError, describe_value

LEAST_LEAK_ROUNDS = 9  # a warm-up and two halves, each with more than one jump


def compared_ids(steps: Iterable[Document]) -> set[str]:
    """Returns the ids of the steps whose time another step, or another run, is compared with."""
    limits = ((step, step["time"]) for step in steps if isinstance(step.get("time"), dict))
    return {
        str(limit.get("of", step.get("id"))) for step, limit in limits if limit.keys() & {"of", "variant"}
    }


def leak_limit(state: Lowering, step: Document) -> float | None:
    """Returns the bytes that each round of a repeat may add to the process's memory."""
    if "leak" not in step:
        return None
    _refuse_actor(state, "leak")
    if step["repeat"] < LEAST_LEAK_ROUNDS:
        raise LoweringError(
            f"a leak shows only over many rounds; give at least {LEAST_LEAK_ROUNDS}", "repeat"
        )
    state.count_measurement()
    return float(step["leak"]["at_most"])


def timing(state: Lowering, step: Document, operations: Sequence[ops.Op]) -> ops.Timing | None:
    """Returns how a step is timed, or None if nothing depends on its time."""
    if "time" not in step and step.get("id") not in state.compared_ids:
        return None
    _refuse_actor(state, "time")
    state.count_measurement()
    limit = step.get("time", {})
    if limit and limit.keys() not in ({"seconds"}, {"at_most", "of"}, {"at_most", "variant"}):
        forms = "{seconds: S}, {at_most: RATIO, of: STEP} or {at_most: RATIO, variant: NAME}"
        raise LoweringError(f"'time' is one of {forms}", "time")
    earlier = [key for key, where in state.timed_steps.items() if where[: len(state.where)] != state.where]
    if "of" in limit and limit["of"] not in earlier:
        hint = suggestion(limit["of"], earlier) or "; it must be over before this one begins"
        raise LoweringError(f"no earlier step has the id {describe_value(limit['of'])}{hint}", "time", "of")
    if "variant" in limit and limit["variant"] not in state.target.variants:
        hint = suggestion(limit["variant"], state.target.variants)
        raise LoweringError(
            f"no variant is named {describe_value(limit['variant'])}{hint}", "time", "variant"
        )
    if _only_enqueues(operations):
        message = "nothing in this step waits for its commands, so only their enqueueing is timed"
        state.complain(f"{message}; time a 'repeat' that ends in 'finish'", warning=True)
    key = step.get("id") or f"#{ops.step_number(state.where)}"
    state.timed_steps[key] = state.where
    rounds = state.rounds * step.get("repeat", 1)
    return ops.Timing(
        key, rounds, limit.get("at_most", limit.get("seconds")), limit.get("of"), limit.get("variant")
    )


def _refuse_actor(state: Lowering, key: str) -> None:
    if state.actor:
        raise LoweringError(
            f"'{key}' measures the whole process, so it cannot be inside a {state.actor.kind}"
        )


def _only_enqueues(operations: Sequence[ops.Op]) -> bool:
    inner = [op for _, op in ops.walk([ops.Step((), "", (), 0, tuple(operations))])]
    calls = [(function(op.function), op) for op in inner if isinstance(op, ops.Call)]
    waits = any(isinstance(op, ops.Called) for op in inner) or any(
        row.action in (Action.FINISH, Action.WAIT)
        or known_value(ops.arguments_of(call).get(row.name_of(Role.BLOCKING)))
        for row, call in calls
    )
    return not waits and any(row.enqueues for row, _ in calls)
