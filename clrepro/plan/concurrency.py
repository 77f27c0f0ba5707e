"""Lowers threads, callbacks and `called`, and keeps the names of each thread to itself."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, is_dataclass, replace
from typing import Any, Literal, TypeVar

from clrepro import limits
from clrepro.errors import suggestion
from clrepro.opencl.constants import ERRORS
from clrepro.plan import ops
from clrepro.plan.constants import constant
from clrepro.plan.returns import with_returns
from clrepro.plan.state import CALLBACK, Actor, Lowering, Object
from clrepro.spec.nesting import inner_lists
from clrepro.spec.problems import Document, LoweringError, SpecPath, describe_value

# Lowers the steps at a path inside the current step, and then makes that step the current one again.
LowerSteps = Callable[[SpecPath, list[Any]], tuple[ops.Step, ...]]
_Part = TypeVar("_Part")

_REGISTRATIONS = {
    "cl_event": "clSetEventCallback",
    "cl_mem": "clSetMemObjectDestructorCallback",
    "cl_context": "clSetContextDestructorCallback",
}
_STATUSES = {"complete": "CL_COMPLETE", "running": "CL_RUNNING", "submitted": "CL_SUBMITTED"}
_NAMING_FIELDS = {"name", "names", "result", "captured", "own"}  # of the operations, and of their values


def threads(state: Lowering, step: Document, lower_steps: LowerSteps, size: int) -> list[ops.Op]:
    """Lowers each thread's steps. `size` is the number of steps inside, as they are written."""
    are_copies = isinstance(step["threads"], int)
    if state.actor:
        raise LoweringError(f"a {state.actor.kind} cannot start threads")
    if are_copies != ("steps" in step):
        raise LoweringError(
            "'threads' is a number with 'steps' beside it, or a list of steps for each thread"
        )
    copies = step["threads"] if are_copies else 1
    state.copied_steps += size * (copies - 1)
    if state.copied_steps > limits.STEPS:
        raise LoweringError(f"the threads' copies of their steps are past the limit of {limits.STEPS:,}")
    bodies, actors = [], []
    for path, steps in list(inner_lists(step)) * copies:
        with _acting(state, "thread") as actor:
            bodies.append(lower_steps(path, steps))
        actors.append(actor)
    makers = Counter(name for actor in actors for name in actor.made)
    for at, actor in enumerate(actors):
        private = {name for name in actor.made if makers[name] > 1} | actor.private
        bodies[at] = _renamed(bodies[at], _hand_over(state, actor, private, f"thread{at + 1}"))
    return [ops.Threads(tuple(bodies), are_copies)] if any(bodies) else []


def callback(state: Lowering, step: Document, lower_steps: LowerSteps) -> list[ops.Op]:
    """Lowers a callback's steps, and the call that registers it."""
    subject = state.find(step["of"], tuple(_REGISTRATIONS), "of")
    ctype = subject.ctype if subject.ctype in _REGISTRATIONS else "cl_event"
    if "status" in step and ctype != "cl_event":
        raise LoweringError(
            "only an event's callback has a 'status'; this one runs when its object is gone", "status"
        )
    made = Object(step["callback"], CALLBACK, loops=state.loops, is_destructor=ctype != "cl_event")
    state.define(made, "callback")
    with _acting(state, "callback") as actor:
        body = lower_steps(("steps",), step.get("steps", []))
    # In a loop, several calls of it can run at once. Later steps cannot know that it has made a kernel yet.
    private = {name for name, held in actor.made.items() if state.in_loop or held.is_implied_kernel}
    names = _hand_over(state, actor, private, made.name)
    body = _renamed(body, names)
    own = {*names.values(), *actor.temporaries}
    mentioned = dict.fromkeys(_mentioned(body))
    captured = (name for name in mentioned if name not in own and name not in actor.made)
    registration = ops.Callback(
        made.name,
        body,
        tuple(name for name in captured if name not in ("platform", "device")),
        tuple(name for name in mentioned if name in own),
    )
    status = [constant(_STATUSES[step.get("status", "complete")])] if ctype == "cl_event" else []
    state.call(_REGISTRATIONS[ctype], subject.value, *status, ops.Notify(ctype), made.value)
    return [
        registration,
        *(with_returns(state.ops, step) if step.keys() & {"returns", "then"} else state.ops),
    ]


def called(state: Lowering, step: Document) -> list[ops.Op]:
    """Lowers the wait for a callback's calls."""
    found = state.find(step["called"], (CALLBACK,), "called")
    if state.actor and state.actor.kind == "callback":
        raise LoweringError("a callback must not wait, so it cannot hold 'called'")
    registrations = math.prod(count for where, count in found.loops if (where, count) not in state.loops)
    times, status = step.get("times", registrations), step.get("status")
    if times > registrations:
        message = (
            f"a correct driver calls '{found.name}' once for each registration, which is {registrations} here"
        )
        state.complain(message, "times", warning=True)
    if status is not None and found.is_destructor:
        raise LoweringError("only an event's callback has a 'status'", "status")
    if isinstance(status, str):
        status = _status_code(status)
    return [ops.Called(found.name, registrations, times, status)]


def _status_code(word: str) -> int | Literal["failed"]:
    if word.lower() == ops.FAILED:
        return ops.FAILED
    name = _STATUSES.get(word.lower(), word.upper())
    if name not in ERRORS and name not in _STATUSES.values():
        hint = suggestion(word, [*_STATUSES, ops.FAILED, *ERRORS])
        forms = "a number, an error's name, complete, running, submitted or failed"
        raise LoweringError(f"a status is {forms}, not {describe_value(word)}{hint}", "status")
    return constant(name).value


@contextmanager
def _acting(state: Lowering, kind: str) -> Iterator[Actor]:
    """Lowers the block for a thread or a callback, and afterwards forgets what it made."""
    outer, actor = state.actor, Actor(kind)
    state.actor = actor
    try:
        yield actor
    finally:
        state.actor = outer
        for name, (earlier, as_it_was) in actor.replaced.items():
            made = state.objects.pop(name)
            actor.made[name] = copy(made) if made is earlier else made
            if earlier:
                vars(earlier).update(as_it_was)
                state.objects[name] = earlier
        state.queues = [queue for queue in state.queues if state.objects.get(queue.name) is queue]


def _hand_over(state: Lowering, actor: Actor, private: set[str], suffix: str) -> dict[str, str]:
    """Gives later steps what the actor made, except its private objects, whose new names it returns."""
    names = {}
    for name, made in actor.made.items():
        if name in private and name in state.variables:
            kind = ops.VariableKind.IMPLIED_KERNEL if made.is_implied_kernel else ops.VariableKind.NAMED
            hidden = state.temporary(f"{name}@{suffix}", made.variable_type, kind)
            names[name], made.name, made.value = hidden.name, hidden.name, hidden
            state.hidden_names[name] = actor.kind
            if made.ctype == "cl_command_queue" and actor.kind == "thread":
                state.own_queues.append(made)
        elif name not in private:
            state.take_over(made)
    return names


def _renamed(part: _Part, names: Mapping[str, str]) -> _Part:
    """Returns steps, an operation or a value with some of its variables renamed."""
    if not names:
        return part
    if isinstance(part, tuple):
        return tuple(_renamed(item, names) for item in part)  # type: ignore[return-value]
    if isinstance(part, str):
        return names.get(part, part)  # type: ignore[return-value]
    changes = {key: _renamed(value, names) for key, value in _naming_parts(part)}
    return replace(part, **changes) if changes else part  # type: ignore[type-var]


def _mentioned(parts: Iterable[object]) -> Iterator[str]:
    """Yields the name of each variable that steps, operations or values read or write."""
    for part in parts:
        if isinstance(part, str):
            yield part
        else:
            yield from _mentioned(
                part if isinstance(part, tuple) else (value for _, value in _naming_parts(part))
            )


def _naming_parts(part: object) -> Iterator[tuple[str, object]]:
    """Yields the fields of a part of a plan that are, or may hold, the names of variables."""
    if isinstance(part, ops.Step):
        yield "ops", part.ops
    elif is_dataclass(part) and type(part).__module__ == ops.__name__:
        for field in fields(part) if not isinstance(part, ops.FromVariant | ops.Bytes) else ():
            value = getattr(part, field.name)
            if field.name in _NAMING_FIELDS or not isinstance(value, str):
                yield field.name, value
